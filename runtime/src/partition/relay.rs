//! Records what follows a relay's kernel: the copies from its table to where the next stage's dispatches look.

use latite_schema::Relay;

use super::Context;
use super::placement::Placement;
use super::recording::Home;
use crate::vulkan::{Barrier, Location, Recorder, Transfer};

fn table(relay: &Relay, homes: &[Home]) -> Location {
    match homes[relay.tensor as usize] {
        Home::Buffer(range) => range.start,
        Home::Texture(_) => unreachable!("a verified relay's table is in the arena"),
    }
}

/// Must come before the first relay of a leg.
pub(super) fn reset(relay: &Relay, homes: &[Home]) -> Transfer {
    Transfer::Zero { to: table(relay, homes), bytes: Relay::ROW_BYTES }
}

pub(super) fn hand_on(commands: &mut Recorder, context: Context, placement: &Placement, homes: &[Home], stage: usize) {
    let (sizes, stage) = (&context.partition.sizes, &context.partition.stages[stage]);
    let Some(relay) = &stage.relay else { return };
    let row = |number: usize| table(relay, homes).plus(number as u64 * Relay::ROW_BYTES);
    commands.barrier(Barrier::BeforeRelay);
    for (number, readback) in stage.readbacks.iter().enumerate() {
        if let Some(size) = sizes.iter().position(|size| size.as_symbol() == Some(&readback.symbol)) {
            let (from, to) = (row(Relay::value_row(number)), placement.inbox.at(4 * size as u64));
            commands.transfer(Transfer::Copy { from, to, bytes: 4 });
        }
    }
    let (from, to) = (row(Relay::command_row(stage.readbacks.len(), 0)), placement.relayed_command(0));
    commands.transfer(Transfer::Copy { from, to, bytes: u64::from(relay.commands) * Relay::ROW_BYTES });
    commands.barrier(Barrier::AfterRelay);
}
