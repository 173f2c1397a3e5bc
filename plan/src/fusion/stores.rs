//! Chooses which elementwise nodes are stored. Everything else is computed again wherever it is read.

use std::collections::HashSet;

use latite_ir::{Binary, NormKind, Op, Unary, Value};

use super::{MayFuse, is_anchor, passes_on, scattered_state, takes_epilogue};
use crate::{MOST_UNTILED_ROWS, Plan, Role, Route, coded_operands};

/// The most tensors that one head reads, which leaves slots for its epilogue.
const MOST_READS: usize = 10;
/// Bounds the length of a shader, and the depth of the recursion that writes it.
const MOST_NODES: u32 = 300;
/// Work that is cheaper to repeat for each reader than to pass through memory.
const CHEAP: u32 = 6;
/// A tensor this small costs less to compute again than a dispatch does.
const TINY: i64 = 1024;
/// A product whose other extent is at most this reads each element of an operand only a few times.
const FEW_REREADS: i64 = 128;

/// What computing a node inline takes. Nodes reached along two paths count twice.
#[derive(Clone, Default)]
struct Summary {
    work: u32,
    nodes: u32,
    reads: Vec<Value>,
    /// It follows an anchor element by element, so that storing it costs no dispatch.
    follows_anchor: bool,
}

struct Chooser<'a> {
    plan: &'a mut Plan,
    summaries: Vec<Summary>,
    /// Nodes that lead to a product from the norm that it applies, or from the gather that picks its matrices.
    held_inline: HashSet<Value>,
    overwritten: HashSet<Value>,
    changed: bool,
}

pub fn choose(plan: &mut Plan, half: bool, may_fuse: MayFuse) {
    let overwritten = plan.copies.keys().filter_map(|&copy| plan.updated_state(copy)).collect();
    let summaries = vec![Summary::default(); plan.graph.nodes.len()];
    let routes = plan.graph.values().filter_map(|value| Route::of_product(&plan.graph, value));
    let held_inline = routes.flat_map(|route| route.nodes).collect();
    let mut chooser = Chooser { plan, summaries, held_inline, overwritten, changed: false };
    chooser.absorb_norms(may_fuse);
    if !half {
        chooser.store_codes();
    }
    chooser.store_unfused(may_fuse);
    chooser.settle();
    chooser.store_shared();
    chooser.settle();
}

fn work(op: &Op) -> u32 {
    match op {
        Op::Unary(Unary::Neg | Unary::Abs | Unary::BitNot | Unary::LogicalNot) => 1,
        Op::Unary(_) | Op::Binary(Binary::Pow | Binary::Atan2 | Binary::Rem | Binary::Mod | Binary::FloorDiv) => 8,
        Op::Binary(Binary::Div) | Op::Gather { .. } | Op::Rotary { .. } => 3,
        Op::Binary(_) | Op::Select => 1,
        _ => 0,
    }
}

