//! Flash attention on matrix cores.

use latite_devices::{Fault, MatrixUnit};
use latite_ir::Dim;

use super::{COMMON, Heads, Reading};
use crate::emit::{Form, Launch, Shader};
use crate::kernels::matmul::{MATRICES, MATRIX_FEATURES, define_unit};
use crate::kernels::{Context, Variant, ceil_div};

/// With fewer queries than this for each core, in all heads, workgroups must be small and split their keys.
const FEW_QUERIES_PER_CORE: i64 = 45;

/// With half as many, every tile spills hundreds.
pub const LEAST_REGISTERS: u32 = 255;

/// The best `kept` variants for few queries and for many, as far as the sizes allow each.
pub fn variants(context: &mut Context, heads: &Heads, unit: MatrixUnit, kept: usize) -> Vec<Variant> {
    let most = FEW_QUERIES_PER_CORE * i64::from(context.character().cores) - 1;
    let (few, mut variants) = (Dim::from(most) - heads.lines.iter().product::<Dim>(), Vec::new());
    let classes = [(true, few.range().1 >= 0), (false, !few.is_non_negative())];
    for (is_few, _) in classes.into_iter().filter(|(_, possible)| *possible) {
        for tile in Flash::ranked(context, heads, unit, is_few).into_iter().take(kept) {
            variants
                .push(variant(context.shader(), heads, tile, unit).only(Vec::from_iter(is_few.then(|| few.clone()))));
        }
    }
    variants
}

#[derive(Clone, Copy)]
struct Flash {
    /// Subgroups along the queries and the keys.
    down: i64,
    split: i64,
    /// One subgroup's keys in a step.
    span: i64,
}

/// Whole matrices of any shape cover this many columns.
const WIDTH_TILE: i64 = 16;

fn padded(width: i64) -> i64 {
    ceil_div(width, WIDTH_TILE) * WIDTH_TILE
}

/// A part of the values' width, of which the results of a workgroup fit shared memory.
fn result_width(heads: &Heads) -> i64 {
    let width = padded(heads.value_width);
    [64, 48, 32].into_iter().find(|piece| width % piece == 0).unwrap_or(if width <= 80 { width } else { WIDTH_TILE })
}

impl Flash {
    /// From the best for many queries to the best for few.
    const SHAPES: [[i64; 3]; 7] = [[4, 1, 64], [4, 1, 32], [2, 1, 32], [1, 1, 16], [2, 2, 32], [1, 4, 16], [1, 4, 32]];
    /// These read the keys half as often, and are left to tuning.
    const LARGE: [[i64; 3]; 2] = [[8, 1, 32], [8, 1, 16]];
    /// The same, for a driver that takes many seconds to compile the others.
    const SMALL: [[i64; 3]; 2] = [[4, 1, 8], [2, 2, 8]];

    fn ranked(context: &Context, heads: &Heads, unit: MatrixUnit, few_queries: bool) -> Vec<Self> {
        let (rows, subgroup) = (i64::from(unit.shape.m), i64::from(unit.subgroup));
        let fits = |tile: &Self| {
            tile.shared_bytes(heads, unit) <= context.shared_bytes()
                && tile.down * tile.split * subgroup <= context.threads(1024)
                && tile.span * rows % (8 * subgroup) == 0
                && tile.span % i64::from(unit.shape.k.max(unit.shape.n)) == 0
        };
        let ranked = |shapes: &[[i64; 3]]| {
            let mut tiles: Vec<Self> =
                shapes.iter().map(|&[down, split, span]| Self { down, split, span }).filter(fits).collect();
            if few_queries {
                tiles.reverse();
            }
            tiles
        };
        let small = if context.character().has(Fault::EmulatesMatrices) { &Self::SMALL[..] } else { &[] };
        [small, &Self::SHAPES, &Self::LARGE].map(ranked).concat()
    }

    /// Where the numbered matrices lie, after the queries, and how many words the kernel's three phases need at most.
    fn shared_words(&self, heads: &Heads, unit: MatrixUnit) -> (i64, i64) {
        let (key_line, value_line) = (padded(heads.key_width) / 8 + 1, padded(heads.value_width) / 8 + 1);
        let rows = self.down * self.split * i64::from(unit.shape.m);
        let queries = rows / self.split * key_line;
        let stepping = self.split * self.span * (key_line + value_line) + rows * (self.span / 4 + 1);
        (
            queries,
            (queries + i64::from(unit.shape.m * unit.shape.n) * 3 / 8)
                .max(stepping)
                .max(rows * (result_width(heads) / 4 + 1)),
        )
    }

    fn shared_bytes(&self, heads: &Heads, unit: MatrixUnit) -> i64 {
        let per_query = 4 * self.down * i64::from(unit.shape.m) * (2 * self.split + 1);
        16 * self.shared_words(heads, unit).1 + per_query + heads.shared_bytes()
    }
}

fn variant(mut shader: Shader, heads: &Heads, tile: Flash, unit: MatrixUnit) -> Variant {
    let Flash { down, split, span } = tile;
    let (queries_each, (numbers_start, words)) = (down * i64::from(unit.shape.m), tile.shared_words(heads, unit));
    let reading =
        Reading { form: Form::HalfWords, lanes: 8, tiles: [queries_each, split * span, WIDTH_TILE], mask_lanes: 8 };
    heads.begin(&mut shader, reading, queries_each, 8);
    define_unit(&mut shader, unit);
    shader.define_ints(&[
        // Wider heads leave no registers in which the next tile could wait.
        ("PREFETCH", (heads.key_width + heads.value_width <= 256).into()),
        ("DOWN", down),
        ("SPLIT", split),
        ("SPAN", span),
        ("RESULT_WIDTH", result_width(heads)),
        ("NUMBERS_START", numbers_start),
        ("SHARED_WORDS", words),
    ]);
    shader.define_ints(&[("KEY_PADDED", padded(heads.key_width)), ("VALUE_PADDED", padded(heads.value_width))]);
    let dispatch = shader.finish(Launch {
        templates: &[COMMON, MATRICES, include_str!("cooperative.glsl")],
        threads: down * split * i64::from(unit.subgroup),
        groups: heads.groups(queries_each),
        shared_bytes: tile.shared_bytes(heads, unit),
        features: MATRIX_FEATURES,
    });
    Variant::new(format!("coopmat {queries_each} queries, keys by {split}x{span}"), [dispatch])
}
