//! One node as an op's importer sees it: its inputs and its attributes.

use std::cell::RefCell;
use std::collections::BTreeSet;

use latite_ir::{Builder, DType, Dim, Scalar, Tensor, Value};

use super::element::Element;
use super::scope::{MAX_COUNT, Scope};
use super::{element, proto};
use crate::compose::axis_of;
use crate::outline::Recorder;
use crate::{Error, Result};

/// What a name in a graph stands for.
#[derive(Debug, Clone)]
pub(super) enum Item {
    Tensor(Value),
    /// Its length is known when importing.
    Sequence(Vec<Value>),
    /// A sequence whose length only a run knows. Its members have one shape, and are the rows of this tensor.
    Stacked(Value),
    /// A sequence that a loop appends to, whose members may differ along this axis and lie end to end along it.
    Joined(Value, usize),
    /// A tensor that lacks each of these axes in the runs where it has extent 1. No op's importer sees one.
    Squeezed(Value, Vec<usize>),
    /// An input that is left out, or an empty optional.
    Absent,
}

impl From<Value> for Item {
    fn from(value: Value) -> Self {
        Self::Tensor(value)
    }
}

impl Item {
    pub fn tensors(&self) -> &[Value] {
        match self {
            Self::Tensor(value) | Self::Squeezed(value, _) | Self::Stacked(value) | Self::Joined(value, _) => {
                std::slice::from_ref(value)
            }
            Self::Sequence(values) => values,
            Self::Absent => &[],
        }
    }

    pub fn tensor(&self) -> Result<Value> {
        match self {
            Self::Tensor(value) | Self::Squeezed(value, _) => Ok(*value),
            Self::Sequence(_) | Self::Stacked(_) | Self::Joined(..) => {
                Err(Error::malformed("a sequence stands where a tensor must"))
            }
            Self::Absent => Err(Error::malformed("a tensor that is needed is absent")),
        }
    }
}

pub(super) struct Node<'a> {
    pub scope: &'a Scope<'a>,
    pub proto: &'a proto::Node,
    pub opset: i64,
    inputs: Vec<Item>,
    attributes: Vec<(&'a str, &'a proto::Attribute)>,
    inputs_read: RefCell<BTreeSet<usize>>,
    attributes_read: RefCell<BTreeSet<&'a str>>,
}

/// The contents of a value that depends on no input and no dynamic size.
pub(super) fn constant(b: &Builder, value: Value) -> Option<Tensor> {
    b.constant_of(value).cloned().or_else(|| b.is_constant(value).then(|| latite_cpu::evaluate_value(b, value).ok())?)
}

/// The elements of a short integer tensor. Those that depend on data are read when the model runs.
pub(super) fn sizes(b: &mut Builder, value: Value) -> Result<Vec<Dim>> {
    sizes_at_least(b, value, -MAX_COUNT)
}

/// As [`sizes`], where a run fails if an element that it reads is below `min`.
pub(super) fn sizes_at_least(b: &mut Builder, value: Value, min: i64) -> Result<Vec<Dim>> {
    let value = if b.dtype(value).is_float() { b.cast(value, DType::I64)? } else { value };
    let short = b.ty(value).elements().as_usize().is_some_and(|count| count <= u16::MAX.into());
    let evaluated = || Some(constant(b, value)?.values().map(|value| Dim::from(value.to_i128() as i64)).collect());
    match b.known_sizes(value).or_else(|| short.then(evaluated)?) {
        Some(sizes) => Ok(sizes),
        None => Ok(b.items_from(value, min)?),
    }
}

fn count(name: &str, value: i64) -> Result<usize> {
    let wrong = || Error::malformed(format!("`{name}` is {value}, and must be from 0 to {MAX_COUNT}"));
    usize::try_from(value).ok().filter(|_| value <= MAX_COUNT).ok_or_else(wrong)
}

impl<'a> Node<'a> {
    pub fn warn(&self, b: &Builder, warning: &str) {
        let (context, warning) = (self.scope.context, format!("node `{}`: {warning}", b.origin().name));
        if context.warned.borrow_mut().insert(warning.clone()) {
            context.options.warn(&warning);
        }
    }

    pub fn recorder(&self) -> &Recorder {
        &self.scope.context.options.recorder
    }

    pub fn new(
        scope: &'a Scope<'a>,
        proto: &'a proto::Node,
        inputs: Vec<Item>,
        attributes: Vec<(&'a str, &'a proto::Attribute)>,
    ) -> Self {
        let (inputs_read, attributes_read) = Default::default();
        Self { scope, proto, opset: scope.opset, inputs, attributes, inputs_read, attributes_read }
    }

