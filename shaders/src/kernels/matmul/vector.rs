//! Products with one row or very few, whose time is that of reading the matrix.

use latite_ir::{DType, Dim, Op, Value};

use latite_plan::coords::unflatten;
use latite_plan::{Format, MOST_UNTILED_ROWS, Packing, Plan, Role};
use latite_schema::Feature;

use super::Product;
use crate::emit::{Axis, Form, Launch, Reader};
use crate::kernels::{Context, Variant, ceil_div, ceil_power, floor_power};

/// Each row reads the matrix again, from the cache.
const MOST_ROWS: i64 = 3;
/// Integer dot products take so many rows at a time, since each must pass through shared memory.
const DOTTED_ROWS: i64 = 4;
/// Below this, the barrier that converting the row takes costs more than integer dot products save.
const FEWEST_DOTTED_CODES: i64 = 1 << 22;

#[derive(Clone, Copy, PartialEq)]
struct Shape {
    lanes: i64,
    /// For each thread.
    rows: i64,
    columns: i64,
    /// Threads side by side along K, and then along N.
    cluster: i64,
    teams: i64,
    /// How many threads share a column.
    stride: i64,
    /// For integer dot products: the matrix's codes, and their zero as stored.
    codes: Option<(Value, i64)>,
    /// For those too: how many groups of 32 of each row are converted at once.
    held: i64,
}

impl Shape {
    fn shared_bytes(&self) -> i64 {
        let lines = self.rows * self.teams * self.columns + self.square_lines();
        4 * lines * (self.stride + 1) + self.codes.map_or(0, |_| self.rows * (72 * self.held + 96))
    }

    /// Among how many teams the squares of a norm are spread, once those that share a subgroup have added theirs.
    fn square_lines(&self) -> i64 {
        if self.codes.is_some() { self.teams / 8 } else { 1 }
    }
}

fn is_suited(context: &Context, product: &Product) -> bool {
    (product.operands[1].along_k && !context.stores_texture())
        || context.plan.inline_norm(context.kernel.head).is_some()
}

/// Whether several rows are best taken at once. With a norm, the kernel keeps the squares of only one.
fn takes_rows_at_once(context: &Context, product: &Product) -> bool {
    let plan = context.plan;
    let varies = |&node: &Value| matches!(plan.role(node), Role::External | Role::Stored);
    !plan.sources(product.operands[1].value).iter().any(varies) && plan.inline_norm(context.kernel.head).is_none()
}

pub fn always_applies(context: &Context, product: &Product) -> bool {
    let most = if takes_rows_at_once(context, product) { MOST_UNTILED_ROWS } else { MOST_ROWS };
    is_suited(context, product) && product.m.range().1 <= most
}

pub fn variants(context: &mut Context, product: &Product) -> Vec<Variant> {
    let ((fewest, most), mut variants) = (product.m.range(), Vec::new());
    // The most rows that each kind serves, and how many of them a thread takes.
    let kinds = match takes_rows_at_once(context, product) && most > 1 {
        _ if !is_suited(context, product) => Vec::new(),
        true => vec![(1, 1), (MOST_UNTILED_ROWS, most.min(MOST_UNTILED_ROWS))],
        false => vec![(MOST_ROWS, 1)],
    };
    for (served, rows) in kinds.into_iter().filter(|&(served, _)| fewest <= served) {
        let when = Vec::from_iter((most > served).then(|| Dim::from(served) - &product.m));
        let (mut shapes, dotted) = (shapes(context, product, rows), dotted_shapes(context, product, rows));
        if !dotted.is_empty() {
            shapes.splice(0..0, dotted.iter().copied());
            shapes.truncate(dotted.len() + 1);
        }
        for shape in shapes {
            let variant = variant(context, product, shape).only(when.clone());
            variants.push(Variant { beats_matrices: !when.is_empty(), ..variant });
        }
    }
    variants
}

