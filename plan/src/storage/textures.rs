//! Chooses the tensors that are stored in 3-D images.

use std::collections::HashMap;

use latite_ir::{DType, Op, Value};
use latite_passes::registry::takes_texture;
use latite_schema::{Limits, Slice};

use crate::{Format, Kernel, Plan, Role, is_anchor};

/// An image takes some kilobytes at least, so smaller weights stay in their pool.
const LEAST_WEIGHT_ELEMENTS: i64 = 1024;
/// The runtime refuses a tensor of 4 GiB, and a texel has at least 8 bytes.
const MOST_TEXELS: u64 = 1 << 29;

/// Kernels read either storage, so no conversion is ever needed: a tensor is a texture if it fits an image and every
/// kernel that touches it agrees.
pub fn choose(plan: &Plan, limits: &Limits) -> Vec<(Value, Slice)> {
    let (graph, side) = (&plan.graph, u64::from(limits.image_extent));
    let mut touching: HashMap<Value, Vec<usize>> = HashMap::new();
    for (number, kernel) in plan.kernels.iter().enumerate() {
        kernel.reads.iter().chain(&kernel.stores).for_each(|&value| touching.entry(value).or_default().push(number));
    }
    // A float texel need not keep the bits of a NaN or a denormal.
    let needs_bits = !plan.bitcast_dtypes.is_empty();
    let (mut images, mut chosen) = (vec![0; plan.kernels.len()], Vec::new());
    for value in graph.values() {
        let Some(kernels) = touching.get(&value).filter(|_| plan.home(value) == value) else { continue };
        let (format, (fewest, most)) = (plan.storage(value).format, graph.ty(value).elements().range());
        let floats = matches!(format, Format::Plain(DType::F32 | DType::F16)) && !needs_bits;
        let texel_bits = if floats { 4 * format.bits() } else { 128 };
        let texels = (most.saturating_mul(format.bits()) as u64).div_ceil(texel_bits as u64);
        let suits = match plan.role(value) {
            Role::Weight => floats && fewest >= LEAST_WEIGHT_ELEMENTS,
            role => fewest > 0 && (role == Role::Stored || matches!(graph.op(value), Op::Input(_))),
        };
        let writes = |number: usize| plan.kernels[number].stores.contains(&value);
        let is_sampled = |number: usize| floats && !writes(number);
        let agrees = |&number: &usize| {
            let kernel = &plan.kernels[number];
            (is_sampled(number) || images[number] < limits.storage_images)
                && accepts_textures(plan, kernel)
                && (!writes(number) || writes_whole_texels(plan, kernel, value, texel_bits / format.bits()))
        };
        if suits && texels <= side.saturating_pow(3) && kernels.iter().all(agrees) {
            chosen.push((value, texels, texel_bits as u32 / 8, floats));
            kernels.iter().filter(|&&number| !is_sampled(number)).for_each(|&number| images[number] += 1);
        }
    }
    let is_weight = |value: Value| plan.role(value) == Role::Weight;
    // Activations have one of few slices, so that most can follow each other in an image. Each pads its last slice.
    let shared = |texels: u64| {
        let holds = |edge: &u64| edge * edge * side >= texels.min(MOST_TEXELS);
        [32, 128, 512].into_iter().find(holds).unwrap_or(side).min(side)
    };
    let slice = |(value, texels, texel_bytes, floats): (Value, u64, u32, bool)| {
        // A square slice keeps neighbouring rows near each other in a texture cache.
        let (width, depth) = (texels.isqrt().next_power_of_two().min(side), texels.div_ceil(side * side));
        let [width, height] =
            if is_weight(value) { [width, texels.div_ceil(width * depth)] } else { [shared(texels); 2] };
        (value, Slice { texel_bytes, floats, width: width as u32, height: height as u32 })
    };
    chosen.into_iter().map(slice).collect()
}

fn accepts_textures(plan: &Plan, kernel: &Kernel) -> bool {
    let op = plan.graph.op(kernel.head);
    let is_conv = || plan.behind(kernel.head).iter().any(|&value| matches!(plan.graph.op(value), Op::Windows { .. }));
    !is_anchor(op) || takes_texture(op) || (*op == Op::MatMul && is_conv())
}

/// Two invocations cannot share a texel. A map's lanes are neighbours in its head's memory; an anchor's lanes are
/// neighbours along the head's innermost axis, which must then be the stored tensor's too.
fn writes_whole_texels(plan: &Plan, kernel: &Kernel, value: Value, per_texel: i64) -> bool {
    let (graph, storage) = (&plan.graph, &plan.storage);
    if !is_anchor(graph.op(kernel.head)) {
        return value == kernel.head;
    }
    let innermost = |value: Value| {
        let axis = *storage[value.index()].order.iter().rfind(|&&axis| !graph.shape(value)[axis].is(1))?;
        Some((axis, graph.shape(value)[axis].as_const()?))
    };
    let natural = storage[value.index()].order == plan.orders[value.index()] && !plan.copies.contains_key(&value);
    let extents = innermost(kernel.head).zip(innermost(value));
    let last_axis = |axis: usize| *graph.op(kernel.head) != Op::MatMul || axis + 1 == graph.rank(kernel.head);
    natural
        && !kernel.paired
        // Such a product has only variants whose threads finish one element each.
        && plan.inline_norm(kernel.head).is_none()
        && per_texel == 4
        && extents.is_some_and(|((axis, head), (_, stored))| last_axis(axis) && head == stored && head % 8 == 0)
}
