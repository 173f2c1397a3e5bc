//! Ops that the importer does not know, which stay in the graph so that a report can list them all.

use std::sync::Arc;

use latite_ir::{Builder, DType, Dim, Float, Foreign, Op, Type, Value};

use super::node::{Item, Node};
use super::{Context, element, proto};
use crate::{Error, Result};

/// A result has the type that the model declares for it. What is not declared is taken from the first operand.
pub(super) fn foreign(b: &mut Builder, node: &Node) -> Result<Vec<Item>> {
    let operands: Vec<Value> = node.items().iter().flat_map(Item::tensors).copied().collect();
    let first = operands.first().map_or(Type { dtype: DType::F32, shape: Vec::new() }, |&first| b.ty(first).clone());
    let attributes: Vec<_> = node.attributes().iter().filter_map(|&(name, value)| numbers(name, value)).collect();
    let name = b.origin().op.clone();
    let result = |(result, output): (usize, &String)| {
        let declared = node.scope.declared(output);
        let dtype = declared.and_then(|ty| element::dtype(ty.element.into()).ok());
        let dims = declared.and_then(|ty| ty.shape.as_ref()).map(|shape| &shape.dims);
        let extent = |dim: &proto::Dimension| match dim.value.filter(|&extent| extent >= 0) {
            Some(extent) => Some(Dim::from(extent)),
            None => node.scope.context.sizes.get(&dim.name).cloned(),
        };
        let extents: Option<Vec<Option<Dim>>> = dims.map(|dims| dims.iter().map(extent).collect());
        if dtype.is_none() || extents.as_ref().is_none_or(|extents| extents.contains(&None)) {
            node.scope.context.assumed.borrow_mut().push(name.clone());
        }
        let assume =
            |(axis, extent): (usize, Option<Dim>)| extent.or(first.shape.get(axis).cloned()).unwrap_or(1.into());
        let shape =
            extents.map_or(first.shape.clone(), |extents| extents.into_iter().enumerate().map(assume).collect());
        let ty = Type { dtype: dtype.unwrap_or(first.dtype), shape };
        let foreign = Foreign { name: name.clone(), result, attributes: attributes.clone(), ty };
        Ok(b.add(Op::Foreign(Arc::new(foreign)), &operands)?.into())
    };
    node.proto.outputs.iter().enumerate().map(result).collect()
}

fn numbers(name: &str, attribute: &proto::Attribute) -> Option<(String, Vec<Float>)> {
    let floats = attribute.float.iter().chain(&attribute.floats).map(|&float| f64::from(float));
    let ints = attribute.int.iter().chain(&attribute.ints).map(|&int| int as f64);
    let numbers: Vec<Float> = floats.chain(ints).map(Float).collect();
    (!numbers.is_empty()).then(|| (name.into(), numbers))
}

/// An error that follows an assumed type is most likely its fault, and the unknown ops are what the user must hear of.
pub(super) fn blame(context: &Context, error: Error) -> Error {
    let mut names = context.assumed.take();
    names.sort();
    names.dedup();
    match error.cause() {
        Error::OverLimit { .. } => error,
        _ if names.is_empty() => error,
        _ => Error::unsupported(format!(
            "unsupported ops, whose results' types the model does not declare: {}. With assumed types, {error}",
            names.join(", ")
        )),
    }
}
