//! How tiles cover a product: each takes all of K, or one span of it, or rows that pick the same matrix.

use latite_ir::{DType, Dim};
use latite_plan::{CODE_BLOCK, Route, widened};

use super::Product;
use super::estimate::Problem;
use crate::emit::{Axis, Dispatch, Form, Launch, Reader, Shader, glsl_type};
use crate::kernels::rows::{TEAM, in_teams};
use crate::kernels::{Context, Variant, ceil_div};

pub const TILES: &str = include_str!("tiles.glsl");
pub const WORDS: &str = include_str!("words.glsl");
/// Where the number of rows is known only at run time, a tile is chosen for each of these.
const ROW_CLASSES: [i64; 4] = [32, 128, 512, 4096];
/// How many tiles a tunable program carries for each class, and how many ways to split K.
pub const RUNNERS_UP: [usize; 2] = [16, 4];
/// A span of K is at least this long.
const SHORTEST_SPAN: i64 = 128;
/// The most matrices whose rows one workgroup can count in shared memory.
const MOST_CHOICES: i64 = 1024;

/// A way to multiply one tile.
pub trait Tile: Copy + PartialEq {
    const FORM: Form;
    /// How many neighbouring results a thread finishes at once.
    const RESULT_LANES: i64;
    /// Whether it reads blocks of codes, and their scales apart.
    const TAKES_CODES: bool = false;

    /// Along M, N and K.
    fn sides(&self) -> [i64; 3];
    fn cycles(&self, problem: Problem) -> i64;
    fn name(&self) -> String;
    /// Finishes a shader that has its readers and its finisher.
    fn finish(&self, shader: Shader, product: &Product, groups: Dim) -> Dispatch;
}

/// The best of `ranked` for each class of sizes. With `all`, the runners-up follow.
pub fn variants<T: Tile>(
    context: &mut Context,
    product: &Product,
    all: bool,
    ranked: impl Fn(Problem) -> Vec<T>,
) -> Vec<Variant> {
    let ((fewest, most), kept) = (product.m.range(), if all { RUNNERS_UP } else { [1, 1] });
    let mut classes: Vec<i64> = ROW_CLASSES.iter().map(|&rows| rows.clamp(fewest.max(1), most.max(1))).collect();
    classes.dedup();
    let mut chosen: Vec<((T, i64), Vec<Dim>)> = Vec::new();
    for (number, &rows) in classes.iter().enumerate() {
        let when = Vec::from_iter(classes.get(number + 1).map(|&next| Dim::from((rows * next).isqrt()) - &product.m));
        let problem = product.problem(context, rows);
        let (tiles, splits) = (ranked(problem), splits(problem, &ranked));
        let whole = tiles.iter().take(kept[0]).map(|&tile| ((tile, 1), when.clone()));
        // The estimate is rough, and a second dispatch is a sure cost.
        let wins =
            splits.first().zip(tiles.first()).is_some_and(|(split, tile)| split.0 < tile.cycles(problem) / 4 * 3);
        let wins = wins && !product.has_peer(context.kernel);
        let few_results = Dim::from(2 * problem.results()) - product.batches() * &product.m * &product.n;
        let mut split_when = [&when[..], &[few_results, &product.k - problem.k / 2]].concat();
        split_when.retain(|condition| !condition.is_non_negative());
        let split = splits.iter().take(kept[1]).map(|&(_, tile, spans)| ((tile, spans), split_when.clone()));
        let ordered: Vec<_> = match (wins, all) {
            (true, false) if split_when == when => split.collect(),
            (true, _) => split.chain(whole).collect(),
            (false, true) => whole.chain(split).collect(),
            (false, false) => whole.collect(),
        };
        for (way, when) in ordered {
            chosen.pop_if(|(last, _)| *last == way && way.1 == 1);
            chosen.push((way, when));
        }
    }
    let variant = |((tile, spans), when)| match spans {
        1 => whole(context, product, tile).only(when),
        _ => split(context, product, tile, spans).only(when),
    };
    chosen.into_iter().map(variant).collect()
}

