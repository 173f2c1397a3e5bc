//! Clients of the released interfaces. A change that must edit one of them breaks its users.

#[rustfmt::skip]
mod rust;
