//! The relays of a partition: their commands, and the sizes at which one serves better than a wait.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use latite_devices::Profile;
use latite_ir::{Atom, Dim, Symbol};
use latite_plan::{Plan, Resource};
use latite_schema::{Kernel, MAX_SIZES, MAX_SLOTS, Partition, Place, Relay};

use crate::emit::{self, Command, Shader, Tables};
use crate::kernels::Variant;

/// The most room for a tensor that may turn out to be smaller, or not to be needed. Larger ones would waste memory, and
/// the variant that serves at every size could lose more time on them than a wait takes.
const MOST_BYTES: i64 = 4 << 20;
/// The same for an output, all of whose room is copied to the host.
const MOST_OUTPUT_BYTES: i64 = 1 << 20;

/// A relay whose tensors have no places yet.
pub struct Draft {
    pub stage: usize,
    pub commands: IndexSet<Command>,
    /// What it and the relays straight before it hand on.
    relayed: BTreeSet<Symbol>,
}

impl Draft {
    /// `written` has each kernel's place in the plan, and its variants.
    pub fn all<'a>(plan: &Plan, written: impl Iterator<Item = (usize, &'a Variant)>) -> Vec<Self> {
        let mut drafts = Vec::<Self>::new();
        for (number, stage) in plan.stages.iter().enumerate().filter(|(_, stage)| stage.relays) {
            let before = drafts.last().filter(|draft| draft.stage + 1 == number);
            let mut relayed = before.map(|draft| draft.relayed.clone()).unwrap_or_default();
            relayed.extend(stage.readbacks.iter().map(|readback| readback.symbol.clone()));
            drafts.push(Self { stage: number, commands: IndexSet::new(), relayed });
        }
        for (kernel, variant) in written {
            let head = plan.kernels[kernel].head;
            if let Ok(before) = drafts.binary_search_by_key(&plan.stage(head), |draft| draft.stage + 1) {
                let command =
                    |it: &emit::Dispatch| Command { need: plan.need(head).clone(), groups: it.groups.clone() };
                drafts[before].commands.extend(variant.dispatches.iter().map(command));
            }
        }
        drafts.retain(|draft| {
            plan.stages[draft.stage].readbacks.len() < MAX_SLOTS
                && (1..=Relay::MAX_COMMANDS).contains(&draft.commands.len())
        });
        drafts
    }

    /// One that is large enough for each of them.
    pub fn table(plan: &Plan, drafts: &[Self]) -> Option<Resource> {
        let rows = |draft: &Self| Relay::command_row(plan.stages[draft.stage].readbacks.len(), draft.commands.len());
        drafts.iter().map(rows).max().map(|rows| Resource::Relay { rows })
    }

    /// `None` if the uniform buffer has no room for its sizes.
    pub fn dispatch(
        &self,
        plan: &Plan,
        profile: &Profile,
        tables: &mut Tables,
        table: Resource,
    ) -> Option<emit::Dispatch> {
        let sizes = tables.sizes.len();
        // It is no kernel of the plan's, and takes nothing from the one that it is written as.
        let shader = Shader::new(plan, &plan.kernels[0], profile, tables);
        let dispatch = shader.relay(&plan.stages[self.stage], table, self.commands.iter());
        let fits = tables.sizes.len() <= MAX_SIZES;
        tables.sizes.truncate(if fits { MAX_SIZES } else { sizes });
        fits.then_some(dispatch)
    }

    /// `None` if no run would use it. `tensor` is the table.
    pub fn finish(&self, plan: &Plan, partition: &Partition, tensor: u32) -> Option<Relay> {
        let stage = &plan.stages[self.stage];
        let mut when = IndexSet::new();
        for kernel in &partition.kernels[partition.kernels_of(self.stage + 1)] {
            self.kernel_conditions(partition, kernel, &mut when);
        }
        let exports = partition.exports.iter().filter(|_| self.stage + 2 == partition.stages.len());
        let exported = exports.map(|&(_, tensor)| &partition.tensors[tensor as usize].bytes);
        when.extend(exported.filter(|bytes| self.varies(bytes)).map(|bytes| Dim::from(MOST_OUTPUT_BYTES) - bytes));
        for Command { need, groups } in &self.commands {
            agrees_with_host(need, true, &mut when);
            // Each shader works out its own count in 32 bits too.
            agrees_with_host(groups, false, &mut when);
        }
        stage.guards.iter().for_each(|guard| agrees_with_host(&guard.must_be_zero, true, &mut when));
        when.retain(|condition| !condition.is_non_negative());
        let relay = Relay {
            least: stage.readbacks.iter().map(|readback| readback.least.into()).collect(),
            most: stage.readbacks.iter().map(|readback| readback.most.clone()).collect(),
            when: when.into_iter().collect(),
            tensor,
            commands: self.commands.len() as u32,
        };
        let fixed = |symbol: &Symbol| {
            let readback = stage.readbacks.iter().find(|readback| readback.symbol == *symbol)?;
            Some((readback.least, readback.most.as_const()?))
        };
        let fails =
            |it: &Dim| it.symbols().iter().all(|symbol| fixed(symbol).is_some()) && it.range_where(&fixed).0 < 0;
        (!relay.when.iter().any(fails)).then_some(relay)
    }

    fn varies(&self, size: &Dim) -> bool {
        !size.symbols().is_disjoint(&self.relayed)
    }

    /// That what a kernel writes is small, and that one variant serves whatever is relayed.
    fn kernel_conditions(&self, partition: &Partition, kernel: &Kernel, when: &mut IndexSet<Dim>) {
        let may_be_skipped = kernel.when.iter().any(|condition| self.varies(condition));
        for slot in kernel.operands().into_iter().filter(|slot| slot.written) {
            let tensor = &partition.tensors[slot.tensor as usize];
            if matches!(tensor.place, Place::Arena { .. }) && (may_be_skipped || self.varies(&tensor.bytes)) {
                when.extend([tensor.bytes.clone(), Dim::from(MOST_BYTES) - &tensor.bytes]);
            }
        }
        if kernel.variants.iter().flat_map(|variant| &variant.when).any(|condition| self.varies(condition)) {
            when.extend(kernel.variants.last().into_iter().flat_map(|plainest| plainest.when.clone()));
        }
        // Only the host can repeat a dispatch.
        let dispatches = kernel.variants.iter().flat_map(|variant| &variant.dispatches);
        if dispatches.filter_map(|dispatch| dispatch.repeats.as_ref()).any(|repeats| self.varies(repeats)) {
            when.insert((-1).into());
        }
    }
}

/// Adds the conditions under which a shader gives `size` the value that the host would: nothing is divided by zero, and
/// if it `may_be_wide`, no part of it passes 32 bits.
fn agrees_with_host(size: &Dim, may_be_wide: bool, when: &mut IndexSet<Dim>) {
    let parts = size.terms().iter().map(|term| Dim::from(term.clone())).chain([size.clone(), size.offset().into()]);
    for part in parts.filter(|_| may_be_wide) {
        when.extend([Dim::from(i32::MAX) - &part, part + i64::from(i32::MAX)]);
    }
    for atom in size.terms().iter().flat_map(|term| &term.atoms) {
        match atom {
            Atom::Symbol(_) => {}
            Atom::FloorDiv(a, b) | Atom::Mod(a, b) => {
                when.insert(b - 1);
                [a, b].into_iter().for_each(|operand| agrees_with_host(operand, may_be_wide, when));
            }
            Atom::Min(dims) | Atom::Max(dims) => dims.iter().for_each(|dim| agrees_with_host(dim, may_be_wide, when)),
        }
    }
}
