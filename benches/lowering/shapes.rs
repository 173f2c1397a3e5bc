//! Graphs of several shapes, each at any size.

use std::fmt::Write;

use latite::ir::Graph;
use latite_import::onnx::proto;

pub enum Source {
    Graph(Graph),
    Onnx(proto::Model),
}

/// Makes a graph of about so many nodes.
type Shape = fn(usize) -> Source;

pub const SHAPES: &[(&str, Shape)] = &[
    ("transformer", |nodes| repeated(BLOCK, nodes / 30)),
    ("elementwise", |nodes| repeated(CHAIN, nodes / 10)),
    ("sum", |nodes| of_inputs("Sum", nodes)),
    ("concat", |nodes| of_inputs("Concat", nodes)),
    ("split", split),
    ("outputs", outputs),
    ("skips", skips),
    ("siblings", siblings),
    ("reshapes", reshapes),
    ("bounds", bounds),
    ("states", states),
    ("segments", segments),
];

/// A transformer block, spelled out so that the patterns have work to do. `@` is its number, and `#` the next.
const BLOCK: &str = "
    %square@ = pow %x@, 2.0; %sum@ = reduce %square@ combine=sum axes=[2]; %mean@ = div %sum@, 16.0
    %safe@ = add %mean@, 1e-5; %inverse@ = rsqrt %safe@; %normal@ = mul %x@, %inverse@
    %wq@ = mul %weight, @.25; %wk@ = mul %weight, @.5; %wv@ = mul %weight, @.75
    %q@ = matmul %normal@, %wq@; %k@ = matmul %normal@, %wk@; %v@ = matmul %normal@, %wv@
    %keys@ = permute %k@ order=[0, 2, 1]; %scores@ = matmul %q@, %keys@; %scaled@ = div %scores@, 4.0
    %hidden@ = logical_not %seen; %masked@ = select %hidden@, -inf, %scaled@; %p@ = softmax %masked@ log=false axis=2
    %mixed@ = matmul %p@, %v@; %middle@ = add %x@, %mixed@
    %gate@ = matmul %middle@, %wq@; %up@ = matmul %middle@, %wk@; %open@ = sigmoid %gate@; %gated@ = mul %open@, %up@
    %down@ = matmul %gated@, %wv@; %x# = add %middle@, %down@";

/// Ten elementwise ops and views, with no layer to cut the chain.
const CHAIN: &str = "
    %a@ = tanh %x@; %b@ = permute %a@ order=[0, 2, 1]; %c@ = mul %b@, 1.@; %d@ = abs %c@; %e@ = permute %d@ order=[0, 2, 1]
    %f@ = sub %e@, %x@; %g@ = max %f@, 0.0; %h@ = neg %g@; %i@ = sigmoid %h@; %x# = add %i@, %a@";

fn repeated(link: &str, count: usize) -> Source {
    let weights = (0..256).map(|at| format!("{}.0", at % 7)).collect::<Vec<_>>().join(", ");
    let mut text = format!("graph(%x0: f32[1, n, 16], %seen: bool[n, n]) {{ %weight = const f32[16, 16] [{weights}]");
    for number in 0..count {
        writeln!(text, "{}", link.replace('@', &number.to_string()).replace('#', &(number + 1).to_string())).unwrap();
    }
    Source::Graph(Graph::parse(&format!("{text} return %x{count} }}")).unwrap())
}

const FLOAT: i32 = 1;
const INT64: i32 = 7;

/// An ONNX graph, with an input `x[n, 8]`.
struct Draft(proto::Graph);

impl Draft {
    fn new() -> (Self, String) {
        let mut draft = Self(proto::Graph::default());
        let x = draft.input(FLOAT, &[-1, 8]);
        (draft, x)
    }

    /// An extent of -1 is `n`.
    fn input(&mut self, element: i32, shape: &[i64]) -> String {
        let dims = shape.iter().map(|&extent| proto::Dimension { value: Some(extent), name: "n".into() }).collect();
        let tensor = Some(proto::TensorType { element, shape: Some(proto::Shape { dims }) });
        let name = format!("input{}", self.0.inputs.len());
        self.0.inputs.push(proto::ValueInfo { name: name.clone(), ty: Some(proto::Type { tensor }) });
        name
    }

    fn constant(&mut self, tensor: proto::Tensor) -> String {
        let name = format!("weight{}", self.0.initializers.len());
        self.0.initializers.push(proto::Tensor { name: name.clone(), ..tensor });
        name
    }

    /// Floats that no other weight has.
    fn weight(&mut self, dims: &[i64]) -> String {
        let floats = (0..dims.iter().product()).map(|at: i64| at as f32 + self.0.initializers.len() as f32).collect();
        self.constant(proto::Tensor { element: FLOAT, dims: dims.into(), floats, ..Default::default() })
    }

