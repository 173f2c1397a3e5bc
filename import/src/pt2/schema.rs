//! The parts of PyTorch's export schema that latite reads.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Debug, Deserialize)]
pub struct Program {
    pub graph_module: GraphModule,
    /// Keyed by a symbol, or by an expression over symbols.
    #[serde(default)]
    pub range_constraints: HashMap<String, Range>,
    pub schema_version: Version,
    /// Further conditions on the inputs' sizes, as Python expressions.
    #[serde(default)]
    pub guards_code: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Version {
    pub major: u64,
}

/// Floats, because an open end may be written as an integer of any size.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub struct Range {
    pub min_val: Option<f64>,
    pub max_val: Option<f64>,
}

#[derive(Debug, Deserialize)]
pub struct GraphModule {
    pub graph: Graph,
    pub signature: Signature,
    /// The first is the call of the model itself.
    #[serde(default)]
    pub module_call_graph: Vec<ModuleCall>,
    #[serde(default)]
    pub treespec_namedtuple_fields: HashMap<String, Fields>,
}

#[derive(Debug, Deserialize)]
pub struct ModuleCall {
    pub signature: Option<CallSignature>,
}

#[derive(Debug, Deserialize)]
pub struct CallSignature {
    /// JSON: a version, and the [`Tree`] of `(args, kwargs)`.
    pub in_spec: String,
    pub forward_arg_names: Option<Vec<String>>,
}

/// How Python's containers nest around the flattened arguments.
#[derive(Debug, Deserialize)]
pub struct Tree {
    /// A leaf has none.
    pub r#type: Option<String>,
    pub context: serde_json::Value,
    pub children_spec: Vec<Tree>,
}

#[derive(Debug, Deserialize)]
pub struct Fields {
    pub field_names: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Graph {
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
    pub nodes: Vec<Node>,
    pub tensor_values: HashMap<String, TensorMeta>,
    #[serde(default)]
    pub sym_int_values: HashMap<String, SymInt>,
}

#[derive(Debug, Deserialize)]
pub struct Node {
    pub target: String,
    /// Arguments left at their defaults are absent.
    pub inputs: Vec<NamedArgument>,
    pub outputs: Vec<Argument>,
    #[serde(default)]
    pub metadata: Metadata,
    pub name: Option<String>,
}

impl Node {
    pub fn argument(&self, name: &str) -> Option<&Argument> {
        self.inputs.iter().find(|input| input.name == name).map(|input| &input.arg)
    }

    /// The name of the first argument, if that is a tensor.
    pub fn first_tensor(&self) -> Option<&str> {
        self.inputs.first()?.arg.tensor()
    }

    /// A name for each result, in order. A result that is `None` or a literal has none.
    pub fn result_names(&self) -> Vec<Option<&str>> {
        self.outputs.iter().flat_map(Argument::names).collect()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub stack_trace: String,
    pub nn_module_stack: String,
}

#[derive(Debug, Deserialize)]
pub struct NamedArgument {
    pub name: String,
    pub arg: Argument,
}

#[derive(Debug, Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Debug, Deserialize)]
pub struct Subgraph {
    pub graph: Graph,
}

#[derive(Debug, Deserialize)]
pub struct ComplexValue {
    pub real: Real,
    pub imag: Real,
}

#[derive(Debug, Deserialize)]
pub enum Argument {
    #[serde(rename = "as_none")]
    None(IgnoredAny),
    #[serde(rename = "as_tensor")]
    Tensor(Named),
    #[serde(rename = "as_tensors")]
    Tensors(Vec<Named>),
    #[serde(rename = "as_name")]
    Name(String),
    #[serde(rename = "as_int")]
    Int(i128),
    #[serde(rename = "as_ints")]
    Ints(Vec<i64>),
    #[serde(rename = "as_float")]
    Float(Real),
    #[serde(rename = "as_floats")]
    Floats(Vec<Real>),
    #[serde(rename = "as_bool")]
    Bool(bool),
    #[serde(rename = "as_bools")]
    Bools(Vec<bool>),
    #[serde(rename = "as_complex")]
    Complex(ComplexValue),
    #[serde(rename = "as_string", alias = "as_operator")]
    Text(String),
    #[serde(rename = "as_scalar_type")]
    ScalarType(u32),
    #[serde(rename = "as_graph")]
    Graph(Box<Subgraph>),
    /// A choice between a name and a literal, or between a tensor and none.
    #[serde(rename = "as_sym_int", alias = "as_sym_bool", alias = "as_sym_float", alias = "as_optional_tensor")]
    Choice(Box<Argument>),
    #[serde(rename = "as_sym_ints", alias = "as_sym_bools", alias = "as_sym_floats", alias = "as_optional_tensors")]
    Choices(Vec<Argument>),
    /// What changes no value, or no known op takes.
    #[serde(rename = "as_device", alias = "as_layout", alias = "as_memory_format", alias = "as_custom_obj")]
    #[serde(alias = "as_strings", alias = "as_nested_tensors", alias = "as_int_lists", alias = "as_float_lists")]
    #[serde(alias = "as_string_to_argument")]
    Other(IgnoredAny),
}

impl Argument {
    pub fn tensor(&self) -> Option<&str> {
        match self {
            Self::Tensor(tensor) => Some(&tensor.name),
            Self::Choice(choice) => choice.tensor(),
            _ => None,
        }
    }

