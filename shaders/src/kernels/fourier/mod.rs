//! Fourier transforms, in passes through scratch tensors.

use std::f64::consts::{FRAC_PI_2, TAU};

use latite_ir::{DType, Dim};
use latite_plan::coords::unflatten;
use latite_plan::widened;

use super::{Context, Variant, ceil_power, one_item_each};
use crate::emit::{Axis, Dispatch, Form, Reader, glsl_type, literal};

/// A thread transforms this many points directly. A length with a larger prime factor is a convolution.
const ODD_RADICES: [i64; 5] = [3, 5, 7, 11, 13];
/// A length that varies is padded to a power of four, up to this one, which fills a tensor.
const MOST_QUARTERINGS: u32 = 14;

/// The values are the template's.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Whole,
    Spectra,
    Products,
}

struct Transform {
    inverse: bool,
    outer: Vec<Dim>,
    len: Dim,
    /// The length, or that of the convolution.
    points: Dim,
}

pub fn variants(context: &mut Context, inverse: bool) -> Vec<Variant> {
    let (len, outer) = context.plan.graph.shape(context.operand(0)).split_last().expect("the type rule says so");
    // A thread keeps its points and their roots in registers.
    let widest = if context.character().registers_per_thread >= 128 { 16 } else { 8 };
    let transform = |points: Dim| Transform { inverse, outer: outer.to_vec(), len: len.clone(), points };
    if let Some(len) = len.as_const() {
        let saves_a_pass =
            context.character().registers_per_thread >= 192 && radices(len, 32).len() < radices(len, 16).len();
        let widest = if saves_a_pass { 32 } else { widest };
        let (points, stages) = match radices(len, widest).iter().product::<i64>() == len {
            true => (len, &[Stage::Whole][..]),
            false => (ceil_power(2 * len - 1), &[Stage::Spectra, Stage::Products][..]),
        };
        return vec![transform(points.into()).variant(context, stages, &radices(points, widest))];
    }
    // One expression serves all variants, so that they share most of their shaders.
    let holding = |len: i64| (2..MOST_QUARTERINGS).find(|&power| 2 * len.min(1 << 40) - 1 <= 4_i64.pow(power));
    let [fewest, most] = [len.range().0, len.range().1].map(|len| holding(len).unwrap_or(MOST_QUARTERINGS));
    let needed = |power: u32| (len - 1).floor_div(&(4_i64.pow(power) / 8).into()).minimum(&1.into()) * 4_i64.pow(power);
    let points = (fewest + 1..=most).map(needed).fold(Dim::from(4_i64.pow(fewest)), |a, b| a.maximum(&b));
    let beyond = len.floor_div(&(4_i64.pow(MOST_QUARTERINGS) / 2 + 1).into()) * i64::from(i32::MAX);
    // A longer signal makes the scratch tensors too large, which the runtime reports.
    let transform = transform(points + beyond);
    let class = |power: u32| {
        let variant =
            transform.variant(context, &[Stage::Spectra, Stage::Products], &radices(4_i64.pow(power), widest));
        // Its passes are for exactly that many points, so it serves no shorter signal either.
        let from = (power > fewest).then(|| len - (4_i64.pow(power) / 8 + 1));
        let to = (power < most).then(|| Dim::from(4_i64.pow(power) / 2) - len);
        Variant { completes: power == most, ..variant }.only(from.into_iter().chain(to).collect())
    };
    (fewest..=most).map(class).collect()
}

/// The factors of `points` that passes take, which leave out large primes.
fn radices(mut points: i64, widest: i64) -> Vec<i64> {
    let mut radices = Vec::new();
    for radix in [32, 16, 8, 4, 2].into_iter().filter(|&radix| radix <= widest).chain(ODD_RADICES) {
        while points % radix == 0 {
            radices.push(radix);
            points /= radix;
        }
    }
    radices.extend(radices.is_empty().then_some(1));
    radices
}

impl Transform {
    fn variant(&self, context: &mut Context, stages: &[Stage], radices: &[i64]) -> Variant {
        let mut dispatches = Vec::new();
        for (&stage, pass) in stages.iter().flat_map(|stage| (0..radices.len()).map(move |pass| (stage, pass))) {
            dispatches.push(self.pass(context, stage, radices, pass, dispatches.len()));
        }
        let method = if stages == [Stage::Whole] { "stockham" } else { "bluestein" };
        Variant::new(format!("{method} by {radices:?}"), dispatches)
    }

    /// The variant's dispatch `number`. Dispatches write two scratch tensors in turn.
    fn pass(&self, context: &mut Context, stage: Stage, radices: &[i64], pass: usize, number: usize) -> Dispatch {
        let node = context.plan.node(context.kernel.head);
        let (dtype, rows, radix) = (widened(node.ty.dtype), self.outer.iter().product::<Dim>(), radices[pass]);
        let (first, last, bins) = (pass == 0, pass + 1 == radices.len(), &node.ty.shape[self.outer.len()]);
        let shape = [&rows + i64::from(stage != Stage::Whole), self.points.clone(), 2.into()];
        let mut scratch =
            |turn: usize| context.scratch(["points", "turned points"][turn % 2], dtype, shape.iter().product());
        let (read, written) =
            ((number > 0).then(|| scratch(number - 1)), (!last || stage == Stage::Spectra).then(|| scratch(number)));

        let mut shader = context.shader();
        let (pair, terms) = if dtype == DType::F64 { ("dvec2", 9) } else { ("vec2", 5) };
        let halvings = if radix % 2 == 0 { radix.ilog2() } else { 0 };
        shader.define("T", glsl_type(dtype));
        shader.define("T2", pair);
        shader.define_scalar("QUARTER_TURN", dtype, FRAC_PI_2.into());
        shader.define_ints(&[
            ("RADIX", radix),
            ("HALVINGS", halvings.into()),
            ("DONE", radices[..pass].iter().product()),
        ]);
        shader.define_ints(&[
            ("STAGE", stage as i64),
            ("FIRST", first.into()),
            ("LAST", last.into()),
            ("TERMS", terms),
        ]);
        shader.define_ints(&[("INVERSE", self.inverse.into()), ("REAL", (node.inputs.len() == 1).into())]);
        shader.define_sizes(&[("ROWS", &rows), ("LEN", &self.len), ("POINTS", &self.points), ("BINS", bins)]);
        let root = |k: i64| {
            let exact = |part: f64| literal(dtype, if 4 * k % radix == 0 { part.round() } else { part }.into());
            let (im, re) = (-TAU * k as f64 / radix as f64).sin_cos();
            format!("T2({}, {})", exact(re), exact(im))
        };
        shader.define("ROOTS", format!("T2[]({})", (0..radix).map(root).collect::<Vec<_>>().join(", ")));
        let locate = &|at: &[Dim]| [&unflatten(&at[0], &self.outer), &at[1..]].concat();
        match read {
            Some(read) => shader.scratch_reader("load_points", read, &shape, 2),
            None => {
                for (name, &value) in ["load_re", "load_im"].into_iter().zip(&node.inputs) {
                    let axes = vec![Axis::exact(&rows), Axis::exact(&self.len)];
                    shader.reader(Reader { name, value, axes, lanes: 1, form: Form::Scalars, locate });
                }
            }
        }
        match written {
            Some(written) => shader.scratch_writer("store_points", written, &shape, 2),
            None => shader.finisher(&[&rows, bins, &shape[2]].map(Axis::exact), 2, locate),
        }
        let items = (rows + i64::from(stage == Stage::Spectra)) * self.points.floor_div(&radix.into());
        one_item_each(shader, &[include_str!("fourier.glsl")], 128, &items)
    }
}
