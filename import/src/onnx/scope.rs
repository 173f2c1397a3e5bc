//! Imports the nodes of a graph, a subgraph or a function, and resolves their names.

use std::collections::HashMap;
use std::sync::Arc;

use latite_ir::{Builder, Dim, Op, Origin, Symbol, Tensor, Value};

use super::node::{Item, Node};
use super::{Context, NEWEST_OPSET, OLDEST_OPSET, ops, order, proto, squeezed, tail, unknown};
use crate::{Error, MAX_NESTING, MAX_NODES, Result};

/// The most elements of a result that is worked out at once if it follows from fixed sizes.
const MAX_FOLDED: usize = 16;
/// The most elements of any tensor, and the greatest extent.
pub const MAX_ELEMENTS: usize = 1 << 40;

#[derive(Clone, Copy)]
enum Weight<'a> {
    Dense(&'a proto::Tensor),
    Sparse(&'a proto::SparseTensor),
}

pub(super) struct Scope<'a> {
    pub context: &'a Context<'a>,
    /// The version of the default domain, or 0 if the model does not import it.
    pub opset: i64,
    /// The attributes of the call that this scope lies in.
    arguments: &'a [(&'a str, &'a proto::Attribute)],
    /// The enclosing graph, whose names a subgraph sees and a function does not.
    outer: Option<&'a Scope<'a>>,
    depth: usize,
    /// How many nodes follow the one being imported, by [`tail::distances`].
    remaining: usize,
    /// Makes the names of nodes in functions and loops unique.
    prefix: String,
    items: HashMap<&'a str, Item>,
    /// Initializers of a type that is refused only if a node uses them.
    unusable: HashMap<&'a str, String>,
    declared: HashMap<&'a str, &'a proto::TensorType>,
    pub nodes: &'a [proto::Node],
    pub outputs: Vec<&'a str>,
}

pub(super) fn is_default_domain(domain: &str) -> bool {
    domain.is_empty() || domain == "ai.onnx"
}

fn opset(opsets: &[proto::Opset]) -> Result<Option<i64>> {
    match opsets.iter().filter(|opset| is_default_domain(&opset.domain)).map(|opset| opset.version).max() {
        Some(version) if !(OLDEST_OPSET..=NEWEST_OPSET).contains(&version) => Err(Error::unsupported(format!(
            "opset {version} is not supported; convert the model to one from {OLDEST_OPSET} to {NEWEST_OPSET} \
             with `onnx.version_converter`"
        ))),
        version => Ok(version),
    }
}

impl<'a> Scope<'a> {
    pub fn outermost(context: &'a Context<'a>, opsets: &[proto::Opset]) -> Result<Self> {
        Ok(Self {
            context,
            opset: opset(opsets)?.unwrap_or(0),
            arguments: &[],
            outer: None,
            depth: 0,
            remaining: 0,
            prefix: String::new(),
            items: HashMap::new(),
            unusable: HashMap::new(),
            declared: HashMap::new(),
            nodes: &[],
            outputs: Vec::new(),
        })
    }

    /// A scope within this one, for a subgraph of the node named `label`.
    pub fn nested(&'a self, label: &str) -> Result<Self> {
        if self.depth >= MAX_NESTING {
            return Err(Error::over_limit("the nesting of subgraphs and functions", MAX_NESTING));
        }
        self.visit()?;
        let (opset, arguments, depth, prefix) = (self.opset, self.arguments, self.depth + 1, format!("{label}/"));
        let (outer, remaining) = (Some(self), self.remaining);
        Ok(Self { opset, arguments, outer, depth, remaining, prefix, ..Self::outermost(self.context, &[])? })
    }

    /// Makes this scope a step of a loop.
    pub fn repeats(&mut self) {
        self.remaining = tail::NEAR;
    }

    /// Whether only a few light nodes follow the one being imported.
    pub fn is_near_the_end(&self) -> bool {
        self.remaining < tail::NEAR
    }

    fn visit(&self) -> Result<()> {
        if self.context.visited.replace(self.context.visited.get() + 1) < MAX_NODES {
            return Ok(());
        }
        Err(Error::over_limit("the number of nodes, with functions and loops expanded,", MAX_NODES))
    }

