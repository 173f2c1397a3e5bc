//! Copies a graph out through ONNX Runtime's accessors.

use std::collections::BTreeSet;
use std::ffi::c_char;
use std::ptr::{null, null_mut};

use bytes::Bytes;
use latite_import::onnx::proto;
use ort_sys::{
    OrtGraph, OrtNode, OrtOpAttr, OrtOpAttrType, OrtTensorTypeAndShapeInfo, OrtTypeInfo, OrtValue, OrtValueInfo,
};

use super::api::{Api, onnx_element, string};
use crate::Result;
use crate::source::{Node, Source};

/// A string that an object owns.
macro_rules! text {
    ($api:expr, $function:ident($owner:expr)) => {
        // SAFETY: the owner is a live reference, and its string is copied at once.
        unsafe { string(get!($api, $function($owner), null::<c_char>())?) }
    };
}

/// The parts of an object, each of which may be absent, by the functions that count and list them.
macro_rules! parts {
    ($api:expr, $count:ident, $list:ident($owner:expr) -> $part:ty) => {
        // SAFETY: the owner is a live reference that owns the parts, and there is room for as many as it counts. An
        // `Option` of a reference is a pointer that may be null.
        unsafe {
            let mut parts: Vec<Option<&$part>> = vec![None; get!($api, $count($owner), 0usize)?];
            if !parts.is_empty() {
                call!($api, $list($owner, parts.as_mut_ptr().cast(), parts.len()))?;
            }
            parts
        }
    };
}

impl Api {
    /// In dependency order.
    pub fn nodes(self, graph: &OrtGraph) -> Result<Vec<&OrtNode>> {
        let nodes = parts!(self, Graph_GetNumNodes, Graph_GetNodes(graph) -> OrtNode);
        Ok(nodes.into_iter().flatten().collect())
    }

    /// The op of the node that holds a subgraph.
    pub fn parent_op(self, graph: &OrtGraph) -> Result<Option<String>> {
        // SAFETY: the parent, if there is one, outlives its subgraph.
        let parent = unsafe { get!(self, Graph_GetParentNode(graph), None::<&OrtNode>)? };
        parent.map(|parent| Ok(text!(self, Node_GetOperatorType(parent)))).transpose()
    }

    /// The names of a node's inputs and outputs.
    pub fn ends(self, node: &OrtNode) -> Result<[Vec<String>; 2]> {
        let inputs = parts!(self, Node_GetNumInputs, Node_GetInputs(node) -> OrtValueInfo);
        let outputs = parts!(self, Node_GetNumOutputs, Node_GetOutputs(node) -> OrtValueInfo);
        Ok([self.names(&inputs)?, self.names(&outputs)?])
    }

    fn names(self, values: &[Option<&OrtValueInfo>]) -> Result<Vec<String>> {
        let name = |value: &Option<&OrtValueInfo>| match *value {
            Some(value) => Ok(text!(self, GetValueInfoName(value))),
            None => Ok(String::new()),
        };
        values.iter().map(name).collect()
    }

    pub fn source(self, graph: &OrtGraph) -> Result<Source> {
        let mut source = Source { opsets: self.opsets(graph)?, ..Source::default() };
        for (position, node) in self.nodes(graph)?.into_iter().enumerate() {
            let inputs = parts!(self, Node_GetNumInputs, Node_GetInputs(node) -> OrtValueInfo);
            let outputs = parts!(self, Node_GetNumOutputs, Node_GetOutputs(node) -> OrtValueInfo);
            let captured = parts!(self, Node_GetNumImplicitInputs, Node_GetImplicitInputs(node) -> OrtValueInfo);
            let proto = proto::Node {
                name: format!("{position}:{}", text!(self, Node_GetName(node))),
                op: text!(self, Node_GetOperatorType(node)),
                domain: text!(self, Node_GetDomain(node)),
                inputs: self.noted(&mut source, &inputs)?,
                outputs: self.noted(&mut source, &outputs)?,
                attributes: self.attributes(node)?,
                ..Default::default()
            };
            let captured = self.noted(&mut source, &captured)?;
            source.nodes.push(Node { proto, captured });
        }
        let outputs = parts!(self, Graph_GetNumOutputs, Graph_GetOutputs(graph) -> OrtValueInfo);
        source.outputs = self.noted(&mut source, &outputs)?;
        Ok(source)
    }

