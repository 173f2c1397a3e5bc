//! Ops that the importer does not know, which stay in the graph so that a report can list them all.

use std::sync::Arc;

use latite_ir::{Builder, DType, Dim, Float, Foreign, Op, Type, Value};

use super::node::{Item, Node};
use super::{Context, element, proto};
use crate::{Error, Result};

/// A result has the type that a custom op's rule gives, or else the one that the model declares. What is not declared is
/// taken from the first operand.
pub(super) fn foreign(b: &mut Builder, node: &Node) -> Result<Vec<Item>> {
    if node.scope.context.namesakes.borrow().any_apart() {
        return Err(Error::unsupported("the types that the model declares need a size for each name"));
    }
    let operands: Vec<Value> = node.items().iter().flat_map(Item::tensors).copied().collect();
    let given: Vec<Type> = operands.iter().map(|&operand| b.ty(operand).clone()).collect();
    let attributes: Vec<_> = node.attributes().iter().filter_map(|&(name, value)| numbers(name, value)).collect();
    let name = b.origin().op.clone();
    let types = match node.scope.context.options.shape_rules.get(&name) {
        Some(rule) => rule(&given, &attributes).map_err(Error::malformed)?,
        None => node.proto.outputs.iter().map(|output| declared(node, &name, output, given.first())).collect(),
    };
    let result = |(result, ty)| {
        let foreign = Foreign { name: name.clone(), result, attributes: attributes.clone(), ty };
        Ok(b.add(Op::Foreign(Arc::new(foreign)), &operands)?.into())
    };
    types.into_iter().enumerate().map(result).collect()
}

fn declared(node: &Node, op: &str, output: &str, first: Option<&Type>) -> Type {
    let (context, declared) = (node.scope.context, node.scope.declared(output));
    let dtype = declared.and_then(|ty| element::dtype(ty.element.into()).ok());
    let extent = |dim: &proto::Dimension| match dim.value.filter(|&extent| extent >= 0) {
        Some(extent) => Some(Dim::from(extent)),
        None => context.sizes.get(&dim.name).cloned(),
    };
    let extents: Option<Vec<_>> = declared.and_then(|ty| Some(ty.shape.as_ref()?.dims.iter().map(extent).collect()));
    if dtype.is_none() || extents.as_ref().is_none_or(|extents| extents.contains(&None)) {
        context.assumed.borrow_mut().push(op.into());
    }
    let like = first.map_or(&[][..], |first| &first.shape);
    let assume = |(axis, extent): (usize, Option<Dim>)| extent.or(like.get(axis).cloned()).unwrap_or(1.into());
    Type {
        dtype: dtype.or(first.map(|first| first.dtype)).unwrap_or(DType::F32),
        shape: extents.map_or(like.to_vec(), |extents| extents.into_iter().enumerate().map(assume).collect()),
    }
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