    /// Ops outside the standard gain inputs and attributes with no new version, and those must not pass unnoticed.
    pub fn require_all_read(&self) -> Result<()> {
        let unread = |index: &usize| !self.inputs_read.borrow().contains(index);
        if let Some(index) = (0..self.inputs.len()).filter(unread).find(|&at| !matches!(self.inputs[at], Item::Absent))
        {
            return Err(Error::unsupported(format!("input {index}, `{}`, is not supported", self.proto.inputs[index])));
        }
        match self.attributes.iter().find(|(name, _)| !self.attributes_read.borrow().contains(name)) {
            Some((name, _)) => Err(Error::unsupported(format!("attribute `{name}` is not supported"))),
            None => Ok(()),
        }
    }

    pub fn wants(&self, output: usize) -> bool {
        self.proto.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    pub fn items(&self) -> &[Item] {
        self.inputs_read.borrow_mut().extend(0..self.inputs.len());
        &self.inputs
    }

    pub fn item(&self, index: usize) -> &Item {
        self.inputs_read.borrow_mut().insert(index);
        self.inputs.get(index).unwrap_or(&Item::Absent)
    }

    pub fn input(&self, index: usize) -> Result<Value> {
        self.optional(index)?.ok_or_else(|| Error::malformed(format!("input {index} is missing")))
    }

    pub fn optional(&self, index: usize) -> Result<Option<Value>> {
        match self.item(index) {
            Item::Absent => Ok(None),
            item => item.tensor().map(Some),
        }
    }

    /// An optional input, which old exporters leave out by passing an empty tensor.
    pub fn filled(&self, b: &Builder, index: usize) -> Result<Option<Value>> {
        Ok(self.optional(index)?.filter(|&value| !b.ty(value).elements().is(0)))
    }

    /// Every input, of which there is at least one.
    pub fn inputs(&self) -> Result<Vec<Value>> {
        (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect()
    }

    /// An input that must have this rank, and its shape.
    pub fn shaped<const RANK: usize>(&self, b: &Builder, index: usize) -> Result<(Value, [Dim; RANK])> {
        let value = self.input(index)?;
        let wrong = |_| Error::malformed(format!("input {index} is {}, and must have rank {RANK}", b.ty(value)));
        Ok((value, b.shape(value).to_vec().try_into().map_err(wrong)?))
    }

    /// The type that a value has in the model.
    pub fn element(&self, b: &Builder, value: Value) -> Element {
        self.scope.context.weights.element(b, value)
    }

    /// An input that decides the graph's form, and so cannot wait for a run.
    pub fn constant(&self, b: &Builder, index: usize) -> Result<Tensor> {
        let value = self.input(index)?;
        let sizes = || {
            let sizes = b.known_sizes(value)?.iter().map(Dim::as_const).collect::<Option<Vec<_>>>()?;
            Tensor::from_values(b.dtype(value), b.ty(value).fixed_shape()?, sizes).ok()
        };
        b.constant_of(value).cloned().or_else(sizes).or_else(|| constant(b, value)).ok_or_else(|| self.not_known(index))
    }

    pub fn not_known(&self, index: usize) -> Error {
        Error::unsupported(format!("`{}` must be known when lowering, not only at run time", self.proto.inputs[index]))
    }

    /// A constant input with one element.
    pub fn number(&self, b: &Builder, index: usize) -> Result<Option<Scalar>> {
        let Some(value) = self.optional(index)? else { return Ok(None) };
        if !b.ty(value).elements().is(1) {
            return Err(Error::malformed(format!("input {index} is {}, and must be one number", b.ty(value))));
        }
        Ok(self.constant(b, index)?.element(0))
    }

    pub fn sizes(&self, b: &mut Builder, index: usize) -> Result<Vec<Dim>> {
        sizes(b, self.input(index)?)
    }

    /// An input with one element, which is not negative.
    pub fn size(&self, b: &mut Builder, index: usize) -> Result<Dim> {
        let (input, typical) = (self.input(index)?, 16);
        let input = b.reshape(input, &[]).and_then(|scalar| b.cast(scalar, DType::I64))?;
        let size = match b.known_sizes(input).is_none().then(|| constant(b, input)?.element(0)).flatten() {
            Some(size) => Dim::from(size.to_i128() as i64),
            None => b.item_within(input, 0, None, typical)?,
        };
        b.guard(size.minimum(&0.into()), format!("`{}` must not be negative", self.proto.inputs[index]))?;
        Ok(size)
    }

    /// Sizes that older opsets have as an attribute, and newer ones as an input.
    pub fn sizes_from(&self, b: &mut Builder, attribute: &str, index: usize) -> Result<Option<Vec<Dim>>> {
        match self.optional(index)? {
            Some(input) => sizes(b, input).map(Some),
            None => Ok(self.ints(attribute).map(|ints| ints.iter().map(|&int| int.into()).collect())),
        }
    }

    /// The axes of a tensor of this rank, from the attribute `axes` or a constant input.
    pub fn axes(&self, b: &Builder, index: usize, rank: usize) -> Result<Option<Vec<usize>>> {
        let listed = match self.optional(index)? {
            Some(input) if b.ty(input).elements().is(0) => Vec::new(),
            Some(input) if b.ty(input).elements().range().0 > rank as i64 => {
                return Err(Error::malformed(format!("{} lists too many axes for rank {rank}", b.ty(input))));
            }
            Some(_) => self.constant(b, index)?.values().map(|axis| axis.to_i128() as i64).collect(),
            None => match self.ints("axes") {
                Some(axes) => axes.to_vec(),
                None => return Ok(None),
            },
        };
        Ok(Some(listed.into_iter().map(|axis| axis_of(axis, rank)).collect::<Result<_, _>>()?))
    }

    pub fn attributes(&self) -> &[(&'a str, &'a proto::Attribute)] {
        &self.attributes
    }

    pub fn attribute(&self, name: &str) -> Option<&'a proto::Attribute> {
        let &(name, attribute) = self.attributes.iter().find(|(held, _)| *held == name)?;
        self.attributes_read.borrow_mut().insert(name);
        Some(attribute)
    }

    /// Accepts attributes that cannot change the result.
    pub fn ignore(&self, names: &[&str]) {
        for name in names {
            self.attribute(name);
        }
    }

    /// Refuses any of these attributes that is not zero.
    pub fn forbid(&self, names: &[&str]) -> Result<()> {
        let set = names.iter().find(|name| self.flag(name));
        set.map_or(Ok(()), |name| Err(Error::unsupported(format!("attribute `{name}` is not supported"))))
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute(name).map(|attribute| attribute.int.unwrap_or(0))
    }

    pub fn flag(&self, name: &str) -> bool {
        self.int(name).is_some_and(|flag| flag != 0)
    }

    /// An integer that is not negative, and is 0 by default.
    pub fn natural(&self, name: &str) -> Result<usize> {
        count(name, self.int(name).unwrap_or(0))
    }

    /// A positive integer, which is required unless it has a default.
    pub fn count(&self, name: &str, default: Option<usize>) -> Result<usize> {
        let value = self.int(name).map(|value| count(name, value)).transpose()?.or(default);
        value.filter(|&value| value > 0).ok_or_else(|| Error::malformed(format!("`{name}` must be given and positive")))
    }

    /// The attribute `axis`, for a tensor of this rank.
    pub fn axis(&self, default: i64, rank: usize) -> Result<usize> {
        Ok(axis_of(self.int("axis").unwrap_or(default), rank)?)
    }

    pub fn float(&self, name: &str, default: f64) -> f64 {
        self.attribute(name).map_or(default, |given| given.float.map_or(given.int.unwrap_or(0) as f64, f64::from))
    }

    pub fn ints(&self, name: &str) -> Option<&'a [i64]> {
        self.attribute(name).map(|attribute| &*attribute.ints)
    }

