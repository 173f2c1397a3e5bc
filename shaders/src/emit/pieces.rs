//! Reads whose place depends on a test or on data: concatenation, padding and gathering.

use latite_ir::{Binary, Bounds, DType, Dim, Op, PadMode, Value};

use super::function::{Function, split_aligned};
use super::pull::Form;
use super::scalar::{glsl_type, literal};
use latite_plan::Role;
use latite_plan::coords::{Coords, broadcast, through_view, with_axis};

/// Lane numbers, grouped by their key in order of first appearance.
fn grouped<K: PartialEq>(keys: impl IntoIterator<Item = K>) -> Vec<(K, Vec<usize>)> {
    let mut groups: Vec<(K, Vec<usize>)> = Vec::new();
    for (lane, key) in keys.into_iter().enumerate() {
        match groups.iter_mut().find(|(held, _)| *held == key) {
            Some((_, lanes)) => lanes.push(lane),
            None => groups.push((key, vec![lane])),
        }
    }
    groups
}

/// Where indices point.
#[derive(Clone, PartialEq)]
pub struct Picked {
    /// In range even if the indices are not, unless the axis is empty.
    pub at: Coords,
    /// A bool that says whether all are in range, unless that is certain.
    pub valid: Option<String>,
}

impl Function<'_, '_> {
    /// `body` where `condition` holds, and else `otherwise`. If `eager`, the body is safe to run either way, and its
    /// loads need not wait for each other as they would in separate branches.
    fn choose(
        &mut self,
        condition: &str,
        eager: bool,
        ty: &str,
        otherwise: Vec<String>,
        body: impl FnOnce(&mut Self) -> Vec<String>,
    ) -> Vec<String> {
        if eager {
            let chosen = body(self);
            return chosen
                .iter()
                .zip(otherwise)
                .map(|(a, b)| self.bind(ty, format!("{condition} ? {a} : {b}")))
                .collect();
        }
        let results: Vec<String> = otherwise.iter().map(|initial| self.variable(ty, initial)).collect();
        self.block(format_args!("if ({condition})"), |f| {
            let chosen = body(f);
            results.iter().zip(chosen).for_each(|(result, name)| f.line(format_args!("{result} = {name};")));
        });
        results
    }

    pub fn pieces(&mut self, value: Value, lanes: &[Coords], form: Form) -> Vec<String> {
        let graph = &self.shader.plan.graph;
        let node = graph.node(value);
        let results = if form == Form::HalfWords { lanes.len() / 2 } else { lanes.len() };
        let ty = if form == Form::HalfWords { "uint" } else { glsl_type(node.ty.dtype) };
        let (axis, mut start, parts, mut names) = match &node.op {
            Op::Pad { axis, before, mode: PadMode::Constant, .. } => (
                *axis,
                before.clone(),
                &node.inputs[..1],
                self.read(node.inputs[1], &vec![Vec::new(); lanes.len()], form),
            ),
            Op::Pad { axis, before, mode, .. } => {
                return self.repeat_edge(node.inputs[0], *axis, before, *mode, lanes, form);
            }
            Op::Concat { axis } => {
                let zero = literal(if form == Form::HalfWords { DType::U32 } else { node.ty.dtype }, 0.into());
                (*axis, Dim::default(), &node.inputs[..], vec![zero; results])
            }
            _ => unreachable!("only pads and concatenations have pieces"),
        };
        let is_zero = |fill: Value| matches!(self.shader.plan.role(fill), Role::Literal(fill) if fill.to_f64() == 0.0);
        let pads_zeros = matches!(node.op, Op::Pad { .. }) && is_zero(node.inputs[1]);
        for &part in parts {
            let len = &graph.shape(part)[axis];
            let splits: Vec<(i64, Dim, i64)> =
                lanes.iter().map(|at| split_aligned(&(&at[axis] - &start), len)).collect();
            let groups = grouped(splits.iter().map(|(step, high, _)| (*step, high)));
            if form == Form::HalfWords && groups.len() > 1 {
                return self.packed(value, lanes);
            }
            for ((step, high), members) in groups {
                let count = len.floor_div(&step.into());
                if high.is_at_most(&(-1).into()) || count.is_at_most(high) || len.is(0) {
                    continue;
                }
                let at = |high: &Dim| -> Vec<Coords> {
                    members.iter().map(|&lane| with_axis(&lanes[lane], axis, high * step + splits[lane].2)).collect()
                };
                let places: Vec<usize> = if form == Form::HalfWords { (0..results).collect() } else { members.clone() };
                let found = if high.is_index_into(&count) {
                    self.read(part, &at(high), form)
                } else {
                    let (position, limit) = (self.index(high), self.index(&count));
                    let inside = self.bind("bool", format!("uint({position}) < uint({limit})"));
                    let eager = (form == Form::Scalars || pads_zeros) && parts.len() == 1 && len.range().0 > 0;
                    let position =
                        self.bind("int", if eager { format!("{inside} ? {position} : 0") } else { position });
                    let at = at(&self.local(&position, &count));
                    let otherwise = places.iter().map(|&place| names[place].clone()).collect();
                    if eager && form == Form::HalfWords {
                        self.line(format_args!("present = all(bvec2(present, {inside}));"));
                        self.read(part, &at, form)
                    } else {
                        self.choose(&inside, eager, ty, otherwise, |f| f.read(part, &at, form))
                    }
                };
                places.into_iter().zip(found).for_each(|(place, name)| names[place] = name);
            }
            start = start + len;
        }
        names
    }