    /// An entry for this argument, or for each element if it is a list of tensors or symbols.
    pub fn names(&self) -> Vec<Option<&str>> {
        match self {
            Self::Tensor(Named { name }) | Self::Name(name) => vec![Some(name)],
            Self::Tensors(tensors) => tensors.iter().map(|tensor| Some(tensor.name.as_str())).collect(),
            Self::Choice(choice) => choice.names(),
            Self::Choices(choices) => choices.iter().flat_map(Self::names).collect(),
            _ => vec![None],
        }
    }
}

/// A float, which is written as a string when it is not finite.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Real(pub f64);

impl TryFrom<serde_json::Value> for Real {
    type Error = &'static str;

    fn try_from(json: serde_json::Value) -> Result<Self, Self::Error> {
        json.as_f64().or_else(|| json.as_str()?.parse().ok()).map(Self).ok_or("expected a float")
    }
}

#[derive(Debug, Deserialize)]
pub struct TensorMeta {
    pub dtype: u32,
    pub sizes: Vec<SymInt>,
    pub strides: Vec<SymInt>,
    pub storage_offset: SymInt,
    pub layout: u32,
}

#[derive(Debug, Deserialize)]
pub enum SymInt {
    #[serde(rename = "as_int")]
    Int(i64),
    /// In SymPy's `srepr` notation.
    #[serde(rename = "as_expr")]
    Expression { expr_str: String, hint: Option<Argument> },
}

impl SymInt {
    /// The value for the example inputs. A size that depends on data has none.
    pub fn hint(&self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(*value),
            Self::Expression { hint: Some(Argument::Int(value)), .. } => (*value).try_into().ok(),
            Self::Expression { .. } => None,
        }
    }
}

/// Its specs run beside the graph's inputs and outputs.
#[derive(Debug, Deserialize)]
pub struct Signature {
    pub input_specs: Vec<InputSpec>,
    pub output_specs: Vec<OutputSpec>,
}

#[derive(Debug, Deserialize)]
pub enum InputSpec {
    #[serde(rename = "user_input")]
    User { arg: Argument },
    #[serde(rename = "parameter", alias = "buffer", alias = "tensor_constant")]
    Stored {
        arg: Named,
        #[serde(rename = "parameter_name", alias = "buffer_name", alias = "tensor_constant_name")]
        name: String,
    },
    /// Baked into the graph.
    #[serde(rename = "constant_input")]
    Constant(IgnoredAny),
    #[serde(rename = "custom_obj", alias = "token")]
    Other(IgnoredAny),
}

#[derive(Debug, Deserialize)]
pub enum OutputSpec {
    #[serde(rename = "user_output", alias = "loss_output")]
    #[serde(alias = "gradient_to_parameter", alias = "gradient_to_user_input")]
    User(IgnoredAny),
    #[serde(rename = "buffer_mutation", alias = "parameter_mutation")]
    StoredMutation {
        #[serde(rename = "buffer_name", alias = "parameter_name")]
        name: String,
    },
    #[serde(rename = "user_input_mutation")]
    InputMutation { user_input_name: String },
    #[serde(rename = "token")]
    Token(IgnoredAny),
}

/// Where the weights or constants of an archive are, from PyTorch 2.9 on.
#[derive(Debug, Deserialize)]
pub struct Payloads {
    pub config: HashMap<String, Payload>,
}

#[derive(Debug, Deserialize)]
pub struct Payload {
    pub path_name: String,
    pub use_pickle: bool,
    /// Absent for an object that is not a tensor.
    pub tensor_meta: Option<TensorMeta>,
}
