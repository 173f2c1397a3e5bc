//! Imports the nodes of a graph, one after another.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use latite_ir::{Builder, DType, Dim, Foreign, Op, Type, Value};

use super::effects::{Effect, effect};
use super::memory::{Memory, TensorId};
use super::origin;
use super::schema::{Argument, Graph, Node, TensorMeta};
use super::sizes::Sizes;
use super::squeezed::Squeezed;
use crate::aten::{Arg, Args, Expected, Number, ScalarType, Sharing, Target};
use crate::{Error, MAX_NODES, Result, compose};

/// The ops that give a number, not a tensor.
pub const NUMBER_OPS: [&str; 8] = [
    "_local_scalar_dense",
    "is_nonzero",
    "item",
    "sym_is_contiguous",
    "sym_numel",
    "sym_size",
    "sym_storage_offset",
    "sym_stride",
];

/// Results of these ops and types, to which PyTorch 2.11's archives give another type than a run does.
const RETYPED: [(&str, DType); 2] = [("_unique2", DType::I64), ("bincount", DType::F64)];

/// What a name in a graph stands for.
#[derive(Debug, Clone)]
pub enum Binding {
    Tensor(TensorId),
    Number(Number),
    /// The inner tensors of a tensor subclass.
    Parts(Arc<[(String, Binding)]>),
    /// `None`, or something that no known op takes.
    Nothing,
}

/// A graph's own names.
pub struct Scope<'a> {
    pub graph: &'a Graph,
    pub names: HashMap<&'a str, Binding>,
}

impl<'a> Scope<'a> {
    pub fn get(&self, name: &str) -> Result<&Binding> {
        self.names.get(name).ok_or_else(|| Error::malformed(format!("`{name}` is used, but has no value")))
    }

    pub fn tensor(&self, name: &str) -> Result<TensorId> {
        match self.get(name)? {
            Binding::Tensor(tensor) => Ok(*tensor),
            Binding::Parts(_) => Err(Error::unsupported(format!(
                "`{name}` is a tensor subclass that export left whole; call torchao's `unwrap_tensor_subclass(model)` or \
                 `run_decompositions()` before saving"
            ))),
            _ => Err(Error::unsupported(format!("`{name}` is a result that latite does not compute"))),
        }
    }

    pub fn meta(&self, name: &str) -> Result<&'a TensorMeta> {
        self.graph.tensor_values.get(name).ok_or_else(|| Error::malformed(format!("`{name}` has no type")))
    }
}

pub struct Importer<'a> {
    pub b: Builder,
    pub options: &'a crate::Options,
    pub sizes: Sizes<'a>,
    pub memory: Memory<'a>,
    /// Tensors whose types in the archive are wrong: PyTorch 2.11 traces an LSTM's final state with an extra axis.
    pub misstated: BTreeSet<TensorId>,
    /// Whether the nodes being read lie in an enabled `torch.autocast`.
    pub autocast: bool,
    pub depth: usize,
    /// Counts a node each time that it is read, as the body of a loop is many times.
    pub nodes_read: usize,
}

impl<'a> Importer<'a> {
    pub fn nodes(&mut self, scope: &mut Scope<'a>) -> Result<()> {
        let earlier = self.options.recorder.begin_graph();
        let mut squeezed = Squeezed::default();
        for node in &scope.graph.nodes {
            let (origin, written, first) = (Arc::new(origin::of(node)), self.memory.written.len(), self.b.nodes.len());
            self.b.set_origin(origin.clone());
            self.node(scope, node).map_err(|error| error.at_node(&origin))?;
            squeezed.follow(self, scope, node, first).map_err(|error| error.at_node(&origin))?;
            self.record_node(scope, origin, node, written);
            self.count_node()?;
        }
        self.record_outputs(scope, earlier);
        squeezed.finish(self, &scope.graph.outputs)?;
        Ok(())
    }

    pub fn count_node(&mut self) -> Result<()> {
        self.nodes_read += 1;
        if self.nodes_read.max(self.b.nodes.len()) > MAX_NODES {
            return Err(Error::over_limit("the number of nodes", MAX_NODES));
        }
        Ok(())
    }

