//! `squeeze` on a dynamic axis. Export takes the axis to stay and records no condition, but PyTorch drops it in a run
//! where it is 1, and the later ops then count their axes differently.
//!
//! The axis stays for as long as those ops work alike with and without it. Any other use refuses a size of 1.

use std::collections::HashMap;

use latite_ir::{Dim, Op};

use super::nodes::{Importer, Scope};
use super::schema::{Argument, Node, SymInt};
use crate::Result;
use crate::aten::Target;

const COPIES: [&str; 8] = ["alias", "clone", "contiguous", "detach", "dropout", "to", "_to_copy", "type_as"];
const RESHAPES: [&str; 4] = ["view", "view_copy", "reshape", "_unsafe_view"];
/// Given no other argument, these take the elements in order, whatever the shape.
const OVER_ALL: [&str; 7] = ["flatten", "ravel", "sum", "mean", "max", "min", "argmax"];
/// Given no `dim`, these work on the last axes of their first operand.
const OVER_LAST_AXES: [&str; 6] = ["linear", "layer_norm", "rms_norm", "topk", "sort", "argsort"];

/// The axes that a tensor may lack in PyTorch, and their extents.
type Open = Vec<(usize, Dim)>;

/// The tensors of one graph that have such axes.
#[derive(Default)]
pub struct Squeezed<'a>(HashMap<&'a str, Open>);

impl<'a> Squeezed<'a> {
    /// Looks at a node that was just imported, as the IR's nodes from `first` on.
    pub fn follow(&mut self, importer: &mut Importer, scope: &Scope<'a>, node: &'a Node, first: usize) -> Result<()> {
        let target = Target::parse(&node.target);
        let squeezes = matches!(target.name, "squeeze" | "squeeze_copy");
        if target.is_ignored() || self.0.is_empty() && !squeezes {
            return Ok(());
        }
        let operands = Vec::from_iter(node.inputs.iter().flat_map(|input| input.arg.names()).flatten());
        let held = Vec::from_iter(operands.iter().filter_map(|name| self.0.get(name)));
        let ends = RESHAPES.contains(&target.name) && node.argument("dtype").is_none()
            || OVER_ALL.contains(&target.name) && node.inputs.len() == 1;
        let mut open = Open::new();
        if !ends && !held.is_empty() {
            match self.passed_on(importer, scope, node, &operands, first) {
                Some(axes) => open = axes,
                None => held.into_iter().flatten().try_for_each(|(_, extent)| refuse_one(importer, extent))?,
            }
        }
        if squeezes {
            open.extend(kept_axes(importer, scope, node)?);
        }
        let results = node.result_names().into_iter().flatten().filter(|_| !open.is_empty());
        self.0.extend(results.map(|name| (name, open.clone())));
        Ok(())
    }

    /// The axes that the results may lack in turn. `None` unless the node works alike with and without its operands'.
    fn passed_on(
        &self,
        importer: &Importer,
        scope: &Scope,
        node: &Node,
        operands: &[&str],
        first: usize,
    ) -> Option<Open> {
        let rank = |name: &str| scope.meta(name).map_or(0, |meta| meta.sizes.len());
        let (held, others): (Vec<&str>, Vec<&str>) = operands.iter().partition(|name| self.0.contains_key(*name));
        let (open, whole, name) = (&self.0[held[0]], rank(held[0]), Target::parse(&node.target).name);
        if name.starts_with("higher_order.") || held.iter().any(|name| self.0[name] != *open || rank(name) != whole) {
            return None;
        }
        // Broadcasting, and counting from the end, do not tell a leading axis of extent 1 from none.
        let leads = matches!(open[..], [(0, _)]);
        let widest = others.iter().map(|name| rank(name)).max().unwrap_or(0);
        let is_behind = |axis: i128| axis < 0 && axis.unsigned_abs() < whole as u128 && widest == 0;
        let from_end = match node.argument("dim") {
            Some(&Argument::Int(axis)) => is_behind(axis),
            Some(Argument::Ints(axes)) => !axes.is_empty() && axes.iter().all(|&axis| is_behind(axis.into())),
            _ => {
                (OVER_LAST_AXES.contains(&name) || name == "matmul" && widest <= 2)
                    && whole > 1
                    && held == operands[..1]
            }
        };
        let (added, copies) = (&importer.b.nodes[first..], COPIES.contains(&name));
        let elementwise = added.iter().all(|node| node.op.is_elementwise() || matches!(node.op, Op::Const(_)))
            && (!added.is_empty() || copies)
            && node.argument("dim").is_none();
        if leads && from_end || elementwise && (widest == 0 || leads && widest < whole) {
            return Some(open.clone());
        }
        // Another operand has the axis, and so the result has it too.
        (elementwise && leads && !copies).then(Open::new)
    }

    /// An output has one rank, and so keeps the axis. What an inner graph gives may go to any op.
    pub fn finish(&self, importer: &mut Importer, results: &[Argument]) -> Result<()> {
        let names = results.iter().flat_map(Argument::names).flatten();
        let mut kept = names.filter_map(|name| self.0.get(name)).flatten();
        if importer.depth > 0 {
            return kept.try_for_each(|(_, extent)| refuse_one(importer, extent));
        }
        if let Some((_, extent)) = kept.next() {
            importer
                .options
                .warn(&format!("where {extent} is 1, an output keeps the axis that PyTorch's `squeeze` drops"));
        }
        Ok(())
    }
}

fn refuse_one(importer: &mut Importer, extent: &Dim) -> Result<()> {
    let advice = "squeeze only axes of fixed size, or use `reshape`";
    let message = format!("{extent} must not be 1, since an earlier `squeeze` would drop that axis; {advice}");
    Ok(importer.b.guard((-(extent - 1).abs()).step(), message)?)
}

/// The axes of a squeeze's result that it was asked to drop, and that may be 1.
fn kept_axes(importer: &mut Importer, scope: &Scope, node: &Node) -> Result<Open> {
    let (Some(operand), [Some(result)]) = (node.first_tensor(), &node.result_names()[..]) else {
        return Ok(Open::new());
    };
    let sizes = &scope.meta(operand)?.sizes;
    let names = |named: i128, axis: usize| named.rem_euclid(sizes.len() as i128) == axis as i128;
    let is_named = |axis| match node.argument("dim") {
        Some(&Argument::Int(named)) => names(named, axis),
        Some(Argument::Ints(list)) => list.iter().any(|&named| names(named.into(), axis)),
        _ => true,
    };
    let kept = (0..sizes.len()).filter(|&axis| !(is_named(axis) && matches!(sizes[axis], SymInt::Int(1))));
    let value = importer.memory.read(&mut importer.b, scope.tensor(result)?)?;
    let axes = kept.zip(importer.b.shape(value)).enumerate();
    let open = axes.filter(|&(_, (axis, extent))| is_named(axis) && (extent - 1).may_be_zero());
    Ok(open.map(|(axis, (_, extent))| (axis, extent.clone())).collect())
}
