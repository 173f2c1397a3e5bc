//! The runtime on programs written by hand, so that no compiler is involved.

mod corruption;
mod devices;
mod driver;
mod failures;
mod format1;
mod format2;
mod kit;
mod phones;
mod relays;
mod running;
mod sizes;
mod steady;
mod subgroups;
mod tuning;
mod turns;
mod variants;
