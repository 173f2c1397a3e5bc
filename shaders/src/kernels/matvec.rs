//! Products with one row or very few, whose time is that of reading the matrix.

use latite_ir::{DType, Dim, Op, Value};

use super::matmul::Product;
use super::{Context, ceil_div, ceil_power};
use crate::coords::unflatten;
use crate::emit::{Axis, Draft, Form, Launch, Reader};
use crate::plan::{Plan, Role};

pub const NAME: &str = "vector";
/// Each row reads the matrix again, from the cache.
const MOST_ROWS: i64 = 3;
/// The threads that read neighbouring groups of one column.
const CLUSTER: i64 = 8;

#[derive(Clone, Copy, PartialEq)]
struct Shape {
    lanes: i64,
    /// For each thread.
    columns: i64,
    teams: i64,
    slices: i64,
}

fn is_suited(context: &Context, product: &Product) -> bool {
    (product.operands[1].along_k && !context.stores_texture())
        || context.plan.inline_norm(context.kernel.head).is_some()
}

pub fn always_applies(context: &Context, product: &Product) -> bool {
    is_suited(context, product) && product.m.range().1 <= MOST_ROWS
}

pub fn variants(context: &mut Context, product: &Product) -> Vec<Draft> {
    if !is_suited(context, product) || product.m.range().0 > MOST_ROWS {
        return Vec::new();
    }
    let when = if always_applies(context, product) { Vec::new() } else { vec![Dim::from(MOST_ROWS) - &product.m] };
    let widest =
        (128 / product.operands[1].bits).min(scale_block(context.plan, product).map_or(32, |(_, block)| block));
    let lanes = widest.min(1 << product.k.common_factor().trailing_zeros().clamp(2, 5));
    let (groups, n) = (ceil_div(product.k.hint(), lanes), product.n.hint() * product.batches().hint());
    let shape = |columns: i64, teams: i64, depth: i64| {
        let slices = ceil_div(groups, CLUSTER * depth).clamp(1, context.threads(1024) / (CLUSTER * teams));
        Shape { lanes, columns, teams, slices }
    };
    // Few columns a thread make enough workgroups, and more of them share the work on the row.
    let columns = ceil_power(n / 2048).min(4);
    let mut shapes =
        vec![shape(columns, 4, ceil_power(n * groups / (columns << 18)).clamp(if groups > 128 { 2 } else { 1 }, 4))];
    if context.settings.tunable {
        for (columns, teams) in [(1, 2), (1, 4), (2, 4), (4, 4), (2, 8), (8, 4)] {
            for other in [1, 2, 4, 8].map(|depth| shape(columns, teams, depth)) {
                if !shapes.contains(&other) {
                    shapes.push(other);
                }
            }
        }
    }
    shapes.into_iter().map(|shape| draft(context, product, shape).only(when.clone())).collect()
}

/// The dequantization that the matrix is a view of, and how many neighbours along K are sure to share a scale.
fn scale_block(plan: &Plan, product: &Product) -> Option<(Value, i64)> {
    let mut value = product.operands[1].value;
    let mut axis = plan.graph.rank(value) - 2;
    loop {
        let node = plan.node(value);
        match &node.op {
            _ if plan.role(value) != Role::Inline => return None,
            Op::Permute(order) => (value, axis) = (node.inputs[0], order[axis]),
            Op::Dequantize { .. } if plan.graph.shape(node.inputs[1])[axis].is(1) => return Some((value, 32)),
            Op::Dequantize { block } => {
                return (block[axis] % 4 == 0).then(|| (value, 1 << block[axis].trailing_zeros().min(5)));
            }
            _ => return None,
        }
    }
}

fn draft(context: &mut Context, product: &Product, Shape { lanes, columns, teams, slices }: Shape) -> Draft {
    let (plan, kernel, subgroups) = (context.plan, context.kernel, context.tier.subgroups);
    let (factored, norm) = (scale_block(plan, product), plan.inline_norm(kernel.head));
    let (width, results) = (teams * columns, 1 + i64::from(kernel.paired));
    let depth = ceil_div(ceil_div(product.k.hint(), lanes), CLUSTER * slices)
        .clamp(1, (16 / columns).min(256 / (lanes * columns)).clamp(1, 8));
    let mut shader = context.shader();
    product.begin(&mut shader, [1, width], results);
    shader.define_ints(&[
        ("LANES", lanes),
        ("COLUMNS", columns),
        ("TEAMS", teams),
        ("SLICES", slices),
        ("DEPTH", depth),
    ]);
    shader.define_ints(&[
        ("RESULTS", results),
        ("FACTORED", factored.is_some().into()),
        ("NORMED", norm.is_some().into()),
    ]);
    for (operand, (name, outer)) in product.operands.iter().zip([("load_a", &product.m), ("load_b", &product.n)]) {
        let axes = [&product.batches(), outer, &product.k].map(Axis::exact).to_vec();
        let locate = |at: &[Dim]| product.locate(operand, &at[0], &at[1], &at[2]);
        let reader = Reader { name, value: operand.value, axes, lanes, form: Form::Scalars, locate: &locate };
        match factored {
            Some((node, _)) if name == "load_b" => shader.factored_readers(reader, node),
            _ => shader.reader(reader),
        }
    }
    if let Some((value, Op::Norm { epsilon, .. })) = norm.map(|norm| (norm, plan.graph.op(norm))) {
        let (axes, locate) = (vec![Axis::exact(&product.k)], |at: &[Dim]| unflatten(&at[0], plan.graph.shape(value)));
        shader.reader(Reader { name: "load_unnormed", value, axes, lanes, form: Form::Scalars, locate: &locate });
        shader.define_scalar("EPSILON", DType::F32, epsilon.0.into());
    }
    shader.finish(Launch {
        name: format!("{NAME} {teams}x{columns} columns, {slices} slices of {lanes}"),
        templates: &[include_str!("../../glsl/matmul/vector.glsl")],
        threads: CLUSTER * teams * slices,
        groups: product.batches() * &product.m * product.n.ceil_div(&width.into()),
        shared_bytes: 4 * (width + 1) * (slices * if subgroups { 1 } else { CLUSTER } + 1),
        uses_subgroups: true,
    })
}