impl Chooser<'_> {
    fn store(&mut self, value: Value) {
        if self.plan.role(value) == Role::Inline && !self.held_inline.contains(&value) {
            self.plan.roles[value.index()] = Role::Stored;
            self.summarise(value);
            self.changed = true;
        }
    }

    /// A product of codes reads those of its left operand, and not the floats that they stand for. In half precision,
    /// matrix cores and packed halves make better use of floats.
    fn store_codes(&mut self) {
        for product in self.plan.graph.values() {
            let graph = &self.plan.graph;
            let is_tiled = |_: &_| graph.shape(product)[graph.rank(product) - 2].range().1 > MOST_UNTILED_ROWS;
            let coded = coded_operands(graph, product).filter(is_tiled);
            if let Some([left, _]) = coded.filter(|_| graph.dtype(product).is_float()) {
                graph.node(left).inputs.clone().into_iter().for_each(|operand| self.store_source(operand));
            }
        }
    }

    fn store_unfused(&mut self, may_fuse: MayFuse) {
        for value in self.plan.graph.values().filter(|&value| !may_fuse(value)) {
            let node = self.plan.node(value);
            let windowed = |&input: &Value| self.path_to_source(input).iter().any(|&view| self.is_windows(view));
            // A product of windows would be many times the size of the convolution that it stands for.
            if !node.op.is_view() && !node.inputs.iter().any(windowed) {
                self.store(value);
            }
        }
    }

    fn is_windows(&self, value: Value) -> bool {
        matches!(self.plan.graph.op(value), Op::Windows { .. })
    }

    /// A matrix-vector product can sum its input's squares as it goes, and scale its result afterwards.
    fn absorb_norms(&mut self, may_fuse: MayFuse) {
        let graph = &self.plan.graph;
        let users = graph.users();
        let sole_use =
            |value: Value| users[value.index()].iter().filter(|&&u| self.plan.role(u) != Role::Dead).count() == 1;
        let mut absorbed = Vec::new();
        for product in graph.values().filter(|&value| *graph.op(value) == Op::MatMul) {
            let (row, weight) = (graph.node(product).inputs[0], graph.node(product).inputs[1]);
            let len = graph.ty(row).elements();
            if Some(&len) != graph.shape(row).last() || graph.rank(weight) != 2 || row == weight {
                continue;
            }
            let linear = |&value: &Value| match (graph.op(value), &graph.node(value).inputs[..]) {
                (Op::Reshape(_), &[x]) => Some(x),
                (Op::Binary(Binary::Mul), &[x, scale] | &[scale, x]) if self.plan.role(scale) == Role::Weight => {
                    Some(x)
                }
                _ => None,
            };
            let path: Vec<Value> = std::iter::successors(Some(row), linear).collect();
            let norm = path[path.len() - 1];
            let whole_row = matches!(graph.op(norm), Op::Norm { kind: NormKind::Rms, axes, .. }
                if axes.iter().map(|&axis| &graph.shape(norm)[axis]).product::<latite_ir::Dim>() == len);
            let alone = path.iter().all(|&value| sole_use(value) && may_fuse(value));
            if whole_row && graph.dtype(norm) == latite_ir::DType::F32 && alone {
                absorbed.extend(path);
            }
        }
        for value in absorbed {
            self.plan.roles[value.index()] = Role::Inline;
            self.held_inline.insert(value);
        }
    }

    /// A store changes what earlier readers cost, so the rules run until nothing changes.
    fn settle(&mut self) {
        loop {
            self.changed = false;
            for value in self.plan.graph.values() {
                if self.plan.is_computed(value) {
                    self.apply_rules(value);
                }
                self.summarise(value);
            }
            if !self.changed {
                return;
            }
        }
    }

    fn summarise(&mut self, value: Value) {
        self.summaries[value.index()] = match self.plan.role(value) {
            Role::Dead | Role::Literal(_) => Summary::default(),
            Role::Inline => self.body(value),
            Role::Weight | Role::External | Role::Stored => Summary {
                reads: vec![value],
                follows_anchor: takes_epilogue(self.plan.graph.op(value)),
                ..Summary::default()
            },
        };
    }

    fn body(&self, value: Value) -> Summary {
        let node = self.plan.node(value);
        let mut total = Summary { work: work(&node.op), nodes: 1, ..Summary::default() };
        let copies = if matches!(node.op, Op::Rotary { .. }) { 2 } else { 1 };
        for (position, &input) in node.inputs.iter().enumerate() {
            // Only an elementwise op reads a repeated operand at the same place.
            if !node.op.is_elementwise() || !node.inputs[..position].contains(&input) {
                let part = &self.summaries[input.index()];
                total.work += part.work;
                total.nodes += part.nodes * copies;
                total.reads.extend(&part.reads);
                total.follows_anchor |= part.follows_anchor && passes_on(&self.plan.graph, value, input);
            }
        }
        total.reads.sort();
        total.reads.dedup();
        total
    }

    /// `value`, and the inline views and paddings behind it, ending with the node that they show.
    fn path_to_source(&self, value: Value) -> Vec<Value> {
        let shown = |&value: &Value| {
            let node = self.plan.node(value);
            let shows = node.op.is_view() || matches!(node.op, Op::Pad { .. });
            (shows && self.plan.role(value) == Role::Inline).then(|| node.inputs[0])
        };
        std::iter::successors(Some(value), shown).collect()
    }

    fn store_source(&mut self, value: Value) {
        let path = self.path_to_source(value);
        self.store(path[path.len() - 1]);
        path.iter().rev().for_each(|&value| self.summarise(value));
    }

    fn apply_rules(&mut self, user: Value) {
        for (position, input) in self.plan.node(user).inputs.clone().into_iter().enumerate() {
            if self.plan.role(input) == Role::Inline && self.wants_stored(user, position, input) {
                self.store_source(input);
            }
        }
        loop {
            let body = self.body(user);
            let too_many = body.reads.len() > MOST_READS;
            let weight = |input: &&Value| {
                let summary = &self.summaries[input.index()];
                (if too_many { summary.reads.len() } else { 0 }, summary.nodes)
            };
            let inline = |input: &&Value| self.plan.role(**input) == Role::Inline && !self.held_inline.contains(input);
            let heaviest = self.plan.node(user).inputs.iter().filter(inline).max_by_key(weight);
            let Some(&heaviest) = heaviest.filter(|_| too_many || body.nodes > MOST_NODES) else { return };
            let source = *self.path_to_source(heaviest).last().unwrap_or(&heaviest);
            if self.plan.role(source) == Role::Inline { self.store_source(heaviest) } else { self.store(heaviest) }
        }
    }

    fn wants_stored(&self, user: Value, position: usize, input: Value) -> bool {
        let graph = &self.plan.graph;
        let (node, summary) = (graph.node(user), &self.summaries[input.index()]);
        if self.plan.updated_state(user).is_some() {
            return summary.reads.iter().any(|read| self.overwritten.contains(read));
        }
        if summary.follows_anchor && !passes_on(graph, user, input) {
            return true;
        }
        let only_weights =
            !summary.reads.is_empty() && summary.reads.iter().all(|&read| self.plan.role(read) == Role::Weight);
        let elements = |value: Value| graph.ty(value).elements().hint();
        let allowed_work = match (&node.op, position) {
            _ if only_weights && summary.work <= CHEAP => return false,
            (Op::MatMul, _) => {
                let rereads = node.ty.shape[node.ty.rank() - 1 - position].hint();
                if rereads <= FEW_REREADS { 1 } else { 0 }
            }
            // Storing these first would be the dispatch that reading the newest key apart saves.
            (Op::Attention { .. }, _) if self.is_of_newest_token(user, position, input) => return false,
            (Op::Attention { .. }, 0) => CHEAP,
            (Op::Attention { .. }, 1 | 2) if node.ty.shape[2].hint() > FEW_REREADS => 0,
            (Op::Attention { .. }, _) => CHEAP,
            (Op::Windows { .. } | Op::Recurrent(_) | Op::ArgSort { .. }, _) => 0,
            (op, _) if op.custom().is_some() => 0,
            (op, _) if !is_anchor(op) && elements(user) / 4 >= elements(input).max(TINY) => 2 * CHEAP,
            _ => return false,
        };
        summary.work > allowed_work
    }

    /// Whether `input` is the query of a decoding step, or the key or value that the step adds.
    fn is_of_newest_token(&self, attention: Value, position: usize, input: Value) -> bool {
        let newest = self.plan.scorings[&attention].newest;
        newest.is_some_and(|newest| position == 0 || [newest.place, newest.key, newest.value].contains(&input))
    }

    /// Stores what several kernels would each compute, unless that is cheap.
    fn store_shared(&mut self) {
        #[derive(Clone, Copy, PartialEq)]
        enum Readers {
            None,
            One(Value),
            Several,
        }
        let mut readers = vec![Readers::None; self.plan.graph.nodes.len()];
        for value in self.plan.graph.values().rev() {
            if readers[value.index()] == Readers::Several && !self.is_cheap_to_repeat(value) {
                self.store(value);
            }
            let reader = match self.plan.role(value) {
                Role::Inline => readers[value.index()],
                // Nothing waits for it, so it may as well compute its row again.
                Role::Stored if readers[value.index()] == Readers::None && self.stores_one_row(value) => continue,
                Role::Stored => Readers::One(value),
                _ => continue,
            };
            for input in &self.plan.node(value).inputs {
                let held = &mut readers[input.index()];
                *held = if *held == Readers::None || *held == reader { reader } else { Readers::Several };
            }
        }
    }

    fn stores_one_row(&self, value: Value) -> bool {
        let is_one = |&index: &Value| self.plan.graph.ty(index).elements().is(1);
        scattered_state(self.plan, value).is_some() && self.plan.node(value).inputs[2..].iter().all(is_one)
    }

    fn is_cheap_to_repeat(&self, value: Value) -> bool {
        let (graph, summary) = (&self.plan.graph, &self.summaries[value.index()]);
        let elements = graph.ty(value).elements().hint();
        let is_large =
            |&&read: &&Value| self.plan.role(read) != Role::Weight && graph.ty(read).elements().hint() > elements / 4;
        if graph.op(value).is_view() || matches!(graph.op(value), Op::Pad { .. }) {
            return true;
        }
        // A gather reads its indices and then its table: two trips to memory for each reader.
        let looks_up = matches!(graph.op(value), Op::Gather { .. }) && graph.dtype(value).is_float();
        let large_reads = summary.reads.iter().filter(is_large).count();
        !summary.follows_anchor && !looks_up && summary.work <= CHEAP && (large_reads <= 1 || elements <= TINY)
    }
}