/// The best, and in a tunable program the runners-up.
fn shapes(context: &Context, product: &Product, rows: i64) -> Vec<Shape> {
    let quantized = scale_block(context.plan, product);
    let widest = (128 / floor_power(product.operands[1].bits)).min(quantized.map_or(32, |(_, block)| block));
    let registers = i64::from(context.character().registers_per_thread);
    // Several rows keep a group of each column unpacked.
    let widest = if rows > 1 { widest.min(floor_power(registers / 6)) } else { widest };
    let lanes = widest.min(1 << product.k.common_factor().trailing_zeros().clamp(2, 5));
    let (groups, n) = (ceil_div(product.k.hint(), lanes), product.n.hint() * product.batches().hint());
    let blocked = quantized.is_some_and(|(node, _)| is_blocked(context.plan, node));
    let enough = enough_groups(context);
    let cluster = if blocked { 1 } else { 8 };
    let shape = |columns: i64, teams: i64, depth: i64| {
        let most = context.threads(1024).min(context.shared_bytes() / (8 * rows * columns)) / (cluster * teams);
        let whole = ceil_div(context.granule(), cluster * teams);
        let stride = cluster * whole * ceil_div(groups, cluster * depth * whole).clamp(1, (most / whole).max(1));
        Shape { lanes, rows, columns, cluster, teams, stride, codes: None, held: 0 }
    };
    // A thread's loads of the row and of each column are in flight together.
    let most_columns = floor_power(registers / lanes);
    if rows > 1 {
        return vec![shape(2, if blocked { 8 } else { 4 }, ceil_power(groups / 128))];
    }
    // Few columns a thread make enough workgroups, and more of them share the work on the row.
    let (mut shapes, others) = if blocked {
        let columns = floor_power(n / enough * groups / 32).min(floor_power(n / enough)).min(most_columns.min(4));
        let teams = if n > 32 * enough && groups <= 32 { 32 } else { 8 };
        let depth = if columns == 4 && groups > 32 { 2 } else { 1 };
        (vec![shape(columns, teams, depth)], [(1, 8), (2, 8), (4, 8), (8, 8), (2, 32), (4, 32)])
    } else {
        (
            vec![shape(floor_power(n / enough).min(2), 4, ceil_power(groups / 128))],
            [(1, 2), (1, 4), (2, 4), (4, 4), (2, 8), (8, 4)],
        )
    };
    if context.is_tunable() {
        for other in others.into_iter().flat_map(|(columns, teams)| [1, 2, 4].map(|depth| shape(columns, teams, depth)))
        {
            if !shapes.contains(&other) {
                shapes.push(other);
            }
        }
    }
    shapes
}

/// About eight workgroups for each core.
fn enough_groups(context: &Context) -> i64 {
    floor_power(8 * i64::from(context.character().cores))
}

fn is_blocked(plan: &Plan, dequantization: Value) -> bool {
    plan.storage(plan.node(dequantization).inputs[0]).block.is_some()
}

/// The same by integer dot products, if the matrix suits them.
fn dotted_shapes(context: &Context, product: &Product, rows: i64) -> Vec<Shape> {
    let (plan, matrix, rows) = (context.plan, product.operands[1].value, rows.min(DOTTED_ROWS));
    let (groups, n) = (product.k.hint() / 32, product.n.hint() * product.batches().hint());
    let is_gathered =
        plan.sources(matrix).iter().chain([&matrix]).any(|&it| matches!(plan.graph.op(it), Op::Gather { .. }));
    let suits = |&(node, block): &(Value, i64)| block == 32 && is_blocked(plan, node) && !is_gathered;
    let codes = scale_block(plan, product).filter(suits).and_then(|(node, _)| whole_words(context, product, node));
    if codes.is_none() || rows * n * product.k.hint() < FEWEST_DOTTED_CODES {
        return Vec::new();
    }
    // A thread holds all of its codes in registers while the rows are converted.
    let shape = |[columns, teams, steps]: [i64; 3]| {
        let whole = ceil_div(context.granule(), teams);
        let stride = whole * ceil_div(groups, steps * whole).clamp(1, (context.threads(1024) / (teams * whole)).max(1));
        let steps = ceil_div(groups, stride);
        let holding = |chunk: i64| Shape {
            lanes: 32,
            rows,
            columns,
            cluster: 1,
            teams,
            stride,
            codes,
            held: groups.min(chunk * stride),
        };
        (1..=steps).rev().map(holding).find(|it| steps * columns <= 16 && it.shared_bytes() <= context.shared_bytes())
    };
    let (registers, enough) = (i64::from(context.character().registers_per_thread), enough_groups(context));
    // Where columns are few, each thread has little to do, so that the cores fill. Where they are plenty, large
    // workgroups convert the rows less often. Codes of two planes take twice the loads and the registers.
    let has_one_plane = product.operands[1].bits <= 4;
    let steps = ceil_div(groups, if groups > 128 || rows > 1 { 64 } else { 32 });
    let columns = floor_power(n / enough).min(floor_power(registers / 64)).min(2);
    let best = match (n / enough, registers > 128) {
        (8.., true) if groups <= 64 && (has_one_plane || rows > 1) => [4, 16, ceil_div(groups, 32)],
        (..4, true) if groups > 128 && rows == 1 => [2, 8, ceil_div(groups, 128)],
        (_, true) if groups <= 128 && (n < 4 * enough || !has_one_plane) => [1, 8, steps],
        _ => [columns, 8, steps],
    };
    // Several rows may fit shared memory only if fewer threads share a column.
    let first = [best, [columns, 8, steps], [columns, 8, steps.max(2)]].into_iter().find_map(shape);
    let others = [[1, 8], [2, 8], [4, 8], [8, 8], [2, 16], [4, 16], [2, 32], [4, 32]]
        .into_iter()
        .filter(|_| context.is_tunable());
    let others = others.flat_map(|[columns, teams]| [1, 2, 4, 8].map(|steps| [columns, teams, steps]));
    let mut shapes = Vec::new();
    for shape in first.into_iter().chain(others.filter_map(shape)) {
        if !shapes.contains(&shape) {
            shapes.push(shape);
        }
    }
    shapes
}