    pub fn bind(&mut self, name: &'a str, item: Item) {
        self.items.insert(name, item);
    }

    pub fn declared(&self, name: &str) -> Option<&proto::TensorType> {
        self.declared.get(name).copied()
    }

    pub fn lookup(&self, name: &str) -> Result<Item> {
        match (self.items.get(name), self.unusable.get(name), self.outer) {
            _ if name.is_empty() => Ok(Item::Absent),
            (Some(item), ..) => Ok(item.clone()),
            (_, Some(problem), _) => Err(Error::unsupported(problem)),
            (.., Some(outer)) => outer.lookup(name),
            _ => Err(Error::malformed(format!("`{name}` is no input, initializer or node's output"))),
        }
    }

    /// Takes the graph's inputs to be bound already.
    pub fn run_graph(mut self, b: &mut Builder, graph: &'a proto::Graph) -> Result<Vec<Item>> {
        let dense = graph.initializers.iter().map(|tensor| (tensor, Weight::Dense(tensor)));
        let sparse = graph.sparse_initializers.iter().filter_map(|s| Some((s.values.as_ref()?, Weight::Sparse(s))));
        for (named, weight) in dense.chain(sparse) {
            self.visit()?;
            b.set_origin(Origin { name: named.name.clone(), ..Origin::default() });
            let value = match weight {
                Weight::Dense(tensor) => self.context.weights.constant(b, tensor),
                Weight::Sparse(sparse) => self.context.weights.sparse(b, sparse),
            };
            match value {
                Err(Error::Unsupported(problem)) => drop(self.unusable.insert(&named.name, problem)),
                _ => drop(self.items.entry(&named.name).or_insert(value?.into())),
            }
        }
        let infos = graph.value_infos.iter().chain(&graph.outputs);
        self.declared = infos.filter_map(|info| Some((&*info.name, info.tensor_type()?))).collect();
        self.run(b, &graph.nodes, &graph.outputs.iter().map(|output| &*output.name).collect::<Vec<_>>())
    }

