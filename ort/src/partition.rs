//! A fused node, and its programs.
//!
//! ONNX Runtime takes declared shapes for hints, and lets a run decide a rank. A program can do neither, so when it
//! refuses a run's sizes, the nodes are compiled again for those.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use latite::runtime::{self, Argument, Program, Session, TensorView};
use latite_import::onnx::proto;

use crate::provider::Provider;
use crate::{Error, Result, claim};

/// The most programs that are kept beside the first. Each has its own copy of the weights.
const MAX_SPARES: usize = 4;

pub struct Partition {
    provider: Provider,
    model: proto::Model,
    /// Where each of the programs' inputs and outputs is among the node's.
    pub inputs: Vec<usize>,
    outputs: Vec<usize>,
    /// The one for the declared shapes, and then the others from the oldest.
    programs: Mutex<Vec<Arc<Compiled>>>,
}

struct Compiled {
    program: Program,
    /// A run takes one, so that runs on several threads do not wait for each other.
    idle: Mutex<Vec<Session>>,
}

type Deliver<'a> = dyn FnMut(usize, TensorView) -> Result<()> + 'a;

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Compiled {
    fn new(provider: &Provider, model: &proto::Model) -> Result<Arc<Self>> {
        let program = latite::lower(claim::import(model)?, &provider.options)?.load(&provider.device)?;
        Ok(Arc::new(Self { idle: vec![program.session()?].into(), program }))
    }

    fn run(&self, inputs: &[TensorView], places: &[usize], deliver: &mut Deliver) -> Result<()> {
        let taken = locked(&self.idle).pop();
        let mut session = taken.map_or_else(|| self.program.session(), Ok)?;
        let arguments: Vec<_> = inputs.iter().copied().map(Argument::from).collect();
        let outcome = session.call(&arguments).map_err(Error::from).and_then(|outputs| {
            places.iter().enumerate().try_for_each(|(index, &place)| deliver(place, outputs.view(index)?))
        });
        if outcome.is_ok() || is_misfit(&outcome) {
            locked(&self.idle).push(session);
        }
        outcome
    }
}

fn is_misfit(outcome: &Result<()>) -> bool {
    matches!(outcome, Err(Error::Run(runtime::Error::Input(_))))
}

impl Partition {
    /// `inputs` and `outputs` are the fused node's.
    pub fn new(provider: Provider, model: proto::Model, inputs: &[String], outputs: &[String]) -> Result<Self> {
        let first = Compiled::new(&provider, &model)?;
        let places = |own: &[latite::ir::Input], names: &[String]| {
            let places: HashMap<&String, usize> = names.iter().zip(0..).collect();
            let place = |name: &String| places.get(name).copied().ok_or_else(|| Error::Missing(name.clone()));
            own.iter().map(|tensor| place(&tensor.name)).collect::<Result<Vec<_>>>()
        };
        let signature = &first.program.signatures()[0];
        let (inputs, outputs) = (places(&signature.inputs, inputs)?, places(&signature.outputs, outputs)?);
        Ok(Self { provider, model, inputs, outputs, programs: vec![first].into() })
    }

    /// Hands each output to `deliver`, with its place among the node's.
    pub fn run(&self, inputs: &[TensorView], deliver: &mut Deliver) -> Result<()> {
        let programs = locked(&self.programs).clone();
        let first = programs[0].run(inputs, &self.outputs, deliver);
        if !is_misfit(&first) {
            return first;
        }
        let mut attempt = |compiled: &Compiled| {
            Some(compiled.run(inputs, &self.outputs, deliver)).filter(|outcome| !is_misfit(outcome))
        };
        if let Some(outcome) = programs[1..].iter().find_map(|spare| attempt(spare)) {
            return outcome;
        }
        let loosened = Some(self.redeclared(inputs, loosened)).filter(|model| !self.has_inputs_of(model));
        for model in loosened.into_iter().chain([self.redeclared(inputs, exact)]) {
            let Ok(compiled) = Compiled::new(&self.provider, &model) else { continue };
            let Some(outcome) = attempt(&compiled) else { continue };
            let mut programs = locked(&self.programs);
            if programs.len() > MAX_SPARES {
                programs.remove(1);
            }
            programs.push(compiled);
            return outcome;
        }
        first
    }

    fn has_inputs_of(&self, other: &proto::Model) -> bool {
        self.model.graph.as_ref().map(|graph| &graph.inputs) == other.graph.as_ref().map(|graph| &graph.inputs)
    }

    fn redeclared(&self, inputs: &[TensorView], change: fn(&mut Vec<proto::Dimension>, &[usize])) -> proto::Model {
        let mut model = self.model.clone();
        for (info, input) in model.graph.iter_mut().flat_map(|graph| &mut graph.inputs).zip(inputs) {
            if let Some(ty) = info.ty.as_mut().and_then(|ty| ty.tensor.as_mut()) {
                change(&mut ty.shape.get_or_insert_default().dims, input.shape);
            }
        }
        model
    }
}

/// Makes dynamic what the real shape contradicts, as it may well change again.
fn loosened(declared: &mut Vec<proto::Dimension>, real: &[usize]) {
    if declared.len() != real.len() {
        *declared = vec![proto::Dimension::default(); real.len()];
    }
    for (dim, &extent) in declared.iter_mut().zip(real) {
        if dim.value.is_some_and(|fixed| fixed >= 0 && fixed != extent as i64) {
            *dim = proto::Dimension::default();
        }
    }
}

fn exact(declared: &mut Vec<proto::Dimension>, real: &[usize]) {
    *declared =
        real.iter().map(|&extent| proto::Dimension { value: Some(extent as i64), name: String::new() }).collect();
}
