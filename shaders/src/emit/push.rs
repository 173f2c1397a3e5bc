//! Finishers, which take a head's elements through the epilogue to memory, and the writes of a scatter.

use std::collections::BTreeMap;

use latite_ir::{Combine, DType, Dim, Op};

use super::function::parameters;
use super::scalar::{binary, combining, glsl_type, narrowed};
use super::{Axis, Shader};
use latite_plan::coords::{Coords, follow, pair_half, unflatten};

impl Shader<'_> {
    /// Writes `void finish(positions..., T lanes[N])`. The lanes may still be in the type that sums are kept in.
    pub fn finisher(&mut self, axes: &[Axis], lanes: i64, locate: &dyn Fn(&[Dim]) -> Coords) {
        let (graph, kernel) = (&self.plan.graph, self.kernel);
        let dtype = graph.dtype(kernel.head);
        let signature = format!("void finish({}, {} lanes[{lanes}])", parameters(axes), glsl_type(dtype));
        let is_wide = latite_plan::is_anchor(graph.op(kernel.head));
        self.function(&signature, |f| {
            f.over_lanes(axes, lanes, 1 + i64::from(kernel.paired), |f, first, positions| {
                let lane = |number: usize| {
                    let element = format!("lanes[{first} + {number}]");
                    f.variable(glsl_type(dtype), if is_wide { narrowed(dtype, element) } else { element })
                };
                let names: Vec<String> = (0..positions.len()).map(lane).collect();
                let at: Vec<Coords> = positions.iter().map(|position| locate(position)).collect();
                let mut known = BTreeMap::from([(kernel.head, (at, names))]);
                for &value in &kernel.epilogue {
                    let node = graph.node(value);
                    let tied = node.inputs.iter().find_map(|input| Some((graph.ty(*input), known.get(input)?)));
                    let (ty, (at, names)) = tied.expect("an epilogue node follows the head");
                    let (skipped, step) = pair_half(node, ty).map_or((0, 1), |half| (half, 2));
                    let at: Vec<Coords> =
                        at.iter().skip(skipped).step_by(step).map(|at| follow(node, ty, at)).collect();
                    let names = if node.op.is_view() {
                        names.iter().skip(skipped).step_by(step).cloned().collect()
                    } else {
                        let operand = |input| {
                            known.get(input).map_or_else(|| f.broadcast_values(*input, &at), |(_, names)| names.clone())
                        };
                        let operands: Vec<Vec<String>> = node.inputs.iter().map(operand).collect();
                        f.apply_to_lanes(value, &operands)
                    };
                    known.insert(value, (at, names));
                }
                for value in &kernel.stores {
                    f.store(*value, &known[value].0, &known[value].1);
                }
            });
        });
    }

    /// Writes `T combine(T a, T b)`.
    pub fn combiner(&mut self, combine: Combine, dtype: DType) {
        let (ty, result) = (glsl_type(dtype), binary(combining(combine), dtype, "a", "b"));
        self.append(format_args!("{ty} combine({ty} a, {ty} b) {{ return {result}; }}"));
    }

    /// Writes `void scatter(int outer, int update, int inner)`, which applies one update to `lanes` neighbours in each of
    /// `parts` equal parts of the inner axes. The three shapes are the data's axes before the indexed ones, the indices',
    /// and the data's axes after.
    pub fn scatterer(&mut self, shapes: &[Vec<Dim>; 3], [parts, lanes]: [i64; 2], atomic: bool) {
        let head = self.kernel.head;
        let node = self.plan.node(head);
        let Op::Scatter { combine, .. } = node.op else { unreachable!("the head is a scatter") };
        let (dtype, [outers, updates, inners]) =
            (node.ty.dtype, shapes.each_ref().map(|it| it.iter().product::<Dim>()));
        self.function("void scatter(int outer, int update, int inner)", |f| {
            let outer = unflatten(&f.local("outer", &outers), &shapes[0]);
            let update = unflatten(&f.local("update", &updates), &shapes[1]);
            let each = inners.floor_div(&(parts * lanes).into());
            let first = f.local("inner", &each);
            let around = |middle: &[Dim], part: i64| -> Vec<Coords> {
                let inner = |lane| unflatten(&((&first + &each * part) * lanes + lane), &shapes[2]);
                (0..lanes).map(|lane| [&outer, middle, &inner(lane)].concat()).collect()
            };
            let terms =
                Vec::from_iter((0..parts).map(|part| f.broadcast_values(node.inputs[1], &around(&update, part))));
            let picked = f.pick(head, std::slice::from_ref(&update)).remove(0);
            picked.valid.inspect(|valid| f.line(format_args!("if (!{valid}) return;")));
            let groups = Vec::from_iter((0..parts).map(|part| around(&picked.at, part)));
            let combined = |f: &mut super::Function, part: usize, old: Vec<String>| -> Vec<String> {
                let combine = combining(combine.expect("only such a scatter reads its data"));
                old.iter()
                    .zip(&terms[part])
                    .map(|(old, term)| f.scalar(head, dtype, binary(combine, dtype, old, term)))
                    .collect()
            };
            let adds = combine == Some(Combine::Sum) && dtype.is_int() && dtype.size() >= 4;
            if atomic && combine.is_some() && !adds {
                return f.update_atomically(head, &groups, combined);
            }
            for (part, at) in groups.iter().enumerate() {
                if combine.is_none() {
                    f.store(head, at, &terms[part]);
                } else if atomic {
                    let term = f.variable(glsl_type(dtype), &terms[part][0]);
                    f.add_atomically(head, &at[0], &term);
                } else {
                    let old = f.load(head, at);
                    let new = combined(f, part, old);
                    f.store(head, at, &new);
                }
            }
        });
    }

    /// Writes `bool precedes(T a, T b)`: whether `a` is strictly greater, or less. NaN precedes every number.
    pub fn comparer(&mut self, dtype: DType, greater: bool) {
        let (ty, op) = (glsl_type(dtype), if greater { latite_ir::Binary::Gt } else { latite_ir::Binary::Lt });
        let mut result = binary(op, dtype, "a", "b");
        if dtype.is_float() {
            let suffix = latite_plan::widened(dtype);
            result += &format!(" || (is_nan_{suffix}(a) && !is_nan_{suffix}(b))");
        }
        self.append(format_args!("bool precedes({ty} a, {ty} b) {{ return {result}; }}"));
    }
}
