//! What sample inputs showed of the values that half precision would round.

use std::collections::HashMap;
use std::sync::Arc;

use latite_ir::{DType, Graph, Origin, Tensor, Value};

use super::{rounded_operands, varying, viewed};

pub(super) const LARGEST_HALF: f64 = 65504.0;
/// Other inputs may give values this many times as large as the samples do.
const HEADROOM: f32 = 4.0;
/// Below this, f16 has fewer than eight bits.
const FAINT: f32 = 1.0 / 131_072.0;
/// A tensor whose largest value is below this has typical ones that are faint.
const LEAST_PEAK: f32 = 128.0 * FAINT;

#[derive(Debug, Clone, Copy, Default)]
struct Findings {
    out_of_range: bool,
    /// Over one in a hundred of the values that are not zero are faint.
    partly_faint: bool,
}

/// They are kept by source node, so that they also hold for the graph when it is specialized and rewritten again.
#[derive(Debug, Clone, Default)]
pub struct Ranges(HashMap<Arc<Origin>, Findings>);

impl Ranges {
    /// A function to show each result to, as the graph runs.
    pub fn recorder<'a>(&'a mut self, graph: &'a Graph) -> impl FnMut(Value, &Tensor) + 'a {
        let (varies, viewed) = (varying(graph), viewed(graph));
        let mut readers: HashMap<Value, Vec<&Arc<Origin>>> = HashMap::new();
        for node in &graph.nodes {
            // All of a tensor is stored alike, whichever part of it is read.
            let sources = rounded_operands(node).iter().map(|operand| viewed[operand.index()]);
            for source in sources.filter(|&source| varies[source.index()] && graph.dtype(source) == DType::F32) {
                readers.entry(source).or_default().push(&node.origin);
            }
        }
        move |value, tensor| {
            let Some(readers) = readers.get(&value) else { return };
            let found = Findings::of(&tensor.as_slice::<f32>());
            for &origin in readers {
                let known = self.0.entry(origin.clone()).or_default();
                known.out_of_range |= found.out_of_range;
                known.partly_faint |= found.partly_faint;
            }
        }
    }

    /// Whether f16 holds a node's operands, if they were measured. The small values of a `suspect` one count too, as
    /// they do in a power that goes on to a logarithm.
    pub(super) fn fit(&self, origin: &Arc<Origin>, suspect: bool) -> Option<bool> {
        self.0.get(origin).map(|found| !(found.out_of_range || suspect && found.partly_faint))
    }
}

impl Findings {
    fn of(values: &[f32]) -> Self {
        let (mut peak, mut count, mut faint) = (0.0_f32, 0_usize, 0_usize);
        for size in values.iter().map(|value| value.abs()).filter(|&size| size.is_finite() && size > 0.0) {
            (peak, count, faint) = (peak.max(size), count + 1, faint + usize::from(size < FAINT));
        }
        let in_range = count == 0 || (LEAST_PEAK..=LARGEST_HALF as f32 / HEADROOM).contains(&peak);
        Self { out_of_range: !in_range, partly_faint: faint * 100 > count }
    }
}
