//! Elementwise work and views.

use latite_ir::{Dim, Op};
use latite_plan::Role;

use super::{Context, Joined, Variant, floor_power, locate, one_item_each};
use crate::emit::{Axis, Form, Launch, Reader, glsl_type};

/// A copy with fewer elements than this is done in one trip to memory, however it reads.
const FEWEST_TRANSPOSED: i64 = 1 << 16;

pub fn variants(context: &mut Context) -> Vec<Variant> {
    vec![transposing(context).unwrap_or_else(|| direct(context))]
}

/// For a large copy whose operand has another innermost axis.
fn transposing(context: &mut Context) -> Option<Variant> {
    let (plan, head) = (context.plan, context.kernel.head);
    let (ty, written) = (plan.graph.ty(head), &plan.storage(head).order);
    let operand = plan.copies.get(&head).map(|_| context.operand(0)).filter(|_| !context.stores_texture())?;
    // What is gathered is not read in order, whichever way threads lie.
    if plan
        .behind(head)
        .iter()
        .any(|&value| plan.role(value) == Role::Inline && matches!(plan.graph.op(value), Op::Gather { .. }))
    {
        return None;
    }
    let innermost = context.contiguous_axis(operand)?;
    let lines = Joined::new(&ty.shape, written.iter().copied().skip_while(|&axis| axis != innermost).skip(1));
    let read = plan.orders[operand.index()].iter().copied().filter(|&axis| !ty.shape[axis].is(1));
    let read: Vec<usize> = read.collect();
    let width = Joined::new(&ty.shape, read.rsplit(|axis| lines.axes.contains(axis)).next()?.iter().copied());
    let others = written.iter().copied().filter(|axis| !lines.axes.contains(axis) && !width.axes.contains(axis));
    let (outer, narrowest) = (Joined::new(&ty.shape, others), lines.len().hint().min(width.len().hint()));
    if narrowest < 16 || ty.elements().hint() < FEWEST_TRANSPOSED {
        return None;
    }
    let bytes = |side: i64| side * (side + 1) * ty.dtype.size().max(4) as i64;
    let fills = narrowest >= 64 && ty.elements().hint() >= 16 * context.busy_threads();
    let side = if fills && bytes(64) <= context.shared_bytes() { 64 } else { 32 };
    let (lanes, threads) = (side / 8, context.threads(256));
    let axes = |parts: [&Joined; 2]| {
        [&[Axis::exact(&outer.len())], &parts.map(|it| Axis::tiled(&it.len(), side))[..]].concat()
    };
    let mut shader = context.shader();
    shader.define("T", glsl_type(ty.dtype));
    shader.define_ints(&[("SIDE", side), ("LANES", lanes)]);
    shader.define_sizes(&[("LINES", &lines.len()), ("WIDTH", &width.len())]);
    let source = &|at: &[Dim]| locate(ty.rank(), &[&outer, &lines, &width], at);
    shader.reader(Reader {
        name: "load_x",
        value: head,
        axes: axes([&lines, &width]),
        lanes,
        form: Form::Scalars,
        locate: source,
    });
    shader.finisher(&axes([&width, &lines]), lanes, &|at| locate(ty.rank(), &[&outer, &width, &lines], at));
    let groups = outer.len() * lines.len().ceil_div(&side.into()) * width.len().ceil_div(&side.into());
    let templates = &[include_str!("transpose.glsl")];
    let dispatch = shader.finish(Launch { templates, threads, groups, shared_bytes: bytes(side), features: &[] });
    Some(Variant::new(format!("transpose {side}x{side}"), [dispatch]))
}

fn direct(context: &mut Context) -> Variant {
    let (plan, head) = (context.plan, context.kernel.head);
    let (ty, storage) = (plan.graph.ty(head), plan.storage(head));
    let (all, bits) = (Joined::new(&ty.shape, storage.order.iter().copied()), storage.format.bits());
    // A small tensor is quickest with a thread for each word of it, and a large one with 16 bytes a thread.
    let widest = 128 / bits;
    let lanes = match context.stores_texture() {
        true => widest,
        false => floor_power(all.len().hint() / (context.busy_threads() / 8)).clamp((32 / bits).max(1), widest),
    };
    let (threads, axes) = (context.threads(256), [Axis::exact(&all.len())]);
    let place = |at: &[Dim]| locate(ty.rank(), &[&all], at);
    let mut shader = context.shader();
    shader.define("T", glsl_type(ty.dtype));
    shader.define("LANES", lanes);
    shader.reader(Reader {
        name: "load_x",
        value: head,
        axes: axes.to_vec(),
        lanes,
        form: Form::Scalars,
        locate: &place,
    });
    shader.finisher(&axes, lanes, &place);
    let items = all.len().ceil_div(&lanes.into());
    Variant::new(format!("map x{lanes}"), [one_item_each(shader, &[include_str!("map.glsl")], threads, &items)])
}