    fn opsets(self, graph: &OrtGraph) -> Result<Vec<proto::Opset>> {
        // SAFETY: both lists have room for as many as the graph counts, and it owns the domains' names.
        unsafe {
            let count = get!(self, Graph_GetNumOperatorSets(graph), 0usize)?;
            let (mut domains, mut versions) = (vec![null(); count], vec![0; count]);
            call!(self, Graph_GetOperatorSets(graph, domains.as_mut_ptr(), versions.as_mut_ptr(), count))?;
            Ok(domains
                .into_iter()
                .zip(versions)
                .map(|(domain, version)| proto::Opset { domain: string(domain), version })
                .collect())
        }
    }

    /// The values' names. Their types and constants go into `source`.
    fn noted(self, source: &mut Source, values: &[Option<&OrtValueInfo>]) -> Result<Vec<String>> {
        let names = self.names(values)?;
        for (value, name) in values.iter().zip(&names) {
            let Some(value) = value.filter(|_| !source.types.contains_key(name)) else { continue };
            source.types.extend(self.tensor_type(value)?.map(|ty| (name.clone(), ty)));
            // SAFETY: the graph owns both the value and its contents.
            let contents = unsafe {
                match get!(self, ValueInfo_IsConstantInitializer(value), false)? {
                    true => get!(self, ValueInfo_GetInitializerValue(value), None::<&OrtValue>)?,
                    false => None,
                }
            };
            if let Some(contents) = contents {
                source.constants.insert(name.clone(), proto::Tensor { name: name.clone(), ..self.copy(contents)? });
            }
        }
        Ok(names)
    }

    fn copy(self, value: &OrtValue) -> Result<proto::Tensor> {
        let tensor = self.tensor(value)?;
        let raw = Bytes::copy_from_slice(tensor.bytes);
        Ok(proto::Tensor { element: tensor.element, dims: tensor.dims.into(), raw, ..Default::default() })
    }

    fn tensor_type(self, value: &OrtValueInfo) -> Result<Option<proto::TensorType>> {
        // SAFETY: the value owns its type and the names in it, and both lists have room for every axis.
        unsafe {
            let Ok(Some(ty)) = get!(self, GetValueInfoTypeInfo(value), None::<&OrtTypeInfo>) else { return Ok(None) };
            let tensor = get!(self, CastTypeInfoToTensorInfo(ty), None::<&OrtTensorTypeAndShapeInfo>)?;
            let Some(tensor) = tensor else { return Ok(None) };
            let rank = get!(self, GetDimensionsCount(tensor), 0usize)?;
            let (mut extents, mut names) = (vec![0; rank], vec![null(); rank]);
            call!(self, GetDimensions(tensor, extents.as_mut_ptr(), rank))?;
            call!(self, GetSymbolicDimensions(tensor, names.as_mut_ptr(), rank))?;
            let dimension = |(extent, name)| proto::Dimension { value: Some(extent), name: string(name) };
            let shape = proto::Shape { dims: extents.into_iter().zip(names).map(dimension).collect() };
            let element = onnx_element(get!(self, GetTensorElementType(tensor), 0i32)?);
            Ok(Some(proto::TensorType {
                element,
                shape: (self.0.TensorTypeAndShape_HasShape)(tensor).then_some(shape),
            }))
        }
    }

    fn attributes(self, node: &OrtNode) -> Result<Vec<proto::Attribute>> {
        // SAFETY: both lists have room for as many subgraphs as the node counts, and it owns them and their names.
        let subgraphs: Vec<(Option<&OrtGraph>, String)> = unsafe {
            let count = get!(self, Node_GetNumSubgraphs(node), 0usize)?;
            let (mut graphs, mut names) = (vec![None; count], vec![null(); count]);
            if count > 0 {
                call!(self, Node_GetSubgraphs(node, graphs.as_mut_ptr().cast(), count, names.as_mut_ptr()))?;
            }
            graphs.into_iter().zip(names).map(|(graph, name)| (graph, string(name))).collect()
        };
        let attributes = parts!(self, Node_GetNumAttributes, Node_GetAttributes(node) -> OrtOpAttr);
        let copied = |attribute: &OrtOpAttr| {
            let name = text!(self, OpAttr_GetName(attribute));
            let subgraph = subgraphs.iter().find(|(_, held)| *held == name).and_then(|(graph, _)| *graph);
            let graph = subgraph.map(|graph| self.subgraph(graph).map(Box::new)).transpose()?;
            Ok(proto::Attribute { name, graph, ..self.attribute(attribute)? })
        };
        attributes.into_iter().flatten().map(copied).collect()
    }