/// The codes of a dequantization and what is subtracted from each as stored, if integer dot products can take them.
/// Those round the row to 16 bits, which only half precision allows.
fn whole_words(context: &Context, product: &Product, dequantization: Value) -> Option<(Value, i64)> {
    let (plan, operands) = (context.plan, &context.plan.node(dequantization).inputs);
    let (Format::Packed(Packing { encoding, bias }), Role::Literal(zero)) =
        (plan.storage(operands[0]).format, plan.role(operands[2]))
    else {
        return None;
    };
    let usable = encoding.planes[0] == 4
        && context.profile.has(Feature::IntegerDot)
        && context.profile.has(Feature::Subgroups)
        && context.kernel.half
        && product.k.as_const().is_some();
    (usable && zero.to_f64().fract() == 0.0).then(|| (operands[0], i64::from(bias) + zero.to_i128() as i64))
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
            Op::Gather { axis: 0, .. } if node.inputs.len() == 2 && axis >= plan.graph.rank(node.inputs[1]) => {
                (value, axis) = (node.inputs[0], axis + 1 - plan.graph.rank(node.inputs[1]));
            }
            Op::Dequantize { .. } if plan.graph.shape(node.inputs[1])[axis].is(1) => return Some((value, 32)),
            Op::Dequantize { block } => {
                return (block[axis] % 4 == 0).then(|| (value, 1 << block[axis].trailing_zeros().min(5)));
            }
            _ => return None,
        }
    }
}

fn variant(context: &mut Context, product: &Product, shape: Shape) -> Variant {
    const COLUMNS: &str = include_str!("columns.glsl");
    let Shape { lanes, rows, columns, cluster, teams, stride, codes, held } = shape;
    let (plan, kernel) = (context.plan, context.kernel);
    let (factored, norm) = (scale_block(plan, product), plan.inline_norm(kernel.head));
    let (width, results, groups) = (teams * columns, 1 + i64::from(kernel.paired), ceil_div(product.k.hint(), lanes));
    // Addresses and sums take about 32.
    let registers = ceil_power(i64::from(context.character().registers_per_thread) - 32);
    let depth =
        ceil_div(groups, stride).clamp(1, (16 / columns).min(registers / (lanes * columns * rows.min(4))).clamp(1, 8));
    let row_lanes = if codes.is_some() { 8 } else { lanes };
    let mut shader = context.shader();
    product.begin(&mut shader, [1, width], results);
    shader.define_ints(&[
        ("LANES", lanes),
        ("ROWS", rows),
        ("COLUMNS", columns),
        ("TEAMS", teams),
        ("CLUSTER", cluster),
        ("DEPTH", depth),
        ("FEW_REGISTERS", (registers < 128).into()),
        ("SQUARE_LINES", shape.square_lines()),
    ]);
    shader.define_ints(&[
        ("RESULTS", results),
        ("FACTORED", factored.is_some().into()),
        ("NORMED", norm.is_some().into()),
    ]);
    let readers = [("load_a", &product.m, row_lanes), ("load_b", &product.n, lanes)];
    for (operand, (name, outer, lanes)) in product.operands.iter().zip(readers) {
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
        shader.reader(Reader {
            name: "load_unnormed",
            value,
            axes,
            lanes: row_lanes,
            form: Form::Scalars,
            locate: &locate,
        });
        shader.define_scalar("EPSILON", DType::F32, epsilon.0.into());
    }
    if let Some((codes, zero)) = codes {
        let planes = plan.storage(codes).format.planes(plan.graph.ty(codes).elements().hint());
        shader.block_reader("load_codes", codes, &product.n, planes[0]);
        match planes.get(1) {
            Some(&upper) => shader.block_reader("load_upper", codes, &product.n, upper),
            None => shader.define("load_upper(row, block)", "0u"),
        }
        shader.define_ints(&[("HELD", held), ("UPPER_BITS", planes.get(1).map_or(0, |upper| upper.bits))]);
        shader.define_scalar("ZERO", DType::F32, zero.into());
    }
    let (kind, templates, features): (&str, &[&str], &[Feature]) = match codes {
        Some(_) => {
            (" integer dot", &[COLUMNS, include_str!("nibbles.glsl")], &[Feature::Subgroups, Feature::IntegerDot])
        }
        None if rows > 1 => (" of few rows", &[COLUMNS, include_str!("few_rows.glsl")], &[Feature::Subgroups]),
        None => ("", &[COLUMNS, include_str!("vector.glsl")], &[Feature::Subgroups]),
    };
    let dispatch = shader.finish(Launch {
        templates,
        threads: teams * stride,
        groups: product.batches() * product.m.ceil_div(&rows.into()) * product.n.ceil_div(&width.into()),
        shared_bytes: shape.shared_bytes(),
        features,
    });
    Variant::new(format!("vector{kind} {teams}x{columns} columns, {stride} slices of {lanes}"), [dispatch])
}