    fn node(&mut self, scope: &mut Scope<'a>, node: &'a Node) -> Result<()> {
        let target = Target::parse(&node.target);
        let results = match self.higher_order(scope, node, &target)? {
            Some(results) => results,
            None if target.name == "export.access_subclass_inner_tensor" => vec![inner_tensor(scope, node)?],
            None => self.call(scope, node, &target)?,
        };
        let mut results = results.into_iter();
        for name in node.result_names() {
            let (result, Some(name)) = (results.next().unwrap_or(Binding::Nothing), name) else { continue };
            match (&result, scope.graph.sym_int_values.get(name)) {
                (Binding::Tensor(tensor), _) => {
                    let value = self.memory.read(&mut self.b, *tensor)?;
                    let (ty, meta) = (self.b.ty(value), scope.meta(name)?);
                    let doubtful =
                        target.name == "lstm" || self.misstated.contains(tensor) || self.reads_misstated(scope, node);
                    let retyped =
                        RETYPED.contains(&(target.name, ty.dtype)) && ScalarType(meta.dtype).part()? != ty.dtype;
                    if retyped || doubtful && ty.rank() < meta.sizes.len() {
                        self.misstated.insert(*tensor);
                    } else {
                        self.sizes.check(ty, meta)?;
                    }
                }
                (Binding::Number(Number::Int(size)), Some(declared)) => self.sizes.learn(declared, size),
                _ => {}
            }
            scope.names.insert(name, result);
        }
        Ok(())
    }

    fn reads_misstated(&self, scope: &Scope<'a>, node: &Node) -> bool {
        let mut names = node.inputs.iter().flat_map(|input| input.arg.names()).flatten();
        !self.misstated.is_empty()
            && names.any(|name| scope.tensor(name).is_ok_and(|tensor| self.misstated.contains(&tensor)))
    }

    fn call(&mut self, scope: &Scope<'a>, node: &'a Node, target: &Target<'a>) -> Result<Vec<Binding>> {
        // Checked before its operand is read, which may be a tensor subclass.
        if target.is_ignored() {
            return Ok(Vec::new());
        }
        let names = node.result_names();
        let metas: Vec<Option<&TensorMeta>> =
            names.iter().map(|name| scope.graph.tensor_values.get((*name)?)).collect();
        let mut args = Args::new(target, self.autocast);
        for input in &node.inputs {
            args.set(&input.name, self.argument(scope, &input.arg)?);
        }
        for meta in &metas {
            args.expected.push(meta.map(|meta| self.sizes.expected(meta)).transpose()?);
        }
        if self.reads_misstated(scope, node) {
            args.expected.iter_mut().flatten().for_each(|expected| expected.shape.clear());
        }
        if let Some(number) = self.number(scope, node, target, &args)? {
            return Ok(vec![Binding::Number(number)]);
        }
        let effect = effect(scope.graph, node, target);
        let source = match effect {
            Effect::View(name) if target.sharing() == Sharing::Storage => {
                Some(self.expose_storage(scope, name, &mut args)?)
            }
            Effect::View(name) => Some(scope.tensor(name)?),
            _ => None,
        };
        if let ("as_strided_scatter", Some(name)) = (target.name, node.first_tensor()) {
            // A write through the strided view of a copy that is laid out as the operand is.
            let copy = Binding::Tensor(self.memory.allocate(args.input()?, Some(scope.meta(name)?)));
            let inner = Scope { graph: scope.graph, names: [(name, copy.clone())].into() };
            let storage = self.expose_storage(&inner, name, &mut args)?;
            let written = target.apply(&mut self.b, &args)?.into_iter().flatten().next();
            written.map(|written| self.assign(storage, written)).transpose()?;
            return Ok(vec![copy]);
        }
        let values = match target.apply(&mut self.b, &args)? {
            Some(values) => values,
            None if target.is_known() && !self.options.shape_rules.contains_key(&self.b.origin().op) => {
                return Err(Error::unsupported(
                    "latite has this op for real tensors only; write it with the parts, or register a custom op",
                ));
            }
            None => self.foreign(&args)?,
        };
        if let (Effect::Write(name), &[value]) = (effect, &values[..]) {
            let written = scope.tensor(name)?;
            self.assign(written, value)?;
            return Ok(vec![Binding::Tensor(written)]);
        }
        let bind = |(value, meta)| match source.filter(|_| target.name != "as_strided_copy") {
            Some(source) => Binding::Tensor(self.memory.view(&self.b, source, value)),
            None => Binding::Tensor(self.memory.allocate(value, meta)),
        };
        Ok(values.into_iter().zip(metas).map(bind).collect())
    }

