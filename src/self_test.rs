//! The sample that lets a device check itself against the CPU kernels.

use latite_io::samples;
use latite_ir::{DType, Graph, Op, Tensor, Unary};

use crate::{Error, Options, Precision, Result, SelfTest};

/// Far above the rounding that a deep model gathers, and far below what a wrong kernel does.
const FULL_TOLERANCE: f64 = 1e-3;
const COARSE_TOLERANCE: f64 = 5e-2;

pub(crate) struct Sample {
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    pub relative_tolerance: f64,
    pub absolute_tolerance: f64,
}

pub(crate) fn sample(graph: &Graph, options: &Options) -> Result<Option<Sample>> {
    let inputs = match &options.self_test {
        SelfTest::None => return Ok(None),
        SelfTest::Generated => samples::inputs(&graph.inputs, &graph.input_values).map_err(Error::option)?,
        SelfTest::Given(given) => {
            let find = |name: &str| {
                let found = given.iter().find(|(other, _)| other == name).map(|(_, tensor)| tensor.clone());
                found.ok_or_else(|| Error::Option(format!("the self-test's inputs lack `{name}`")))
            };
            graph.inputs.iter().map(|input| find(&input.name)).collect::<Result<_>>()?
        }
    };
    options.begin("running the self-test's sample on the CPU");
    let outputs = options.custom_ops.interpreter(graph).run(&inputs)?;
    let tolerance = tolerance(graph, options);
    let scale = outputs.iter().filter(|output| output.dtype().is_float()).map(typical_size).fold(0.0, f64::max);
    Ok(Some(Sample { inputs, outputs, relative_tolerance: tolerance, absolute_tolerance: tolerance * scale }))
}

pub(crate) fn tolerance(graph: &Graph, options: &Options) -> f64 {
    if options.precision != Precision::F32 || rounds_coarsely(graph) { COARSE_TOLERANCE } else { FULL_TOLERANCE }
}

/// Whether the model has half floats, or quantizes its activations.
fn rounds_coarsely(graph: &Graph) -> bool {
    let mut nodes = graph.nodes.iter();
    nodes.any(|node| matches!(node.ty.dtype, DType::F16 | DType::BF16) || node.op == Op::Unary(Unary::Round))
}

/// The root mean square, leaving out infinities and the huge values that masks hold.
pub(crate) fn typical_size(tensor: &Tensor) -> f64 {
    let ordinary = tensor.values().map(|value| value.to_f64()).filter(|value| value.abs() < 1e30);
    (ordinary.map(|value| value * value).sum::<f64>() / tensor.len().max(1) as f64).sqrt()
}
