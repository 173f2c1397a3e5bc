//! One run of a partition: its stages in order, with the loops among them, and the sizes that are read between them.

use std::collections::HashMap;
use std::ops::ControlFlow::{self, Break, Continue};
use std::ops::Range;
use std::time::Instant;

use latite_schema::{Loop, Reach, Specialization};

use super::execute::Sample;
use super::symbols::{Symbols, integer};
use super::values::{Data, Places};
use super::{Session, Workspace};
use crate::partition::{Context, Leg, Mode, Runner, Timing};
use crate::vulkan::{Buffer, Purpose};
use crate::{Argument, Error, Result};

/// The passes of a loop are submitted together until they have this many kernels.
const KERNELS_IN_A_LEG: u64 = 512;

pub(super) struct Run<'a> {
    pub session: &'a mut Session,
    pub context: Context<'a>,
    pub specialization: &'a Specialization,
    pub segment: usize,
    pub arguments: &'a [Argument<'a>],
    pub mode: Mode,
    pub start: Instant,
    /// By kernel, summed over the passes.
    pub samples: HashMap<Option<usize>, Sample>,
}

impl Run<'_> {
    /// Gives the times that the mode asks for.
    pub fn whole(mut self) -> Result<Vec<Sample>> {
        let partition = self.context.partition;
        self.start_runner();
        let readbacks = partition.stages.iter().flat_map(|stage| &stage.readbacks);
        self.symbols().expect_later(readbacks.map(|readback| &readback.symbol));
        let _ = self.body(0..partition.stages.len().max(1))?;
        let (segment, values) = (self.segment, &mut self.workspace().values);
        for (port, &(value, _)) in (partition.imports.len()..).zip(&partition.exports) {
            values[value as usize] = Data::Export { segment, port };
        }
        let mut samples = Vec::from_iter(self.samples.into_values());
        samples.sort_unstable_by_key(|sample| sample.kernel);
        Ok(samples)
    }

    fn start_runner(&mut self) {
        let (context, state) = (self.context, &mut self.session.methods[self.session.method]);
        let keeps = |value| {
            let mut outputs = self.specialization.outputs.iter().zip(&state.kept);
            outputs.find_map(|(&output, kept)| kept.filter(|_| output == value))
        };
        let Workspace { values, runners } = &mut state.workspaces[state.sizes.specialization];
        let (earlier, rest) = runners.split_at_mut(self.segment);
        let places = Places { arguments: self.arguments, runners: earlier };
        let imports = context.partition.imports.iter().map(|&(value, _)| places.find(&values[value as usize]).0);
        rest[0].get_or_insert_with(|| Runner::new(context, keeps)).hold_imports(context, imports);
    }

    fn symbols(&mut self) -> &mut Symbols {
        &mut self.session.methods[self.session.method].sizes.symbols
    }

    fn workspace(&mut self) -> &mut Workspace {
        self.session.workspace()
    }

    /// One pass over these stages. It breaks off at a kernel that is being probed.
    fn body(&mut self, stages: Range<usize>) -> Result<ControlFlow<()>> {
        let mut stage = stages.start;
        while stage < stages.end {
            let inner = self.context.partition.stages.get(stage).filter(|_| stage > stages.start);
            let (flow, length) = match inner.and_then(|stage| stage.repeats.as_ref()) {
                Some(repeats) => (self.repeat(stage, repeats)?, repeats.stages as usize),
                None => {
                    let leg = self.longest_leg(stage);
                    (self.leg(leg)?, leg.last + 1 - stage)
                }
            };
            if flow.is_break() {
                return Ok(flow);
            }
            stage += length;
        }
        Ok(Continue(()))
    }

    fn repeat(&mut self, first: usize, Loop { stages, count, goes_on }: &Loop) -> Result<ControlFlow<()>> {
        let (mut left, most) = (self.symbols().require(count)?.max(0) as u64, self.passes_in_a_leg(first, *stages));
        while left > 0 && self.symbols().require(goes_on)? != 0 {
            if let Some(limit) = self.context.loaded.gpu.policy.timeout.filter(|&limit| self.start.elapsed() > limit) {
                return Err(Error::Timeout(limit));
            }
            // Powers of two, so that a few recordings serve every count.
            let passes = 1 << left.min(most).ilog2();
            let flow = match passes {
                1 => self.body(first..first + *stages as usize)?,
                _ => self.leg(Leg { stage: first, last: first, passes })?,
            };
            if flow.is_break() {
                return Ok(flow);
            }
            left -= passes;
        }
        Ok(Continue(()))
    }

    /// Whether the host looks at single kernels.
    fn is_watched(&self) -> bool {
        self.mode.timing == Timing::Each || self.mode.probe.is_some()
    }

    /// As many stages as relays can join at the present sizes. If they are several, the runner is ready for them.
    fn longest_leg(&mut self, stage: usize) -> Leg {
        let (partition, symbols) = (self.context.partition, &*self.symbols());
        let reach = partition.reach(stage, &|symbol| symbols.get(symbol.name()));
        let leg = Leg { stage, last: reach.last, passes: 1 };
        if reach.last > stage && !self.is_watched() {
            // What fails for the bounds, or on a side that may not be taken, need not fail for what a wait finds.
            if self.make_ready(leg, &reach).is_ok() {
                return leg;
            }
            let segment = self.segment;
            self.workspace().runners[segment].iter_mut().for_each(Runner::forget_bounds);
        }
        Leg { last: stage, ..leg }
    }

    /// Several, if the host has nothing to do between them.
    fn passes_in_a_leg(&mut self, first: usize, stages: u32) -> u64 {
        let Context { partition, loaded, .. } = self.context;
        if stages > 1 || !partition.stages[first].readbacks.is_empty() || self.is_watched() {
            return 1;
        }
        let (kernels, symbols) = (&partition.kernels[partition.kernels_of(first)], self.symbols());
        let flops = kernels.iter().map(|kernel| symbols.require(&kernel.flops).unwrap_or(0).max(0) as u64);
        let by_work = loaded.gpu.policy.submission_flops / flops.fold(1, u64::saturating_add);
        by_work.min(KERNELS_IN_A_LEG / kernels.len().max(1) as u64).max(1)
    }

    fn leg(&mut self, leg: Leg) -> Result<ControlFlow<()>> {
        let (context @ Context { partition, prepared, .. }, segment) = (self.context, self.segment);
        let is_inner = 0 < leg.stage && leg.stage + 1 < partition.stages.len();
        if is_inner && partition.kernels_of(leg.stage).is_empty() && partition.stages[leg.stage].readbacks.is_empty() {
            return Ok(Continue(()));
        }
        if leg.last == leg.stage {
            self.make_ready(leg, &Reach::only(leg.stage))?;
        }
        let Session { methods, method, fence, .. } = &mut *self.session;
        let state = &mut methods[*method];
        let Workspace { values, runners } = &mut state.workspaces[state.sizes.specialization];
        let (earlier, rest) = runners.split_at_mut(segment);
        let (places, runner) =
            (Places { arguments: self.arguments, runners: earlier }, rest[0].as_mut().expect(STARTED));
        runner.run(context, fence, |port| places.find(&values[partition.imports[port].0 as usize]))?;
        for (number, time) in runner.times(partition)? {
            let choice = number.and_then(|kernel| runner.choice(context, kernel));
            let (kernel, rank) = (number.zip(choice.map(|it| it.0)), choice.map_or(0, |it| it.1));
            let sample = self.samples.entry(number).or_insert(Sample { segment, kernel, rank, ..Sample::default() });
            (sample.time, sample.passes) = (sample.time + time, sample.passes + leg.passes);
        }
        if runner.has_stopped() {
            return Ok(Break(()));
        }
        // A relay runs nothing after a size that fails here, so the later ones are never looked at.
        for (stage, ports) in partition.stages.iter().zip(&prepared.readbacks).take(leg.last + 1).skip(leg.stage) {
            for (readback, port) in stage.readbacks.iter().zip(ports.clone()) {
                let tensor = &partition.tensors[readback.tensor as usize];
                let found = tensor.dtype.map_or(0, |dtype| integer(dtype, runner.bytes(port)));
                state.sizes.symbols.rebind(&readback.symbol, found, || format!("node `{}`", tensor.name))?;
            }
            state.sizes.symbols.check_guards(&stage.guards)?;
        }
        runner.measure_exports(context, &state.sizes.symbols).map(Continue)
    }

    fn make_ready(&mut self, leg: Leg, reach: &Reach) -> Result<()> {
        let (context, mode) = (self.context, self.mode);
        // Each turn makes the runner ready, or rules out a variant that the driver refused.
        loop {
            let state = &mut self.session.methods[self.session.method];
            let runner = state.workspaces[state.sizes.specialization].runners[self.segment].as_mut().expect(STARTED);
            if runner.is_ready(context, &state.sizes.symbols, mode, leg) {
                return Ok(());
            }
            runner.evaluate(context, &state.sizes.symbols, mode, leg, reach)?;
            let may_have_slack = runner.may_have_slack(context);
            match self.session.place_and_record(context, self.segment, false) {
                // Room to grow must never be the reason that a run fails.
                Err(Error::OutOfMemory(_) | Error::TooLarge(_)) if may_have_slack => {
                    self.session.place_and_record(context, self.segment, true)?
                }
                other => other?,
            }
        }
    }
}

const STARTED: &str = "a run starts by making its runner";

impl Session {
    fn workspace(&mut self) -> &mut Workspace {
        let state = &mut self.methods[self.method];
        &mut state.workspaces[state.sizes.specialization]
    }

    /// Partitions run one at a time, so all share one arena.
    fn place_and_record(&mut self, context: Context, segment: usize, tight: bool) -> Result<()> {
        let state = &mut self.methods[self.method];
        let runner = state.workspaces[state.sizes.specialization].runners[segment].as_mut().expect(STARTED);
        let bytes = runner.place(context, self.arena.as_ref(), tight)?;
        let arena = match self.arena.take().filter(|arena| arena.capacity() >= bytes) {
            Some(arena) => arena,
            None => {
                let workspaces = self.methods.iter_mut().flat_map(|method| &mut method.workspaces);
                workspaces.flat_map(|workspace| &mut workspace.runners).flatten().for_each(Runner::forget_arena);
                Buffer::new(&context.loaded.gpu, bytes, Purpose::Device)?
            }
        };
        let recorded = self.workspace().runners[segment].as_mut().expect(STARTED).record(context, &arena);
        self.arena = Some(arena);
        recorded
    }
}