    fn ints(&mut self, values: &[i64]) -> String {
        let dims = vec![values.len() as i64];
        self.constant(proto::Tensor { element: INT64, dims, int64s: values.into(), ..Default::default() })
    }

    fn node(&mut self, op: &str, inputs: &[impl ToString], outputs: usize) -> Vec<String> {
        let outputs: Vec<_> = (0..outputs).map(|at| format!("value{}.{at}", self.0.nodes.len())).collect();
        let inputs = inputs.iter().map(ToString::to_string).collect();
        self.0.nodes.push(proto::Node { op: op.into(), inputs, outputs: outputs.clone(), ..Default::default() });
        outputs
    }

    fn op(&mut self, op: &str, inputs: &[impl ToString]) -> String {
        self.node(op, inputs, 1).remove(0)
    }

    fn finish(mut self, outputs: impl IntoIterator<Item = String>) -> Source {
        self.0.outputs = outputs.into_iter().map(|name| proto::ValueInfo { name, ty: None }).collect();
        let opsets = vec![proto::Opset { domain: String::new(), version: 17 }];
        Source::Onnx(proto::Model { graph: Some(self.0), opsets, functions: Vec::new() })
    }
}

/// One node with many operands.
fn of_inputs(op: &str, nodes: usize) -> Source {
    let (mut g, _) = Draft::new();
    let inputs: Vec<_> = (0..nodes).map(|_| g.input(FLOAT, &[-1, 8])).collect();
    let y = g.op(op, &inputs);
    g.finish([y])
}

/// One node with many results, which are joined again.
fn split(nodes: usize) -> Source {
    let (mut g, _) = Draft::new();
    let x = g.input(FLOAT, &[nodes as i64, 8]);
    let parts: Vec<_> = g.node("Split", &[x], nodes).iter().rev().map(|part| g.op("Tanh", &[part])).collect();
    let y = g.op("Concat", &parts);
    g.finish([y])
}

/// One value with many users, which all leave the graph.
fn outputs(nodes: usize) -> Source {
    let (mut g, x) = Draft::new();
    let scaled = |_| {
        let weight = g.weight(&[8]);
        g.op("Mul", &[&x, &weight])
    };
    let outputs: Vec<_> = (0..nodes).map(scaled).collect();
    g.finish(outputs)
}

/// As in a U-Net, every value of the first half is alive until the second.
fn skips(nodes: usize) -> Source {
    let (mut g, x) = Draft::new();
    let mut kept = vec![x];
    for at in 0..nodes / 3 {
        kept.push(g.op("Softmax", &[&kept[at]]));
    }
    let y = kept.into_iter().rev().reduce(|y, skip| {
        let sum = g.op("Add", &[y, skip]);
        g.op("Softmax", &[sum])
    });
    g.finish(y)
}

/// Many layers on one value.
fn siblings(nodes: usize) -> Source {
    let (mut g, x) = Draft::new();
    let layer = |_| {
        let weight = g.weight(&[8, 8]);
        let product = g.op("MatMul", &[&x, &weight]);
        g.op("Relu", &[product])
    };
    let layers: Vec<_> = (0..nodes / 2).map(layer).collect();
    let y = g.op("Max", &layers);
    g.finish([y])
}

/// Arithmetic on sizes between the layers.
fn reshapes(nodes: usize) -> Source {
    let (mut g, mut x) = Draft::new();
    let (first, rest, back) = (g.ints(&[0]), g.ints(&[2, -1]), g.ints(&[-1, 8]));
    for _ in 0..nodes / 6 {
        let shape = g.op("Shape", &[&x]);
        let rows = g.op("Gather", &[&shape, &first]);
        let shape = g.op("Concat", &[&rows, &rest]);
        let split = g.op("Reshape", &[x, shape]);
        let soft = g.op("Softmax", &[split]);
        x = g.op("Reshape", &[&soft, &back]);
    }
    g.finish([x])
}

/// Many sizes that are read from inputs.
fn bounds(nodes: usize) -> Source {
    let (mut g, x) = Draft::new();
    let start = g.ints(&[0]);
    let slice = |_| {
        let end = g.input(INT64, &[1]);
        g.op("Slice", &[&x, &start, &end])
    };
    let slices: Vec<_> = (0..nodes / 4).map(slice).collect();
    g.finish(slices)
}

/// Each random op has a state.
fn states(nodes: usize) -> Source {
    let (mut g, mut x) = Draft::new();
    for _ in 0..nodes / 10 {
        x = g.op("Bernoulli", &[x]);
        x = g.op("Softmax", &[x]);
    }
    g.finish([x])
}

/// Many stages, and a size from each.
fn segments(nodes: usize) -> Source {
    let (mut g, mut x) = Draft::new();
    for _ in 0..nodes / 10 {
        let found = g.op("NonZero", &[&x]);
        let count = g.op("ReduceMax", &[found]);
        let count = g.op("CastLike", &[&count, &x]);
        x = g.op("Sub", &[x, count]);
    }
    g.finish([x])
}
