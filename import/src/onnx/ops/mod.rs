//! The ops, a table for each family.

mod activation;
mod attention;
mod control;
mod conv;
mod create;
mod image;
mod index;
mod linear;
mod logic;
mod loss;
mod math;
mod microsoft;
mod norm;
mod packing;
mod quantize;
mod random;
mod recurrent;
mod reduce;
mod reshape;
mod sequence;
mod shape;
mod signal;
mod slice;

use std::collections::HashMap;
use std::sync::LazyLock;

use latite_ir::{Builder, Value};

use super::node::{Item, Node};
use super::scope::is_default_domain;
use crate::Result;

/// How an op becomes primitives, by what it takes and gives.
#[derive(Clone, Copy)]
pub(super) enum Import {
    Unary(latite_ir::Unary),
    Binary(latite_ir::Binary),
    /// A function of the only input, with no attributes.
    Map(fn(&mut Builder, Value) -> latite_ir::Result<Value>),
    One(fn(&mut Builder, &Node) -> Result<Value>),
    /// Outputs beyond those that it gives are refused if a node uses them.
    Many(fn(&mut Builder, &Node) -> Result<Vec<Value>>),
    Items(fn(&mut Builder, &Node) -> Result<Vec<Item>>),
}

type Table = &'static [(&'static str, Import)];

const MICROSOFT: &str = "com.microsoft";

const TABLES: &[(&str, Table)] = &[
    ("", activation::OPS),
    ("", attention::OPS),
    ("", control::OPS),
    ("", conv::OPS),
    ("", create::OPS),
    ("", image::OPS),
    ("", index::OPS),
    ("", linear::OPS),
    ("", logic::OPS),
    ("", loss::OPS),
    ("", math::OPS),
    ("", norm::OPS),
    ("", packing::OPS),
    ("", quantize::OPS),
    ("", random::OPS),
    ("", recurrent::OPS),
    ("", reduce::OPS),
    ("", reshape::OPS),
    ("", sequence::OPS),
    ("", shape::OPS),
    ("", signal::OPS),
    ("", slice::OPS),
    ("ai.onnx.preview", attention::PREVIEW_OPS),
    (MICROSOFT, microsoft::attention::OPS),
    (MICROSOFT, microsoft::experts::OPS),
    (MICROSOFT, microsoft::fused::OPS),
    (MICROSOFT, microsoft::group_query::OPS),
    (MICROSOFT, microsoft::packed::OPS),
    (MICROSOFT, microsoft::quantized::OPS),
];

fn rows() -> impl Iterator<Item = ((&'static str, &'static str), Import)> {
    TABLES.iter().flat_map(|&(domain, table)| table.iter().map(move |&(name, import)| ((domain, name), import)))
}

pub(super) fn find(domain: &str, name: &str) -> Option<Import> {
    static BY_NAME: LazyLock<HashMap<(&str, &str), Import>> = LazyLock::new(|| rows().collect());
    BY_NAME.get(&(if is_default_domain(domain) { "" } else { domain }, name)).copied()
}

/// The names of the ops that the importer knows, in order. One outside the default domain is `DOMAIN.NAME`.
pub fn onnx_ops() -> Vec<String> {
    let mut keys: Vec<_> = rows().map(|(key, _)| key).collect();
    keys.sort_unstable();
    keys.into_iter()
        .map(|(domain, name)| if domain.is_empty() { name.into() } else { format!("{domain}.{name}") })
        .collect()
}

impl Import {
    pub fn apply(self, b: &mut Builder, n: &Node) -> Result<Vec<Item>> {
        let value = match self {
            Self::Unary(op) => b.unary(op, n.input(0)?)?,
            Self::Binary(op) => b.binary(op, n.input(0)?, n.input(1)?)?,
            Self::Map(compose) => compose(b, n.input(0)?)?,
            Self::One(import) => import(b, n)?,
            Self::Many(import) => return Ok(import(b, n)?.into_iter().map(Item::from).collect()),
            Self::Items(import) => return import(b, n),
        };
        Ok(vec![value.into()])
    }
}

/// `x + bias`, if there is a bias.
fn biased(b: &mut Builder, x: Value, bias: Option<Value>) -> Result<Value> {
    Ok(bias.map_or(Ok(x), |bias| b.plus(x, bias))?)
}

/// `x * factor`, with no node for a factor of 1.
fn scaled(b: &mut Builder, x: Value, factor: f64) -> Result<Value> {
    if factor == 1.0 {
        return Ok(x);
    }
    if !b.dtype(x).is_float() && factor.fract() != 0.0 {
        return Err(crate::Error::unsupported(format!("integers cannot be scaled by {factor}")));
    }
    Ok(crate::compose::formula(b, [x], |[x]| x * factor)?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_op_is_listed_twice() {
        let names = super::onnx_ops();
        assert_eq!(names.windows(2).find(|pair| pair[0] == pair[1]), None);
    }
}