    fn subgraph(self, graph: &OrtGraph) -> Result<proto::Graph> {
        let source = self.source(graph)?;
        let inputs = parts!(self, Graph_GetNumInputs, Graph_GetInputs(graph) -> OrtValueInfo);
        let infos = |names: Vec<String>| names.into_iter().map(|name| proto::ValueInfo { name, ty: None }).collect();
        let names: BTreeSet<&String> = source.constants.keys().collect();
        Ok(proto::Graph {
            initializers: names.into_iter().map(|name| source.constants[name].clone()).collect(),
            inputs: infos(self.names(&inputs)?),
            outputs: infos(source.outputs),
            nodes: source.nodes.into_iter().map(|node| node.proto).collect(),
            ..Default::default()
        })
    }

    fn attribute(self, attribute: &OrtOpAttr) -> Result<proto::Attribute> {
        use OrtOpAttrType as Kind;
        let mut copy = proto::Attribute::default();
        // SAFETY: the attribute is live, and its kind is read as an integer, as a newer host may have more.
        let kind = unsafe { get!(self, OpAttr_GetType(attribute), 0i32) }.unwrap_or(0);
        match kind {
            _ if kind == Kind::ORT_OP_ATTR_INT as i32 => copy.int = self.read(attribute, Kind::ORT_OP_ATTR_INT)?.pop(),
            _ if kind == Kind::ORT_OP_ATTR_INTS as i32 => copy.ints = self.read(attribute, Kind::ORT_OP_ATTR_INTS)?,
            _ if kind == Kind::ORT_OP_ATTR_FLOAT as i32 => {
                copy.float = self.read(attribute, Kind::ORT_OP_ATTR_FLOAT)?.pop()
            }
            _ if kind == Kind::ORT_OP_ATTR_FLOATS as i32 => {
                copy.floats = self.read(attribute, Kind::ORT_OP_ATTR_FLOATS)?
            }
            _ if kind == Kind::ORT_OP_ATTR_STRING as i32 => {
                copy.text = self.read(attribute, Kind::ORT_OP_ATTR_STRING)?;
                copy.text.pop_if(|last| *last == 0);
            }
            _ if kind == Kind::ORT_OP_ATTR_STRINGS as i32 => {
                let joined: Vec<u8> = self.read(attribute, Kind::ORT_OP_ATTR_STRINGS)?;
                copy.texts =
                    joined.split_inclusive(|&byte| byte == 0).map(|text| text[..text.len() - 1].into()).collect();
            }
            // SAFETY: the value is ours, and is copied before it is released.
            _ if kind == Kind::ORT_OP_ATTR_TENSOR as i32 => unsafe {
                let value = get!(self, OpAttr_GetTensorAttributeAsOrtValue(attribute), null_mut::<OrtValue>())?;
                let tensor = value.as_ref().map(|value| self.copy(value).map(Box::new));
                (self.0.ReleaseValue)(value);
                copy.tensor = tensor.transpose()?;
            },
            _ => {}
        }
        Ok(copy)
    }

    /// `T` is the plain number or byte that attributes of this kind hold.
    fn read<T: Copy + Default>(self, attribute: &OrtOpAttr, kind: OrtOpAttrType) -> Result<Vec<T>> {
        let mut bytes = 0;
        // SAFETY: the first call has no room, so it fails and gives the length. The second has that much.
        unsafe {
            call!(self, ReadOpAttr(attribute, kind, null_mut(), 0, &mut bytes)).ok();
            let mut values = vec![T::default(); bytes.div_ceil(size_of::<T>())];
            if bytes > 0 {
                call!(self, ReadOpAttr(attribute, kind, values.as_mut_ptr().cast(), bytes, &mut bytes))?;
            }
            Ok(values)
        }
    }
}
