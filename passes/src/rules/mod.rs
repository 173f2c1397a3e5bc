//! The rewrite rules, by family. Each moves a node one way, toward a simpler or more specific form.

pub(crate) mod algebra;
pub(crate) mod attention;
pub(crate) mod constants;
pub(crate) mod conv;
pub(crate) mod dequantize;
pub(crate) mod heads;
pub(crate) mod indexing;
mod join;
pub(crate) mod linear;
pub(crate) mod logical;
pub(crate) mod masks;
pub(crate) mod norms;
pub(crate) mod positions;
pub(crate) mod rotary;
pub(crate) mod siblings;
pub(crate) mod views;
