//! Internal to latite: devices as data.
//!
//! A [`Class`] is a file in `classes/`, and a built-in `Target` a file in `targets/`. A new one needs no Rust.

mod class;
#[cfg(feature = "targets")]
mod profile;
#[cfg(feature = "targets")]
mod target;

pub use class::{Character, Class, Fault, MatrixUnit, Offer};
#[cfg(feature = "targets")]
pub use {
    profile::Profile,
    target::{DeviceDescription, Target, TargetError},
};
