//! Groups stored nodes into kernels, and orders each stage's kernels in levels.

use std::collections::{BTreeMap, HashMap, HashSet};

use latite_ir::{Dim, Op, Symbol, Value};
use latite_schema::MAX_SLOTS;

use super::{MayFuse, is_anchor, passes_on, scattered_state, takes_epilogue};
use crate::coords::{Coords, follow, pair_half};
use crate::{Kernel, Plan, Role};

/// The slots that a kernel leaves for status words and for its variants' scratch tensors.
const SPARE_SLOTS: usize = 2;
/// Bounds the length of a shader.
const LONGEST_EPILOGUE: usize = 96;
/// Each reshape can double the size of the coordinates' expressions.
const MOST_RESHAPES: usize = 8;

/// A kernel that may still grow.
struct Growing {
    kernel: Kernel,
    /// The stored nodes that it computes.
    members: Vec<Value>,
    has_readers: bool,
}

#[derive(Default)]
struct Grouper {
    kernels: Vec<Growing>,
    kernel_of: HashMap<Value, usize>,
}

pub fn kernels(plan: &Plan, may_fuse: MayFuse) -> Vec<Kernel> {
    let mut grouper = Grouper::default();
    let mut updates = Vec::new();
    let mut results: HashSet<Value> = plan.roots().collect();
    for value in plan.graph.values() {
        if plan.role(value) == Role::External {
            results.extend(&plan.node(value).inputs);
            grouper.mark_read(plan.assignments(value));
        }
        if plan.role(value) != Role::Stored {
            continue;
        }
        let behind = plan.behind(value);
        if let Some(state) = plan.updated_state(value) {
            updates.push((grouper.kernels.len(), state));
        } else if may_fuse(value) && !is_anchor(plan.graph.op(value)) && grouper.attach(plan, value, &behind).is_some()
        {
            continue;
        }
        grouper.start(plan, value, &behind);
    }
    let scatters = grouper.kernels.iter().enumerate().filter(|(_, growing)| !growing.has_readers);
    let scatters = scatters.filter_map(|(number, it)| Some((number, scattered_state(plan, it.kernel.head)?)));
    // Scatters are delayed first, since they may read a state that is updated.
    grouper.delay(plan, scatters.collect());
    grouper.delay(plan, updates);
    results.extend(grouper.kernels.iter().flat_map(|growing| &growing.kernel.reads));
    let needed = |value: &Value| results.contains(value);
    let finish =
        |Growing { kernel, members, .. }| Kernel { stores: members.into_iter().filter(needed).collect(), ..kernel };
    let mut kernels: Vec<Kernel> = grouper.kernels.into_iter().map(finish).collect();
    // A scatter into a state is short, and best starts once the rest of its level is under way.
    kernels.sort_by_key(|kernel| (plan.stage(kernel.head), kernel.level, scattered_state(plan, kernel.head).is_some()));
    kernels
}

impl Grouper {
    /// Moves each of these kernels past the others of its stage that read the state that it writes.
    fn delay(&mut self, plan: &Plan, writers: Vec<(usize, Value)>) {
        // A stage and a level.
        let mut last_read: HashMap<Value, (usize, usize)> = HashMap::new();
        for Growing { kernel, .. } in &self.kernels {
            let time = (plan.stage(kernel.head), kernel.level);
            for &read in kernel.reads.iter().filter(|&&read| scattered_state(plan, kernel.head) != Some(read)) {
                last_read.entry(read).and_modify(|last| *last = time.max(*last)).or_insert(time);
            }
        }
        for (writer, state) in writers {
            let Kernel { head, level, .. } = &mut self.kernels[writer].kernel;
            let read = last_read.get(&state).filter(|(stage, _)| *stage == plan.stage(*head));
            *level = read.map_or(0, |(_, read)| read + 1).max(*level);
        }
    }

    /// The first level of `stage` at which all of `reads` are ready.
    fn level_after(&self, plan: &Plan, stage: usize, reads: &[Value]) -> usize {
        let written = reads.iter().flat_map(|read| plan.assignments(*read).iter().chain([read]));
        let writers =
            written.filter(|&&value| plan.stage(value) == stage).filter_map(|value| self.kernel_of.get(value));
        writers.map(|&writer| self.kernels[writer].kernel.level + 1).max().unwrap_or(0)
    }

    fn mark_read(&mut self, reads: &[Value]) {
        for writer in reads.iter().filter_map(|read| self.kernel_of.get(read)) {
            self.kernels[*writer].has_readers = true;
        }
    }

    fn start(&mut self, plan: &Plan, head: Value, behind: &[Value]) {
        let reads: Vec<Value> = behind.iter().copied().filter(|&value| plan.in_memory(value)).collect();
        self.mark_read(&reads);
        let level = self.level_after(plan, plan.stage(head), &reads);
        let kernel =
            Kernel { head, epilogue: Vec::new(), stores: Vec::new(), reads, level, paired: false, half: false };
        self.kernel_of.insert(head, self.kernels.len());
        self.kernels.push(Growing { kernel, members: vec![head], has_readers: false });
    }