    fn repeat_edge(
        &mut self,
        x: Value,
        axis: usize,
        before: &Dim,
        mode: PadMode,
        lanes: &[Coords],
        form: Form,
    ) -> Vec<String> {
        let extent = &self.shader.plan.graph.shape(x)[axis];
        let inside = |at: &Coords| {
            let (position, period) = (&at[axis] - before, extent * 2 - 2);
            let position = match mode {
                PadMode::Wrap => position.modulo(extent),
                PadMode::Reflect => position.modulo(&period).minimum(&(&period - position.modulo(&period))),
                _ => position.minimum(&(extent - 1)).maximum(&0.into()),
            };
            with_axis(at, axis, self.renamed(&position, extent))
        };
        let lanes: Vec<Coords> = lanes.iter().map(inside).collect();
        self.read(x, &lanes, form)
    }

    pub fn gather(&mut self, value: Value, lanes: &[Coords], form: Form) -> Vec<String> {
        let graph = &self.shader.plan.graph;
        let node = graph.node(value);
        let Op::Gather { axis, .. } = node.op else { unreachable!("the caller matched it") };
        let (data, indices) = (node.inputs[0], &node.inputs[1..]);
        let end = axis + node.ty.rank() + indices.len() - graph.rank(data);
        let picked = self.pick(value, &lanes.iter().map(|at| at[axis..end].to_vec()).collect::<Vec<_>>());
        let place = |lane: usize| [&lanes[lane][..axis], &picked[lane].at, &lanes[lane][end..]].concat();
        if picked.iter().all(|picked| picked.valid.is_none()) {
            return self.read(data, &(0..lanes.len()).map(place).collect::<Vec<_>>(), form);
        }
        if form == Form::HalfWords {
            return self.packed(value, lanes);
        }
        let never_empty = graph.shape(data)[axis..axis + indices.len()].iter().all(|extent| extent.range().0 > 0);
        let mut names = vec![literal(node.ty.dtype, 0.into()); lanes.len()];
        for (valid, members) in grouped(picked.iter().map(|picked| &picked.valid)) {
            let at: Vec<Coords> = members.iter().copied().map(place).collect();
            let found = match valid {
                None => self.values(data, &at),
                Some(valid) => {
                    let zeros = members.iter().map(|&lane| names[lane].clone()).collect();
                    self.choose(valid, never_empty, glsl_type(node.ty.dtype), zeros, |f| f.values(data, &at))
                }
            };
            members.into_iter().zip(found).for_each(|(lane, name)| names[lane] = name);
        }
        names
    }