/// The cycles, best tile and number of spans of each way to split K, from the quickest.
fn splits<T: Tile>(problem: Problem, ranked: impl Fn(Problem) -> Vec<T>) -> Vec<(i64, T, i64)> {
    let room = problem.results() <= 16 * i64::from(problem.character.busy_threads());
    let split = |spans: i64| {
        let part = Problem { batches: problem.batches * spans, k: ceil_div(problem.k, spans), ..problem };
        let tile = *ranked(part).first()?;
        Some((tile.cycles(part) + problem.merging_cycles(spans), tile, spans))
    };
    let counts = (1..=8).map(|power| 1 << power).filter(|spans| room && spans * SHORTEST_SPAN <= problem.k);
    let mut splits: Vec<_> = counts.filter_map(split).collect();
    splits.sort_by_key(|split| split.0);
    splits
}

/// Writes the readers of a shader whose batches are cut into `spans`. Gives the number of tiles in a batch.
fn read<T: Tile>(shader: &mut Shader, product: &Product, tile: T, spans: i64, route: Option<&Route>) -> Dim {
    let ([bm, bn, bk], graph) = (tile.sides(), &shader.plan.graph);
    shader.define_ints(&[("BM", bm), ("BN", bn), ("BK", bk), ("SPANS", spans), ("GROUPED", route.is_some().into())]);
    for (operand, (letter, name, side)) in product.operands.iter().zip([('A', "load_a", bm), ('B', "load_b", bn)]) {
        let narrow = T::FORM == Form::HalfWords || operand.bits < 32;
        let lanes = if T::TAKES_CODES {
            CODE_BLOCK
        } else if narrow {
            8
        } else {
            4
        };
        shader.define_ints(&[
            (&format!("{letter}_ALONG_K"), operand.along_k.into()),
            (&format!("{letter}_LANES"), lanes),
        ]);
        let route = route.filter(|_| !operand.is_left);
        let batches = route.map_or(product.batches(), |route| route.choices(graph).clone());
        let mut axes = vec![Axis::exact(&batches), Axis::tiled(&operand.outer, side), Axis::tiled(&product.k, bk)];
        // Rows past the end give results that are dropped, so any row will do for them.
        axes[1].checked &= !operand.along_k;
        let ((outer, k), any_batch) = (if operand.along_k { (1, 2) } else { (2, 1) }, Dim::default());
        axes.swap(1, outer);
        let locate = |at: &[Dim]| product.locate(operand, route.map_or(&at[0], |_| &any_batch), &at[outer], &at[k]);
        let reader = Reader { name, value: operand.value, axes, lanes, form: T::FORM, locate: &locate };
        match (route, operand.coded.filter(|_| T::TAKES_CODES && product.dtype.is_float())) {
            (Some(route), _) => shader.choice_reader(reader, route.index(graph)),
            (None, Some(dequantization)) => shader.factored_readers(reader, dequantization),
            (None, None) => shader.reader(reader),
        }
    }
    product.m.ceil_div(&bm.into()) * product.n.ceil_div(&bn.into())
}

fn whole<T: Tile>(context: &mut Context, product: &Product, tile: T) -> Variant {
    let ([bm, bn, _], mut shader) = (tile.sides(), context.shader());
    product.begin(&mut shader, [bm, bn], T::RESULT_LANES);
    let tiles = read(&mut shader, product, tile, 1, None);
    Variant::new(tile.name(), [tile.finish(shader, product, product.batches() * tiles)])
}

