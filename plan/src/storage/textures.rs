//! Chooses the activations that are stored in 3-D images.

use std::collections::HashMap;

use latite_ir::{Op, Value};
use latite_passes::registry::takes_texture;
use latite_schema::Limits;

use crate::{Kernel, Plan, Role, is_anchor};

/// The tensor's 16-byte words fill a 3-D image in row-major order, which folds long axes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Texture {
    pub width: u32,
    pub height: u32,
}

/// Kernels read either storage, so no conversion is ever needed: a tensor is a texture if it fits an image and every
/// kernel that touches it agrees.
pub fn choose(plan: &Plan, limits: &Limits) -> Vec<(Value, Texture)> {
    let (graph, storage, mut chosen) = (&plan.graph, &plan.storage, Vec::new());
    let mut touching: HashMap<Value, Vec<usize>> = HashMap::new();
    for (number, kernel) in plan.kernels.iter().enumerate() {
        kernel.reads.iter().chain(&kernel.stores).for_each(|&value| touching.entry(value).or_default().push(number));
    }
    let mut images = vec![0; plan.kernels.len()];
    for value in graph.values() {
        let activation = plan.role(value) == Role::Stored || matches!(graph.op(value), Op::Input(_));
        let Some(kernels) = touching.get(&value).filter(|_| activation && plan.home(value) == value) else { continue };
        let format = storage[value.index()].format;
        let (fewest, most) = graph.ty(value).elements().range();
        let texels = (most.saturating_mul(format.bits()) as u64).div_ceil(128);
        let side = u64::from(limits.image_extent);
        let agrees = |&number: &usize| {
            let kernel = &plan.kernels[number];
            let writes_whole = !kernel.stores.contains(&value) || writes_whole_texels(plan, kernel, value);
            images[number] < limits.storage_images && accepts_textures(plan, kernel) && writes_whole
        };
        if fewest > 0 && texels <= side.saturating_pow(3) && kernels.iter().all(agrees) {
            // A square slice keeps neighbouring rows near each other in a texture cache.
            let width = texels.isqrt().next_power_of_two().min(side);
            let height = texels.div_ceil(width).min(side);
            chosen.push((value, Texture { width: width as u32, height: height as u32 }));
            kernels.iter().for_each(|&number| images[number] += 1);
        }
    }
    chosen
}

fn accepts_textures(plan: &Plan, kernel: &Kernel) -> bool {
    let op = plan.graph.op(kernel.head);
    let is_conv = || plan.behind(kernel.head).iter().any(|&value| matches!(plan.graph.op(value), Op::Windows { .. }));
    !is_anchor(op) || takes_texture(op) || (*op == Op::MatMul && is_conv())
}

/// Two invocations cannot share a texel. A map's lanes are neighbours in its head's memory; an anchor's lanes are
/// neighbours along the head's innermost axis, which must then be the stored tensor's too.
fn writes_whole_texels(plan: &Plan, kernel: &Kernel, value: Value) -> bool {
    let (graph, storage) = (&plan.graph, &plan.storage);
    if !is_anchor(graph.op(kernel.head)) {
        return value == kernel.head;
    }
    let innermost = |value: Value| {
        let axis = *storage[value.index()].order.iter().rfind(|&&axis| !graph.shape(value)[axis].is(1))?;
        Some((axis, graph.shape(value)[axis].as_const()?))
    };
    let natural = storage[value.index()].order == plan.orders[value.index()] && !plan.copies.contains_key(&value);
    let per_texel = 128 / storage[value.index()].format.bits();
    let extents = innermost(kernel.head).zip(innermost(value));
    let last_axis = |axis: usize| *graph.op(kernel.head) != Op::MatMul || axis + 1 == graph.rank(kernel.head);
    natural
        && !kernel.paired
        && per_texel == 4
        && extents.is_some_and(|((axis, head), (_, stored))| last_axis(axis) && head == stored && head % 8 == 0)
}