    /// Reads and checks the indices of a gather or scatter, at coordinates in the shape that they broadcast to.
    pub fn pick(&mut self, value: Value, lanes: &[Coords]) -> Vec<Picked> {
        let graph = &self.shader.plan.graph;
        let node = graph.node(value);
        let (axis, bounds, indices) = match node.op {
            Op::Gather { axis, bounds } => (axis, bounds, &node.inputs[1..]),
            Op::Scatter { axis, bounds, .. } => (axis, bounds, &node.inputs[2..]),
            _ => unreachable!("only gathers and scatters have indices"),
        };
        let mut picked = vec![Picked { at: Vec::new(), valid: None }; lanes.len()];
        for (&index, extent) in indices.iter().zip(&graph.shape(node.inputs[0])[axis..]) {
            let known = |at: &Coords| self.known_index(index, &broadcast(at, graph.shape(index)), &mut 32);
            let known = lanes.iter().map(known).map(|at| at.filter(|at| at.is_index_into(extent)));
            if let Some(known) = known.collect::<Option<Vec<Dim>>>() {
                picked.iter_mut().zip(known).for_each(|(picked, at)| picked.at.push(at));
                continue;
            }
            let (limit, names) = (self.index(extent), self.broadcast_values(index, lanes));
            for (picked, name) in picked.iter_mut().zip(names) {
                let mut at =
                    self.bind("int", format!("index_from_{}({name})", latite_plan::widened(graph.dtype(index))));
                if bounds != Bounds::Strict {
                    at = self.bind("int", format!("{at} < 0 ? {at} + {limit} : {at}"));
                }
                let inside = self.bind("bool", format!("uint({at}) < uint({limit})"));
                let at = self.bind("int", format!("{inside} ? {at} : 0"));
                picked.at.push(self.local(&at, extent));
                let both = picked.valid.as_ref().map(|earlier| self.bind("bool", format!("{earlier} && {inside}")));
                picked.valid = both.or(Some(inside));
            }
        }
        let checks = grouped(picked.iter().filter_map(|picked| picked.valid.clone()));
        if bounds != Bounds::Ignore && !checks.is_empty() {
            let data = graph.ty(node.inputs[0]);
            let fault = self.fault(format!("node `{}`: an index is out of range for {data}", node.origin.name));
            let all: Vec<String> = checks.into_iter().map(|(valid, _)| valid).collect();
            self.line(format_args!("if (!({})) {fault}", all.join(" && ")));
        }
        picked
    }

    /// An index that follows from the coordinates alone, and so keeps loads wide and needs no check.
    fn known_index(&self, value: Value, at: &Coords, steps: &mut u32) -> Option<Dim> {
        *steps = steps.checked_sub(1)?;
        if let Some((_, chosen)) = self.chosen.as_ref().filter(|(index, _)| *index == value) {
            return Some(chosen.clone());
        }
        let plan = self.shader.plan;
        let node = plan.node(value);
        let mut operand = |number: usize| {
            let input = node.inputs[number];
            self.known_index(input, &through_view(node, plan.graph.ty(input), at, |flat, _| flat), steps)
        };
        match (plan.role(value), &node.op) {
            _ if node.ty.dtype != DType::I64 => None,
            (Role::Literal(scalar), _) => i32::try_from(scalar.to_i128()).ok().map(Dim::from),
            (_, Op::Iota(_)) => Some(at[0].clone()),
            (_, Op::Sizes(sizes)) => sizes.get(at[0].as_usize()?).cloned(),
            (Role::Inline, Op::Binary(Binary::Add)) => Some(operand(0)? + operand(1)?),
            (Role::Inline, Op::Binary(Binary::Sub)) => Some(operand(0)? - operand(1)?),
            (Role::Inline, Op::Binary(Binary::Mul)) => Some(operand(0)? * operand(1)?),
            (Role::Inline, op) if op.is_view() => operand(0),
            _ => None,
        }
    }
}
