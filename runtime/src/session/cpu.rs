//! The segments that were left on the CPU.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use latite_ir::{Foreign, Graph, Symbol, Tensor};
use latite_schema::{CpuSegment, Specialization};

use super::{Session, Symbols};
use crate::{Error, Result};

type Kernel = dyn Fn(&Foreign, &[&Tensor]) -> Result<Tensor, String> + Send + Sync;

/// The app's kernels for custom ops, by name.
#[derive(Default)]
pub(super) struct Kernels(HashMap<String, Arc<Kernel>>);

impl Session {
    /// Has `kernel` compute the custom op `name` wherever a CPU segment has it.
    pub fn register_kernel(&mut self, name: impl Into<String>, kernel: Arc<Kernel>) {
        self.kernels.0.insert(name.into(), kernel);
    }
}

pub(crate) struct CpuWork(Graph);

impl CpuWork {
    pub fn new(specialization: &Specialization, segment: &CpuSegment) -> Result<Self> {
        let graph =
            Graph::parse(&segment.graph).map_err(|fault| Error::malformed(format!("a CPU segment: {fault}")))?;
        let dtypes = segment.outputs.iter().map(|&value| specialization.values[value as usize].dtype);
        let fits = dtypes.eq(graph.outputs.iter().map(|output| graph.dtype(output.value)));
        if !fits || graph.inputs.len() != segment.inputs.len() || !graph.states.is_empty() {
            return Err(Error::malformed("a CPU segment's graph does not match its values"));
        }
        Ok(Self(graph))
    }

    /// Adds to `symbols` those that the segment defines.
    pub(super) fn run(
        &self,
        inputs: &[Tensor],
        symbols: &mut Symbols,
        kernels: &Kernels,
        timeout: Option<Duration>,
    ) -> Result<Vec<Tensor>> {
        let (mut sizes, start, patience) =
            (latite_cpu::Sizes::default(), Instant::now(), timeout.unwrap_or(Duration::MAX));
        symbols.0.iter().for_each(|(symbol, value)| sizes.insert(symbol.name(), *value));
        let mut interpreter = latite_cpu::Interpreter::new(&self.0)
            .with_limit(|| start.elapsed() <= patience)
            .with_foreign(|op, operands| {
                let kernel = kernels.0.get(&op.name).ok_or("it is a custom op, and no kernel is registered for it")?;
                kernel(op, operands)
            });
        let outputs = interpreter
            .run_with_sizes(inputs, &mut sizes)
            .map_err(|error| typed(&error, error.to_string(), patience))?;
        let mut found: Vec<_> = sizes.iter().filter(|(name, _)| symbols.get(name).is_none()).collect();
        found.sort_unstable();
        symbols.0.extend(found.into_iter().map(|(name, value)| (Symbol::new(name, 0, None, 0), value)));
        Ok(outputs)
    }
}

/// Gives a failure the type that it would have had on Vulkan.
fn typed(error: &latite_cpu::Error, message: String, patience: Duration) -> Error {
    use latite_cpu::Error as Cause;
    match error {
        Cause::Node { cause, .. } => typed(cause, message, patience),
        Cause::Stopped => Error::Timeout(patience),
        Cause::Index { .. } => Error::Fault(message),
        Cause::Guard(_) | Cause::SizeOutOfBounds { .. } => Error::Input(message),
        Cause::TooLarge { .. } => Error::TooLarge(message),
        _ => Error::Cpu(message),
    }
}
