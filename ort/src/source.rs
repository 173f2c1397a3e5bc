//! A copy of one of ONNX Runtime's graphs, from which any set of nodes can be taken as a model.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use latite_import::onnx::proto;

pub struct Node {
    /// Its name starts with its position and a colon, so that whatever latite says of it leads back to it.
    pub proto: proto::Node,
    /// What its subgraphs read from outside.
    pub captured: Vec<String>,
}

#[derive(Default)]
pub struct Source {
    pub opsets: Vec<proto::Opset>,
    /// In dependency order.
    pub nodes: Vec<Node>,
    pub outputs: Vec<String>,
    pub constants: HashMap<String, proto::Tensor>,
    /// What ONNX Runtime has inferred, for tensors only.
    pub types: HashMap<String, proto::TensorType>,
    pub readers: OnceCell<HashMap<String, Vec<usize>>>,
}

impl Node {
    pub fn reads(&self) -> impl Iterator<Item = &str> {
        self.proto.inputs.iter().chain(&self.captured).map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn writes(&self) -> impl Iterator<Item = &str> {
        self.proto.outputs.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    /// The position of the node that a primitive of this name came from.
    pub fn position(name: &str) -> Option<usize> {
        name.split_once(':')?.0.parse().ok()
    }
}

impl Source {
    /// The positions of the nodes that read each value. The graph's outputs are read at one past the last.
    fn readers(&self) -> &HashMap<String, Vec<usize>> {
        self.readers.get_or_init(|| {
            let reads = self.nodes.iter().zip(0..).flat_map(|(node, at)| node.reads().map(move |name| (name, at)));
            let mut readers: HashMap<String, Vec<usize>> = HashMap::new();
            for (name, at) in reads.chain(self.outputs.iter().map(|name| (&**name, self.nodes.len()))) {
                readers.entry(name.into()).or_default().push(at);
            }
            readers
        })
    }

    fn info(&self, name: &str) -> proto::ValueInfo {
        proto::ValueInfo { name: name.into(), ty: Some(proto::Type { tensor: self.types.get(name).cloned() }) }
    }

    /// These nodes as a model. What they read from elsewhere is an input, and what is read elsewhere an output.
    pub fn model(&self, chosen: &BTreeSet<usize>) -> proto::Model {
        let members = || chosen.iter().map(|&position| &self.nodes[position]);
        let is_wanted =
            |name: &&str| self.readers().get(*name).is_some_and(|all| all.iter().any(|at| !chosen.contains(at)));
        let mut seen: HashSet<&str> = members().flat_map(Node::writes).collect();
        let outside: Vec<&str> = members().flat_map(Node::reads).filter(|name| seen.insert(name)).collect();
        let inputs = outside.iter().filter(|&&name| !self.constants.contains_key(name));
        let outputs = members().flat_map(Node::writes).filter(is_wanted);
        let graph = proto::Graph {
            nodes: members().map(|node| node.proto.clone()).collect(),
            initializers: outside.iter().filter_map(|&name| self.constants.get(name)).cloned().collect(),
            inputs: inputs.map(|name| self.info(name)).collect(),
            outputs: outputs.map(|name| self.info(name)).collect(),
            ..Default::default()
        };
        proto::Model { graph: Some(graph), opsets: self.opsets.clone(), ..Default::default() }
    }

    pub fn whole(&self) -> proto::Model {
        self.model(&(0..self.nodes.len()).collect())
    }
}
