//! What enters and leaves a program: inputs, weights, state and outputs.

use std::collections::{HashMap, HashSet};

use latite_ir::{Origin, Type, Value};

use super::effects::mutated_inputs;
use super::guards::Leaf;
use super::memory::TensorId;
use super::nodes::{Binding, Importer, Scope};
use super::schema::{Argument, InputSpec, OutputSpec, Program, TensorMeta};
use super::weights::{Strided, Weight};
use crate::aten::Number;
use crate::{Error, Result};

/// The tensors that the caller passes.
pub fn user_tensors(program: &Program) -> Result<Vec<(&str, &TensorMeta)>> {
    let scope = Scope { graph: &program.graph_module.graph, names: HashMap::new() };
    let arguments = program.graph_module.signature.input_specs.iter().filter_map(|spec| match spec {
        InputSpec::User { arg } => arg.tensor(),
        _ => None,
    });
    arguments.map(|name| Ok((name, scope.meta(name)?))).collect()
}

/// The tensors whose values outlive a run if it changes them.
#[derive(Default)]
pub struct Lasting<'a> {
    /// A state's index, its tensor and its value at the start of a run.
    states: Vec<(usize, TensorId, Value)>,
    inputs: Vec<(&'a str, TensorId, Value)>,
}

impl<'a> Importer<'a> {
    pub fn declare_inputs(
        &mut self,
        program: &'a Program,
        weights: &HashMap<String, Weight>,
        scope: &mut Scope<'a>,
    ) -> Result<Lasting<'a>> {
        let mut lasting = Lasting::default();
        let mut arguments = Vec::new();
        let mut stored = Vec::new();
        for spec in &program.graph_module.signature.input_specs {
            match spec {
                InputSpec::User { arg } => arguments.push(self.user_input(arg, scope, &mut lasting)?),
                InputSpec::Constant(_) => arguments.push(Leaf::Fixed),
                InputSpec::Stored { arg, name } => {
                    let weight = weights
                        .get(name)
                        .ok_or_else(|| Error::malformed(format!("the archive has no data for `{name}`")))?;
                    stored.push((arg.name.as_str(), name.as_str(), weight));
                }
                InputSpec::Other(_) => {}
            }
        }
        self.add_guards(program, &arguments)?;
        self.declare_states(program, &stored, scope, &mut lasting)?;
        for (placeholder, name, weight) in stored {
            if !scope.names.contains_key(placeholder) {
                self.name_origin(name);
                let constant =
                    self.constant(weight, scope.meta(placeholder).ok()).map_err(|error| about(name, error))?;
                scope.names.insert(placeholder, constant);
            }
        }
        Ok(lasting)
    }

    fn name_origin(&mut self, name: &str) {
        let module = name.rsplit_once('.').map_or("", |(module, _)| module);
        self.b.set_origin(Origin { name: name.into(), module: module.into(), ..Origin::default() });
    }

    /// A dynamic integer argument becomes an i64 input of rank 0.
    fn user_input(&mut self, argument: &'a Argument, scope: &mut Scope<'a>, lasting: &mut Lasting<'a>) -> Result<Leaf> {
        let [Some(name)] = argument.names()[..] else { return Ok(Leaf::Fixed) };
        self.b.set_origin(Origin { name: name.into(), ..Origin::default() });
        let (binding, leaf) = match scope.graph.sym_int_values.get(name) {
            Some(declared) => {
                let value = self.b.input(name, Type { dtype: latite_ir::DType::I64, shape: Vec::new() });
                let size = self.sizes.item(&mut self.b, value, Some(declared))?;
                (Binding::Number(Number::Int(size.clone())), Leaf::Int(size))
            }
            None => {
                let expected = self.sizes.expected(scope.meta(name)?).map_err(|error| about(name, error))?;
                let shape =
                    expected.real_shape().into_iter().map(|extent| extent.filter(|extent| extent.range().1 >= 0));
                let unsolved =
                    || about(name, Error::unsupported("each size must be a number, or of the form a * Dim + b"));
                let shape = shape.collect::<Option<_>>().ok_or_else(unsolved)?;
                let value = self.b.input(
                    name,
                    Type { dtype: expected.dtype.part().map_err(|error| about(name, error.into()))?, shape },
                );
                let tensor = self.memory.allocate(value, Some(scope.meta(name)?));
                lasting.inputs.push((name, tensor, value));
                (Binding::Tensor(tensor), Leaf::Tensor(self.b.shape(value).to_vec()))
            }
        };
        match scope.names.insert(name, binding) {
            Some(_) => Err(Error::malformed(format!("two inputs are named `{name}`"))),
            None => Ok(leaf),
        }
    }

    fn constant(&mut self, weight: &Weight, meta: Option<&'a TensorMeta>) -> Result<Binding> {
        match weight {
            Weight::Tensor(tensor) => {
                let value = tensor.constant(&mut self.b)?;
                meta.map(|meta| self.sizes.check(self.b.ty(value), meta)).transpose()?;
                Ok(Binding::Tensor(self.memory.allocate(value, meta)))
            }
            Weight::Parts(parts) => {
                let parts = parts.iter().map(|(name, part)| Ok((name.clone(), self.constant(part, None)?)));
                Ok(Binding::Parts(parts.collect::<Result<_>>()?))
            }
        }
    }

    /// Makes a state of each storage that another method writes to, or this graph, whether or not the signature says so.
    fn declare_states(
        &mut self,
        program: &'a Program,
        stored: &[(&'a str, &str, &Weight)],
        scope: &mut Scope<'a>,
        lasting: &mut Lasting,
    ) -> Result<()> {
        let written = mutated_inputs(scope.graph);
        let listed = program.graph_module.signature.output_specs.iter().filter_map(|spec| match spec {
            OutputSpec::StoredMutation { name } => Some(name.as_str()),
            _ => None,
        });
        let listed: HashSet<&str> = listed.collect();
        let mut sharing: HashMap<&str, Vec<(&str, &str, &Strided)>> = HashMap::new();
        let mut mutated = Vec::new();
        for &(placeholder, name, weight) in stored {
            // Empty tensors all have the same storage, and nothing to keep.
            let Weight::Tensor(tensor) = weight else { continue };
            if !tensor.sizes.contains(&0) {
                sharing.entry(&tensor.storage).or_default().push((placeholder, name, tensor));
                let is_state =
                    written.contains(placeholder) || listed.contains(name) || self.options.states.contains_key(name);
                mutated.extend(is_state.then_some((name, placeholder, tensor)));
            }
        }
        let options = self.options;
        for (name, placeholder, tensor) in mutated {
            let Some(views) = sharing.remove(tensor.storage.as_str()) else { continue };
            // A storage with several names must take the same one in each method.
            let names: Vec<&str> = views.iter().map(|&(_, name, _)| name).collect();
            let name = names.iter().find_map(|&name| options.states.get(name)).map_or(name, String::as_str);
            options.on_state.iter().for_each(|hear| hear(name, &names));
            let one_view = views.iter().all(|(_, _, view)| view.same_view(tensor));
            let initial = if one_view { tensor.dense() } else { tensor.storage_tensor() };
            self.name_origin(name);
            let (index, value) = self.b.state(name, initial.map_err(|error| about(name, error))?);
            let owner = self.memory.allocate(value, scope.meta(placeholder).ok().filter(|_| one_view));
            lasting.states.push((index, owner, value));
            for (placeholder, _, view) in views {
                let value = if one_view {
                    value
                } else {
                    view.view_of(&mut self.b, value, 0).map_err(|error| about(name, error))?
                };
                self.sizes.check(self.b.ty(value), scope.meta(placeholder)?).map_err(|error| about(name, error))?;
                scope.names.insert(placeholder, Binding::Tensor(self.memory.view(&self.b, owner, value)));
            }
        }
        Ok(())
    }

    /// Tensors are `output0` and so on, and numbers that vary `scalar0` and so on. An input that the model writes to
    /// comes back as an output of its own name.
    pub fn declare_outputs(&mut self, program: &'a Program, scope: &Scope<'a>, lasting: &Lasting) -> Result<()> {
        let signature = &program.graph_module.signature;
        if signature.output_specs.len() != scope.graph.outputs.len() {
            return Err(Error::malformed("the signature and the graph have different numbers of outputs"));
        }
        let placeholders = signature.input_specs.iter().filter_map(|spec| match spec {
            InputSpec::Stored { arg, name } => Some((name.as_str(), arg.name.as_str())),
            _ => None,
        });
        let placeholders: HashMap<&str, &str> = placeholders.collect();
        let (mut tensors, mut scalars, mut writes) = (Vec::new(), Vec::new(), Vec::new());
        for (spec, argument) in signature.output_specs.iter().zip(&scope.graph.outputs) {
            for name in argument.names().into_iter().flatten().filter(|_| !matches!(spec, OutputSpec::Token(_))) {
                let value = self.value(scope.get(name)?).map_err(|error| about(name, error))?;
                match spec {
                    OutputSpec::StoredMutation { name } => {
                        writes.push((placeholders.get(name.as_str()).copied().unwrap_or(name), value))
                    }
                    OutputSpec::InputMutation { user_input_name } => writes.push((user_input_name, value)),
                    _ if matches!(scope.get(name)?, Binding::Tensor(_)) => tensors.push(value),
                    _ => scalars.push(value),
                }
            }
        }
        for (prefix, values) in [("output", tensors), ("scalar", scalars)] {
            values
                .into_iter()
                .enumerate()
                .for_each(|(number, value)| self.b.output(format!("{prefix}{number}"), value));
        }
        for (name, value) in writes {
            self.assign(scope.tensor(name)?, value)?;
        }
        for &(index, tensor, initial) in &lasting.states {
            let value = self.memory.read(&mut self.b, tensor)?;
            if value != initial {
                self.b.update(index, value)?;
            }
        }
        for &(name, tensor, initial) in &lasting.inputs {
            let value = self.memory.read(&mut self.b, tensor)?;
            if value != initial {
                let taken = self.b.outputs.iter().any(|output| output.name == name);
                self.b.output(if taken { format!("{name}.after") } else { name.into() }, value);
            }
        }
        Ok(())
    }
}

fn about(tensor: &str, error: Error) -> Error {
    match error {
        Error::Malformed(problem) => Error::Malformed(format!("tensor `{tensor}`: {problem}")),
        Error::OverLimit { what, limit } => Error::OverLimit { what: format!("tensor `{tensor}`: {what}"), limit },
        other => Error::Unsupported(format!("tensor `{tensor}`: {other}")),
    }
}