    /// `len` integers that are not negative, each `default` if the attribute is absent.
    pub fn counts(&self, name: &str, len: usize, default: usize) -> Result<Vec<usize>> {
        match self.ints(name).unwrap_or_default() {
            [] => Ok(vec![default; len]),
            values if values.len() == len => values.iter().map(|&value| count(name, value)).collect(),
            values => Err(Error::malformed(format!("`{name}` has {} values, and needs {len}", values.len()))),
        }
    }

    pub fn floats(&self, name: &str) -> Vec<f64> {
        self.attribute(name)
            .map_or(Vec::new(), |attribute| attribute.floats.iter().map(|&float| float.into()).collect())
    }

    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.attribute(name).map(|attribute| str::from_utf8(&attribute.text).unwrap_or("\u{fffd}"))
    }

    /// The meaning of a string attribute. The first choice is the default.
    pub fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text(name).filter(|text| !text.is_empty()).unwrap_or(choices[0].0);
        let chosen = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(text));
        chosen.map(|choice| choice.1).ok_or_else(|| Error::unsupported(format!("{name} `{text}` is not supported")))
    }

    /// An attribute that names an element type.
    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.int(name).filter(|&code| code != 0).map(element::dtype).transpose()
    }

    /// Imports the subgraph in an attribute. `step` tells the nodes of a loop's steps apart.
    pub fn call(&self, b: &mut Builder, name: &str, inputs: Vec<Item>, step: Option<usize>) -> Result<Vec<Item>> {
        let graph = self.attribute(name).and_then(|attribute| attribute.graph.as_deref());
        let graph = graph.filter(|graph| graph.inputs.len() >= inputs.len());
        let graph =
            graph.ok_or_else(|| Error::malformed(format!("`{name}` must be a graph of {} inputs", inputs.len())))?;
        let origin = b.origin().clone();
        let mut scope =
            self.scope.nested(&format!("{}/{}", origin.name, step.map_or(name.into(), |n| n.to_string())))?;
        if name == "body" {
            scope.repeats();
        }
        graph.inputs.iter().zip(inputs).for_each(|(input, item)| scope.bind(&input.name, item));
        let results = scope.run_graph(b, graph);
        b.set_origin(origin);
        results
    }
}