    /// Writes a value to a tensor, in the tensor's own type.
    pub fn assign(&mut self, tensor: TensorId, value: Value) -> Result<()> {
        let old = self.memory.read(&mut self.b, tensor)?;
        let Type { dtype, shape } = self.b.ty(old).clone();
        let value = self.b.cast(value, dtype)?;
        let value = self.b.expand(value, &shape)?;
        self.memory.write(&mut self.b, tensor, value)
    }

    pub fn argument(&mut self, scope: &Scope<'a>, argument: &'a Argument) -> Result<Arg<'a>> {
        let numbers = |numbers: Vec<Number>| Arg::List(numbers.into_iter().map(Arg::Number).collect());
        Ok(match argument {
            Argument::None(_) | Argument::Other(_) | Argument::Graph(_) => Arg::None,
            Argument::Tensor(tensor) => self.tensor_argument(scope, &tensor.name)?,
            Argument::Tensors(list) => {
                Arg::List(list.iter().map(|tensor| self.tensor_argument(scope, &tensor.name)).collect::<Result<_>>()?)
            }
            Argument::Name(name) => match scope.get(name)? {
                Binding::Number(number) => Arg::Number(number.clone()),
                _ => return Err(Error::unsupported(format!("`{name}` is a number that latite does not compute"))),
            },
            // A u64 above the range of i64 keeps its bits.
            Argument::Int(value) => Arg::Number((*value as i64).into()),
            Argument::Ints(values) => numbers(values.iter().map(|&value| value.into()).collect()),
            Argument::Float(value) => Arg::Number(Number::Float(value.0)),
            Argument::Floats(values) => numbers(values.iter().map(|value| Number::Float(value.0)).collect()),
            Argument::Bool(value) => Arg::Number((*value).into()),
            Argument::Bools(values) => numbers(values.iter().map(|&value| value.into()).collect()),
            Argument::Complex(value) => Arg::Complex(self.b.constant(latite_ir::Tensor::from_values(
                DType::F64,
                [2],
                [value.real.0, value.imag.0],
            )?)),
            Argument::Text(text) => Arg::Text(text),
            Argument::ScalarType(code) => Arg::DType(ScalarType(*code)),
            Argument::Choice(choice) => self.argument(scope, choice)?,
            Argument::Choices(list) => {
                Arg::List(list.iter().map(|choice| self.argument(scope, choice)).collect::<Result<_>>()?)
            }
        })
    }

    fn tensor_argument(&mut self, scope: &Scope<'a>, name: &str) -> Result<Arg<'a>> {
        let value = self.memory.read(&mut self.b, scope.tensor(name)?)?;
        Ok(if ScalarType(scope.meta(name)?.dtype).is_complex() { Arg::Complex(value) } else { Arg::Tensor(value) })
    }

    /// The result of an op that gives a number, not a tensor.
    fn number(&mut self, scope: &Scope<'a>, node: &'a Node, target: &Target, args: &Args) -> Result<Option<Number>> {
        let Some(first) = node.first_tensor() else {
            let operands: Option<Vec<Number>> = args.all().map(|(_, arg)| arg.number().cloned()).collect();
            let operands = operands.filter(|_| !node.target.starts_with("torch.ops."));
            return Ok(operands
                .map(|operands| Number::apply(&mut self.b, target.name, &operands))
                .transpose()?
                .flatten());
        };
        let meta = scope.meta(first)?;
        let axis = || compose::axis_of(args.int("dim")?, meta.sizes.len().min(meta.strides.len()));
        let shape = |b: &Builder| {
            args.first()
                .value()
                .map(|x| b.shape(x).iter().take(meta.sizes.len()).cloned().collect::<Vec<_>>())
                .unwrap_or_default()
        };
        let size = match target.name {
            "sym_size" => shape(&self.b).get(axis()?).cloned(),
            "sym_numel" => Some(shape(&self.b).iter().product()),
            "sym_stride" => self.sizes.dim(&meta.strides[axis()?]),
            "sym_storage_offset" => self.sizes.dim(&meta.storage_offset),
            "sym_is_contiguous" => return Ok(Some(super::effects::is_contiguous(meta).into())),
            "item" | "_local_scalar_dense" | "is_nonzero" => {
                let x =
                    if target.name == "is_nonzero" { self.b.cast(args.input()?, DType::Bool)? } else { args.input()? };
                if self.b.dtype(x).is_float() {
                    return Ok(Some(Number::Data(self.b.reshape(x, &[])?)));
                }
                let declared = node.result_names().first().and_then(|name| scope.graph.sym_int_values.get((*name)?));
                let size = self.sizes.item(&mut self.b, x, declared)?;
                return Ok(Some(if self.b.dtype(x) == DType::Bool { Number::Bool(size) } else { Number::Int(size) }));
            }
            _ => None,
        };
        Ok(size.map(Number::Int))
    }

    /// Gives an op that addresses memory the whole storage of a tensor, as a vector, and the offset into that.
    fn expose_storage(&mut self, scope: &Scope<'a>, name: &str, args: &mut Args<'a>) -> Result<TensorId> {
        let unknown =
            || Error::unsupported("the tensor's layout in memory is not known; call `contiguous()` on it first");
        let (owner, meta) = self.memory.owner(scope.tensor(name)?);
        let meta = meta.ok_or_else(unknown)?;
        let order = super::effects::memory_order(meta).ok_or_else(unknown)?;
        let whole = self.memory.read(&mut self.b, owner)?;
        let ordered = self.b.permute(whole, &order)?;
        let flat = compose::flatten(&mut self.b, ordered)?;
        let offset = match args.optional_size("storage_offset")? {
            Some(offset) => offset,
            None => self.sizes.dim(&scope.meta(name)?.storage_offset).ok_or_else(unknown)?,
        };
        let start = self.sizes.dim(&meta.storage_offset).ok_or_else(unknown)?;
        args.set("self", Arg::Tensor(flat));
        args.set("storage_offset", Arg::Number(Number::Int(offset - start)));
        Ok(self.memory.view(&self.b, owner, flat))
    }

    /// A node for each result of an op that latite does not know.
    fn foreign(&mut self, args: &Args) -> Result<Vec<Value>> {
        let results: Option<Vec<&Expected>> = args.expected.iter().map(Option::as_ref).collect();
        let Some(results) = results.filter(|results| !results.is_empty()) else {
            return Err(Error::unsupported(
                "latite does not know this op, and only ops that return tensors can be added to it",
            ));
        };
        let (mut operands, mut attributes) = (Vec::new(), Vec::new());
        for (name, arg) in args.all() {
            match arg
                .items()
                .iter()
                .map(|item| item.number()?.literal().map(latite_ir::Float))
                .collect::<Option<Vec<_>>>()
            {
                Some(numbers) => attributes.push((name.to_owned(), numbers)),
                None => {
                    for item in arg.items() {
                        operands.extend(item.value());
                        operands.extend(
                            item.number().map(|number| number.tensor(&mut self.b, number.dtype())).transpose()?,
                        );
                    }
                }
            }
        }
        let mut name = self.b.origin().op.clone();
        // No registered op may take such a node, so any extent will do to carry on and find the other unknown ops.
        if results.iter().any(|expected| expected.shape.contains(&None)) {
            name += " (with a size that depends on data)";
        }
        let declared = |expected: &&Expected| {
            Ok(Type::new(
                expected.dtype.part()?,
                expected.real_shape().into_iter().map(|extent| extent.unwrap_or(Dim::from(2))),
            ))
        };
        let types = match self.options.shape_rules.get(&name) {
            Some(rule) => {
                let operand_types: Vec<Type> = operands.iter().map(|&operand| self.b.ty(operand).clone()).collect();
                rule(&operand_types, &attributes).map_err(Error::Unsupported)?
            }
            None => results.iter().map(declared).collect::<Result<_>>()?,
        };
        let node = |(result, ty)| {
            let foreign = Foreign { name: name.clone(), result, attributes: attributes.clone(), ty };
            Ok(self.b.add(Op::Foreign(foreign.into()), &operands)?)
        };
        types.into_iter().enumerate().map(node).collect()
    }
}

fn inner_tensor(scope: &Scope, node: &Node) -> Result<Binding> {
    let whole = node.first_tensor().map(|name| scope.get(name)).transpose()?;
    let part = match (whole, node.argument("attr")) {
        (Some(Binding::Parts(parts)), Some(Argument::Text(wanted))) => parts.iter().find(|(name, _)| name == wanted),
        _ => None,
    };
    part.map(|(_, part)| part.clone()).ok_or_else(|| Error::malformed("the tensor subclass has no such inner tensor"))
}