    /// Adds `root` to the epilogue of the last kernel that it waits for, if it can go there.
    fn attach(&mut self, plan: &Plan, root: Value, behind: &[Value]) -> Option<()> {
        let in_stage = behind.iter().filter(|&&value| plan.stage(value) == plan.stage(root));
        let writers = in_stage.filter_map(|value| self.kernel_of.get(value).copied());
        let mut writers: Vec<usize> = writers.collect();
        let latest = writers.iter().map(|&writer| self.kernels[writer].kernel.level).max()?;
        writers.retain(|&writer| self.kernels[writer].kernel.level == latest);
        writers.dedup();
        let (producer, kernel) = writers
            .into_iter()
            .rev()
            .find_map(|producer| Some((producer, self.extended(plan, producer, root, behind)?)))?;
        self.mark_read(&kernel.reads);
        self.kernels[producer].kernel = kernel;
        self.kernels[producer].members.push(root);
        self.kernel_of.insert(root, producer);
        Some(())
    }

    fn extended(&self, plan: &Plan, producer: usize, root: Value, behind: &[Value]) -> Option<Kernel> {
        let Growing { kernel, members, has_readers } = &self.kernels[producer];
        let head = plan.graph.op(kernel.head);
        let updates = plan.updated_state(kernel.head).is_some();
        if updates || plan.need(kernel.head) != plan.need(root) || (is_anchor(head) && !takes_epilogue(head)) {
            return None;
        }
        let mut kernel = kernel.clone();
        for &value in behind.iter().chain([&root]) {
            let tied = |input: &Value| *input == kernel.head || kernel.epilogue.contains(input);
            if plan.role(value) == Role::Inline || value == root {
                if plan.node(value).inputs.iter().any(tied) && !tied(&value) {
                    kernel.epilogue.push(value);
                }
            } else if plan.in_memory(value) && !members.contains(&value) && !kernel.reads.contains(&value) {
                kernel.reads.push(value);
            }
        }
        kernel.epilogue.sort();
        kernel.paired = kernel.epilogue.iter().any(|&value| matches!(plan.graph.op(value), Op::Slice { .. }));
        let level = self.level_after(plan, plan.stage(root), &kernel.reads);
        let reshapes = kernel.epilogue.iter().filter(|&&value| matches!(plan.graph.op(value), Op::Reshape(_))).count();
        let fits = kernel.reads.len() + members.len() + 1 + SPARE_SLOTS <= MAX_SLOTS
            && kernel.epilogue.len() <= LONGEST_EPILOGUE
            && reshapes <= MOST_RESHAPES
            && (level <= kernel.level || !has_readers)
            && (!kernel.paired || *head == Op::MatMul);
        kernel.level = kernel.level.max(level);
        (fits && lines_up(plan, &kernel)).then_some(kernel)
    }
}

/// Whether, wherever two paths from the head meet, they bring the same element.
fn lines_up(plan: &Plan, kernel: &Kernel) -> bool {
    let graph = &plan.graph;
    let variable = |axis: usize, extent: &Dim| Dim::from(Symbol::index(format!("\0{axis}"), extent));
    let shape = graph.shape(kernel.head);
    let any_element: Coords = shape.iter().enumerate().map(|(axis, extent)| variable(axis, extent)).collect();
    let lanes = match shape.split_last() {
        Some((last, outer)) if kernel.paired && last.common_factor() % 2 == 0 => {
            let pair = variable(outer.len(), &last.floor_div(&2.into())) * 2;
            [0, 1].map(|lane| crate::coords::with_axis(&any_element, outer.len(), &pair + lane)).to_vec()
        }
        _ => vec![any_element],
    };
    let mut known: BTreeMap<Value, Vec<Coords>> = BTreeMap::from([(kernel.head, lanes)]);
    for &value in &kernel.epilogue {
        let node = graph.node(value);
        let arrive = |(operand, lanes): (Value, &Vec<Coords>)| {
            let ty = graph.ty(operand);
            let lanes = match pair_half(node, ty) {
                Some(half) => {
                    let [first, second] = &lanes[..] else { return None };
                    let (last, outer) = first.split_last()?;
                    let neighbours = last.common_factor() % 2 == 0 && *second == [outer, &[last + 1]].concat();
                    &lanes[neighbours.then_some(half..=half)?]
                }
                None => lanes,
            };
            passes_on(graph, value, operand).then(|| lanes.iter().map(|at| follow(node, ty, at)).collect::<Vec<_>>())
        };
        let tied = node.inputs.iter().filter_map(|input| Some((*input, known.get(input)?)));
        match tied.map(arrive).collect::<Option<Vec<_>>>() {
            Some(mut paths) if paths.iter().all(|path| *path == paths[0]) => known.insert(value, paths.remove(0)),
            _ => return false,
        };
    }
    true
}
