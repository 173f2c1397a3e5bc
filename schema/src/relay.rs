//! Sizes that the device hands from one stage to the next, so that the host need not wait between them.

use latite_ir::{Dim, Symbol};

use crate::Partition;

/// The last kernel of a stage that has a relay runs only if the host does not wait there. It fills a table, from which
/// the next stage gets its sizes and its workgroup counts.
///
/// The table has rows of four words. The first word of row 0 is zero when the host submits, and is set once a size has
/// broken its bounds or a guard; all counts are zero from then on. A row for each readback follows, which starts with
/// its value, and then a row for each command.
#[derive(Debug, Clone, PartialEq)]
pub struct Relay {
    /// For each readback, the bounds of its value in a run that goes on.
    pub least: Vec<Dim>,
    pub most: Vec<Dim>,
    /// The host waits, unless each is at least 0 whatever the values that it has not read.
    pub when: Vec<Dim>,
    /// The table, in the arena.
    pub tensor: u32,
    pub commands: u32,
}

impl Relay {
    pub const ROW_BYTES: u64 = 16;
    /// One thread writes them all, and more would take it as long as a wait.
    pub const MAX_COMMANDS: usize = 1024;

    pub fn value_row(readback: usize) -> usize {
        1 + readback
    }

    pub fn command_row(readbacks: usize, command: usize) -> usize {
        1 + readbacks + command
    }
}

/// How far the device gets from some stage with no word to the host.
#[derive(Debug, Clone, PartialEq)]
pub struct Reach {
    pub last: usize,
    /// The symbols that are relayed on the way, with their bounds.
    pub relayed: Vec<(Symbol, (i64, i64))>,
}

impl Reach {
    /// No further than that stage.
    pub fn only(stage: usize) -> Self {
        Self { last: stage, relayed: Vec::new() }
    }

    /// Bounds on a size, given the values of the symbols that are not relayed.
    pub fn range(&self, size: &Dim, value_of: &dyn Fn(&Symbol) -> Option<i64>) -> (i64, i64) {
        let relayed = |symbol: &Symbol| self.relayed.iter().find(|(it, _)| it.name() == symbol.name()).map(|it| it.1);
        match size.eval(&|symbol| relayed(symbol).map_or_else(|| value_of(symbol), |_| None)) {
            Some(value) => (value, value),
            None => size.range_where(&|symbol| relayed(symbol).or_else(|| value_of(symbol).map(|it| (it, it)))),
        }
    }
}

impl Partition {
    pub fn reach(&self, first: usize, value_of: &dyn Fn(&Symbol) -> Option<i64>) -> Reach {
        let mut reach = Reach::only(first);
        while let Some((stage, relay)) = self.stages.get(reach.last).and_then(|it| Some((it, it.relay.as_ref()?))) {
            let before = reach.relayed.len();
            for (readback, (least, most)) in stage.readbacks.iter().zip(relay.least.iter().zip(&relay.most)) {
                let bounds = (reach.range(least, value_of).0, reach.range(most, value_of).1);
                reach.relayed.push((readback.symbol.clone(), bounds));
            }
            let is_sure_to_fail = reach.relayed.iter().any(|(_, (least, most))| least > most);
            if is_sure_to_fail || relay.when.iter().any(|condition| reach.range(condition, value_of).0 < 0) {
                reach.relayed.truncate(before);
                break;
            }
            reach.last += 1;
        }
        reach
    }

    /// After how many stages the host waits for a size, counting a loop's body once.
    pub fn waits(&self, value_of: &dyn Fn(&Symbol) -> Option<i64>) -> usize {
        let (mut stage, mut waits) = (0, 0);
        while stage < self.stages.len() {
            let last = self.reach(stage, value_of).last;
            waits += usize::from(!self.stages[last].readbacks.is_empty());
            stage = last + 1;
        }
        waits
    }
}
