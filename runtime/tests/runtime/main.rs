//! The runtime on programs written by hand, so that no compiler is involved.

mod corruption;
mod devices;
mod driver;
mod failures;
mod kit;
mod running;
mod sizes;
mod steady;