/// Workgroups multiply spans of K, and a second dispatch adds their products in a fixed order.
fn split<T: Tile>(context: &mut Context, product: &Product, tile: T, spans: i64) -> Variant {
    let ([bm, bn, _], dtype) = (tile.sides(), widened(product.dtype));
    let shape = [product.batches() * spans, product.m.ceil_div(&bm.into()) * bm, product.n.ceil_div(&bn.into()) * bn];
    let partials = context.scratch("partial products", dtype, shape.iter().product());
    let mut shader = context.shader();
    product.define_sizes(&mut shader);
    shader.define_size("BATCHES", &product.batches());
    shader.scratch_writer("finish", partials, &shape, T::RESULT_LANES);
    let tiles = read(&mut shader, product, tile, spans, None);
    let multiplying = tile.finish(shader, product, &shape[0] * tiles);

    let (team, mut shader) = ((spans / 8).max(1), context.shader());
    product.begin(&mut shader, [1, 1], 4);
    shader.define_size("BATCHES", &product.batches());
    shader.define("SPANS", spans);
    shader.define("Partial", vector_type(dtype));
    shader.scratch_reader("load_partial", partials, &shape, 4);
    let items = product.batches() * &product.m * product.n.ceil_div(&4.into());
    let adding = in_teams(shader, &[TEAM, include_str!("spans.glsl")], &items, team, 128);
    Variant::new(format!("{} in {spans} spans", tile.name()), [multiplying, adding])
}

/// One dispatch sorts the rows by the matrix that they pick, and the next multiplies them in tiles. With fewer rows than
/// matrices, each row is better off alone.
pub fn grouped<T: Tile>(
    context: &mut Context,
    product: &Product,
    ranked: impl Fn(Problem) -> Vec<T>,
) -> Option<Variant> {
    let (route, rows) = (product.route.as_ref()?, product.batches());
    let choices =
        route.choices(&context.plan.graph).as_const().filter(|choices| (1..=MOST_CHOICES).contains(choices))?;
    let typical = if rows.as_const().is_some() { rows.hint() } else { rows.range().1.min(32 * choices) };
    // The choices are never even, so tiles must hold more than the mean.
    let problem = Problem { batches: choices, ..product.problem(context, ceil_div(3 * typical, 2 * choices)) };
    let tile = *ranked(problem).first().filter(|_| rows.range().1 > choices)?;
    let [bm, bn, _] = tile.sides();
    let tiles = rows.floor_div(&bm.into()) + choices + 1;
    let tables = [("member", &tiles * bm), ("choice", tiles.clone())];
    let tables = tables.map(|(name, len)| (name, context.scratch(name, DType::I32, len.clone()), [len]));

    let (threads, mut shader) = (context.threads(1024), context.shader());
    shader.define_ints(&[("BM", bm), ("CHOICES", choices)]);
    shader.define_sizes(&[("ROWS", &rows), ("TILES", &tiles)]);
    shader.index_reader("load_index", route.gathers[0]);
    tables.iter().for_each(|(name, table, shape)| shader.scratch_writer(&format!("store_{name}"), *table, shape, 1));
    let (templates, shared_bytes) = (&[include_str!("grouping.glsl")], 8 * choices + 12);
    let sorting = shader.finish(Launch { templates, threads, groups: 1.into(), shared_bytes, features: &[] });

    let mut shader = context.shader();
    product.begin(&mut shader, [1, bn], T::RESULT_LANES);
    shader.define("CHOICES", choices);
    tables.iter().for_each(|(name, table, shape)| shader.scratch_reader(&format!("load_{name}"), *table, shape, 1));
    let each = read(&mut shader, product, tile, 1, Some(route));
    let dispatches = [sorting, tile.finish(shader, product, tiles * each)];
    Some(Variant::new(format!("{}, grouped", tile.name()), dispatches).only(vec![rows - choices - 1]))
}

/// The GLSL type of four sums.
pub fn vector_type(dtype: DType) -> &'static str {
    match glsl_type(dtype) {
        "int" => "ivec4",
        "uint" => "uvec4",
        _ => "vec4",
    }
}