    fn run(mut self, b: &mut Builder, nodes: &'a [proto::Node], outputs: &[&'a str]) -> Result<Vec<Item>> {
        let earlier = self.context.options.recorder.begin_graph();
        let needed = order::needed(nodes, outputs)?;
        (self.nodes, self.outputs) = (nodes, outputs.to_vec());
        for (&node, remaining) in needed.iter().zip(tail::distances(&needed, self.remaining)) {
            self.remaining = remaining;
            let origin = Arc::new(self.origin(node));
            b.set_origin(origin.clone());
            let results = self.import(b, node).map_err(|error| error.at_node(&origin))?;
            for (index, name) in node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
                match results.get(index) {
                    Some(result) => self.bind(name, result.clone()),
                    None => {
                        let problem = format!("`{name}`, output {index} of {}, is not supported", node.op);
                        self.unusable.insert(name, problem);
                    }
                }
            }
            if !self.context.namesakes.borrow_mut().learn(&b.guards) {
                return Err(Error::unsupported("axes of one name turn out to be equal"));
            }
            self.record_node(b, origin, node);
        }
        self.record_outputs(b, earlier, outputs);
        outputs.iter().map(|name| squeezed::settled(b, self.lookup(name)?)).collect()
    }

    fn origin(&self, node: &proto::Node) -> Origin {
        let name = [&node.name].into_iter().chain(&node.outputs).find(|name| !name.is_empty()).unwrap_or(&node.op);

        // PyTorch's newer exporter lists the modules around a node, and its older one names a node by their path.
        let scopes = proto::lookup(&node.metadata, "pkg.torch.onnx.name_scopes");
        let module = match scopes.and_then(|scopes| scopes.rsplit('\'').nth(3)) {
            Some(module) => module.into(),
            None => name.rsplit_once('/').map_or("", |(path, _)| path.trim_matches('/')).replace('/', "."),
        };
        let line = proto::lookup(&node.metadata, "pkg.torch.onnx.stack_trace").and_then(|trace| {
            let (file, rest) = trace.rsplit_once("File \"")?.1.split_once("\", line ")?;
            Some(format!("{}:{}", file.rsplit(['/', '\\']).next()?, rest.split(',').next()?))
        });
        Origin {
            name: format!("{}{name}", self.prefix),
            op: node.qualified_op(),
            module,
            line: line.unwrap_or_default(),
        }
    }

    /// A node's attributes by name, with a function's arguments in place of references to them.
    pub fn attributes<'n>(&'n self, node: &'n proto::Node) -> impl Iterator<Item = (&'n str, &'n proto::Attribute)> {
        node.attributes.iter().filter_map(|attribute| match &*attribute.reference {
            "" => Some((&*attribute.name, attribute)),
            wanted => self.arguments.iter().find(|(name, _)| *name == wanted).map(|given| (&*attribute.name, given.1)),
        })
    }

    fn import(&self, b: &mut Builder, proto: &proto::Node) -> Result<Vec<Item>> {
        self.visit()?;
        let inputs = proto.inputs.iter().map(|name| self.lookup(name)).collect::<Result<Vec<_>>>()?;
        let (inputs, open) = squeezed::admit(b, proto, inputs)?;
        let node = Node::new(self, proto, inputs, self.attributes(proto).collect());
        let function = self.context.functions.get(&(&*proto.domain, &*proto.op, &*proto.overload));
        let first_new = b.nodes.len();
        let results = match (function, ops::find(&proto.domain, &proto.op)) {
            (Some(function), _) => return self.call(b, function, &node),
            (None, Some(_)) if is_default_domain(&proto.domain) && self.opset == 0 => {
                return Err(Error::malformed("the model does not say which opset it uses"));
            }
            (None, Some(import)) => import.apply(b, &node)?,
            (None, None) => return unknown::foreign(b, &node),
        };
        if !is_default_domain(&proto.domain) {
            node.require_all_read()?;
        }
        if b.nodes.len() > MAX_NODES {
            return Err(Error::over_limit("the number of primitives", MAX_NODES));
        }
        for added in &b.nodes[first_new..] {
            latite_ir::check_shape(&added.ty.shape).map_err(|problem| {
                Error::unsupported(format!("{problem}; fix some of the dynamic sizes with --dim"))
            })?;
            let least = |size: &Dim| size.range().0.max(1) as u128;
            let elements = added.ty.shape.iter().fold(1u128, |count, extent| count.saturating_mul(least(extent)));
            if elements > MAX_ELEMENTS as u128 {
                return Err(Error::over_limit(format!("the number of elements of {}", added.ty), MAX_ELEMENTS));
            }
        }
        let finished = |result| match result {
            Item::Tensor(value) if open.is_empty() => self.folded(b, value).into(),
            Item::Tensor(value) => Item::Squeezed(value, open.clone()),
            other => other,
        };
        Ok(results.into_iter().map(finished).collect())
    }

    /// Shape arithmetic on fixed sizes, as a constant.
    fn folded(&self, b: &mut Builder, value: Value) -> Value {
        let small = b.ty(value).elements().as_usize().is_some_and(|count| (1..=MAX_FOLDED).contains(&count));
        let fold = || {
            let sizes = b.known_sizes(value)?.iter().map(Dim::as_const).collect::<Option<Vec<_>>>()?;
            Tensor::from_values(b.dtype(value), b.ty(value).fixed_shape()?, sizes).ok()
        };
        let Some(tensor) = (small && !matches!(b.op(value), Op::Const(_))).then(fold).flatten() else { return value };
        let (element, constant) = (self.context.weights.element(b, value), b.constant(tensor));
        self.context.weights.mark(constant, element);
        constant
    }

    fn call(&self, b: &mut Builder, function: &proto::Function, node: &Node) -> Result<Vec<Item>> {
        let defaults = function.defaults.iter().map(|default| (&*default.name, default));
        let arguments: Vec<_> = node.attributes().iter().copied().chain(defaults).collect();
        let opset = opset(&function.opsets)?.unwrap_or(self.opset);
        let mut scope = Scope { opset, arguments: &arguments, outer: None, ..self.nested(&b.origin().name)? };
        function.inputs.iter().enumerate().for_each(|(index, name)| scope.bind(name, node.item(index).clone()));
        scope.run(b, &function.nodes, &function.outputs.iter().map(String::as_str).collect::<Vec<_>>())
    }
}

/// The greatest size that an attribute may give.
pub(super) const MAX_COUNT: i64 = Symbol::UNBOUNDED;
