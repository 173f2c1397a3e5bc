//! Stands in for `cpu.rs` in a build without the CPU kernels: a program that needs them is refused at loading.

use latite_ir::Tensor;
use latite_schema::{CpuSegment, Specialization};

use super::Symbols;
use crate::{Error, Result};

#[derive(Default)]
pub(super) struct Kernels {}

pub(crate) enum CpuWork {}

impl CpuWork {
    pub fn new(_: &Specialization, segment: &CpuSegment) -> Result<Self> {
        Err(Error::Unsupported(format!(
            "the program runs `{}` on the CPU, and this runtime was built without its `cpu` feature; enable that, or \
             lower the model with --strict to see what keeps it off Vulkan",
            segment.nodes.first().map_or("a node", String::as_str)
        )))
    }

    pub(super) fn run(
        &self,
        _: &[Tensor],
        _: &mut Symbols,
        _: &Kernels,
        _: Option<std::time::Duration>,
    ) -> Result<Vec<Tensor>> {
        match *self {}
    }
}
