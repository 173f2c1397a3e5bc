//! Internal to latite: the native half of its Java API, which `latite/Native.java` declares.
#![allow(unsafe_code)]

mod device;
mod failure;
mod handles;
mod program;
mod session;
mod tensor;
