//! The primitive ops, and what each means.
//!
//! "Broadcast" is NumPy's rule on symbolic sizes: aligned at the last axis, two extents are the same expression or one
//! is the literal 1. No op promotes types. Ops on f16 and bf16 compute in f32 and round once. Integers wrap.

use std::sync::Arc;

use crate::{DType, Dim, Symbol, Tensor, Type};

/// Declares an enum together with the names that the text form, the registry and the command line use for it.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($(#[$doc])* $variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|item| item.name() == name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use named_enum;

named_enum! {
    /// All take floats only, but for `Neg` and `Abs` (any number), `BitNot` (integers and bool) and `LogicalNot` (any).
    Unary {
        Neg = "neg", Abs = "abs", Floor = "floor", Ceil = "ceil", Trunc = "trunc",
        /// Ties go to even.
        Round = "round",
        Sqrt = "sqrt", Rsqrt = "rsqrt", Exp = "exp", Expm1 = "expm1", Log = "log", Log1p = "log1p", Sin = "sin",
        Cos = "cos", Tanh = "tanh", Sigmoid = "sigmoid", Erf = "erf",
        /// On a bool, `x ^ 1`.
        BitNot = "bitwise_not",
        /// `x == 0`, as a bool.
        LogicalNot = "logical_not",
    }
}

named_enum! {
    /// Operands broadcast and share a dtype; only the logical ops may mix dtypes. Arithmetic takes no bools.
    /// Integer division and remainder by zero give 0.
    Binary {
        Add = "add", Sub = "sub", Mul = "mul",
        /// Truncates on integers.
        Div = "div",
        /// Python's `//`.
        FloorDiv = "floor_div",
        /// C's `fmod`: takes the dividend's sign.
        Rem = "rem",
        /// Python's `%`: takes the divisor's sign.
        Mod = "mod",
        /// C's `pow`. An integer to a negative power is 0, unless it is 1 or -1.
        Pow = "pow",
        Atan2 = "atan2",
        /// NaN wins. Takes bools too.
        Min = "min",
        Max = "max",
        BitAnd = "bitwise_and", BitOr = "bitwise_or", BitXor = "bitwise_xor",
        /// A count that is negative or at least the width gives 0.
        ShiftLeft = "shift_left",
        /// Arithmetic on signed types. A count that is negative or at least the width gives 0 or -1.
        ShiftRight = "shift_right",
        LogicalAnd = "logical_and", LogicalOr = "logical_or", LogicalXor = "logical_xor",
        Eq = "eq", Ne = "ne", Lt = "lt", Le = "le", Gt = "gt", Ge = "ge",
    }
}

impl Binary {
    pub const fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }

    pub const fn is_logical(self) -> bool {
        matches!(self, Self::LogicalAnd | Self::LogicalOr | Self::LogicalXor)
    }
}

named_enum! {
    /// How values combine. `Min` and `Max` let NaN win, and on bools are "all" and "any". Over no values the result is
    /// the identity: 0, 1, or the type's greatest or least value (an infinity for floats).
    Combine { Sum = "sum", Prod = "prod", Min = "min", Max = "max" }
}

named_enum! {
    PadMode {
        /// Takes the fill value as a second operand of rank 0.
        Constant = "constant",
        /// Mirrors without repeating the edge, as often as needed.
        Reflect = "reflect",
        Edge = "edge",
        Wrap = "wrap",
    }
}

named_enum! {
    /// What an index outside `0..extent` means.
    Bounds {
        /// The run fails.
        Strict = "strict",
        /// A negative index counts from the end; the run fails on any other.
        Signed = "signed",
        /// A negative index counts from the end; any other reads zero or writes nothing.
        Ignore = "ignore",
    }
}

named_enum! {
    NormKind {
        /// `(x - mean) / sqrt(variance + epsilon)`, with the biased variance.
        Layer = "layer",
        /// `x / sqrt(mean(x * x) + epsilon)`.
        Rms = "rms",
    }
}

named_enum! {
    /// A recurrent cell, with PyTorch's gate order and equations.
    Cell {
        /// Gates i, f, g, o.
        Lstm = "lstm",
        /// Gates r, z, n, with `n = tanh(x_n + r * (W_n h + b_n))`.
        Gru = "gru",
        Tanh = "tanh",
        Relu = "relu",
    }
}

impl Cell {
    pub const fn gates(self) -> usize {
        match self {
            Self::Lstm => 4,
            Self::Gru => 3,
            Self::Tanh | Self::Relu => 1,
        }
    }

    /// How many tensors the cell carries from step to step.
    pub const fn carried(self) -> usize {
        if matches!(self, Self::Lstm) { 2 } else { 1 }
    }
}

/// A float attribute that compares and hashes by its bits.
#[derive(Debug, Clone, Copy)]
pub struct Float(pub f64);

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

impl std::hash::Hash for Float {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// One spatial axis of a convolution.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ConvAxis {
    pub stride: usize,
    pub dilation: usize,
    /// Puts `spread - 1` zeros between input elements before padding, which makes a transposed convolution.
    pub spread: usize,
    /// Zeros before and after. A negative count crops.
    pub before: Dim,
    pub after: Dim,
}

/// An op that the user registered, one that no importer knows, or a [`Composite`](crate::Composite).
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Foreign {
    /// The name in the source model.
    pub name: String,
    /// Which of the source op's results this node is.
    pub result: usize,
    /// The source op's numeric attributes, by name.
    pub attributes: Vec<(String, Vec<Float>)>,
    pub ty: Type,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Op {
    /// The graph's input of this index.
    Input(usize),
    /// The graph's state of this index, as it is when a run starts.
    State(usize),
    Const(Tensor),
    /// `i64[len]` holding 0, 1, 2 and so on.
    Iota(Dim),
    /// An i64 vector holding these sizes.
    Sizes(Vec<Dim>),

    Unary(Unary),
    Binary(Binary),
    /// `condition, if_true, if_false`, broadcast.
    Select,
    /// Floats round to nearest even. Integers wrap. A float becomes an integer by truncating to i64 (u64 for u64),
    /// saturating and with NaN as 0, and then wrapping. Anything nonzero, NaN too, is true.
    Cast(DType),
    /// The same bits as another type of the same size. Takes no bools.
    Bitcast(DType),

    Reshape(Vec<Dim>),
    /// Axis `i` of the result is axis `order[i]` of the operand.
    Permute(Vec<usize>),
    /// Broadcasts to this shape.
    Expand(Vec<Dim>),
    /// Elements `start + i * step` for `i < len`, all in range. The step may be negative or zero.
    Slice {
        axis: usize,
        start: Dim,
        step: Dim,
        len: Dim,
    },
    /// Sliding windows: `axis` becomes the window's number, and a new last axis holds its `size` elements.
    Windows {
        axis: usize,
        size: Dim,
        step: usize,
        dilation: usize,
    },
    Concat {
        axis: usize,
    },
    /// Counts are not negative.
    Pad {
        axis: usize,
        before: Dim,
        after: Dim,
        mode: PadMode,
    },

    /// `data, index...`. The k integer indices broadcast to a shape I, and pick along axes `axis..axis + k`. The result
    /// is `data[..axis] ++ I ++ data[axis + k..]`.
    Gather {
        axis: usize,
        bounds: Bounds,
    },
    /// `data, updates, index...`: `data` with the elements that `Gather` would read replaced by, or combined with,
    /// `updates`, which broadcasts to that gather's shape. Which of several replacements wins is not defined.
    Scatter {
        axis: usize,
        bounds: Bounds,
        combine: Option<Combine>,
    },

    /// `axes` ascend, and stay in the result with extent 1.
    Reduce {
        combine: Combine,
        axes: Vec<usize>,
    },
    /// The i64 position of the first greatest or least element; NaN wins. The axis stays with extent 1.
    ArgReduce {
        greatest: bool,
        axis: usize,
    },
    /// An inclusive running combination.
    Scan {
        combine: Combine,
        axis: usize,
    },
    /// The i64 positions that sort the axis, stably. NaN is the greatest value.
    ArgSort {
        descending: bool,
        axis: usize,
    },
    /// A row that is all -inf gives NaN.
    Softmax {
        log: bool,
        axis: usize,
    },
    /// Normalises over `axes`, which ascend. Scale and bias are separate nodes.
    Norm {
        kind: NormKind,
        axes: Vec<usize>,
        epsilon: Float,
    },

    /// `[..., M, K]` by `[..., K, N]`, both of rank 2 or more, with the leading axes broadcast. Floats or integers.
    MatMul,
    /// `x[N, C, ...], weight[O, C / groups, ...]`: cross-correlation, with no bias.
    Conv {
        axes: Vec<ConvAxis>,
        groups: usize,
    },
    /// `q[B, H, L, D], k[B, G, S, D], v[B, G, S, E]` and an optional mask that broadcasts to `[B, H, L, S]`: a bool
    /// (true may be seen) or a float of q's type to add to the scaled scores. Head h uses group `h / (H / G)`. A row that
    /// may see nothing gives zeros, or NaN with `empty_is_nan`.
    Attention {
        scale: Float,
        empty_is_nan: bool,
    },
    /// `x * cos + turned(x) * sin`, where `cos` and `sin` broadcast to x. Along the last axis, `turned` makes each pair
    /// `(a, b)` into `(-b, a)`; a pair is two neighbours if `interleaved`, and else half the axis apart.
    Rotary {
        interleaved: bool,
    },
    /// `q, scale, zero`: `(q - zero) * scale`, of the scale's type. `q` is an integer and `zero` any number. All have one
    /// rank, and element `i` of an axis takes the scale and zero at `i / block[axis]`, or at 0 where their extent is 1.
    /// Constant folding leaves it alone, so that weights stay packed.
    Dequantize {
        block: Vec<usize>,
    },
    /// `x[T, B, gates * H], weight[gates * H, H], bias[gates * H], initial[carried, B, H]`, where x has been through the
    /// input projection. Gives `[carried, T, B, H]`: every step's h, and then an LSTM's c.
    Recurrent(Cell),

    /// Gives the symbol the value of an integer or bool tensor with one element. The result is the operand.
    Item(Symbol),
    /// `i64[count, rank]`: the coordinates of the nonzero elements, in row-major order. Gives the symbol its value.
    NonZero(Symbol),
    /// ONNX's `NonMaxSuppression` on `boxes[B, N, 4]` (two opposite corners), `scores[B, C, N]` and three scalars: most
    /// boxes per class (i64), overlap threshold and score threshold. Gives `i64[count, 3]`, and the symbol its value.
    Suppress(Symbol),
    Foreign(Arc<Foreign>),
}

impl Op {
    /// The name in the text form, the registry and `--keep-on-cpu`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Input(_) => "input",
            Self::State(_) => "state",
            Self::Const(_) => "const",
            Self::Iota(_) => "iota",
            Self::Sizes(_) => "sizes",
            Self::Unary(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::Select => "select",
            Self::Cast(_) => "cast",
            Self::Bitcast(_) => "bitcast",
            Self::Reshape(_) => "reshape",
            Self::Permute(_) => "permute",
            Self::Expand(_) => "expand",
            Self::Slice { .. } => "slice",
            Self::Windows { .. } => "windows",
            Self::Concat { .. } => "concat",
            Self::Pad { .. } => "pad",
            Self::Gather { .. } => "gather",
            Self::Scatter { .. } => "scatter",
            Self::Reduce { .. } => "reduce",
            Self::ArgReduce { .. } => "arg_reduce",
            Self::Scan { .. } => "scan",
            Self::ArgSort { .. } => "arg_sort",
            Self::Softmax { .. } => "softmax",
            Self::Norm { .. } => "norm",
            Self::MatMul => "matmul",
            Self::Conv { .. } => "conv",
            Self::Attention { .. } => "attention",
            Self::Rotary { .. } => "rotary",
            Self::Dequantize { .. } => "dequantize",
            Self::Recurrent(_) => "recurrent",
            Self::Item(_) => "item",
            Self::NonZero(_) => "nonzero",
            Self::Suppress(_) => "suppress",
            Self::Foreign(_) => self.composite().map_or("foreign", crate::Composite::name),
        }
    }

    /// Whether each element of the result is one element of the only operand.
    pub fn is_view(&self) -> bool {
        matches!(
            self,
            Self::Reshape(_) | Self::Permute(_) | Self::Expand(_) | Self::Slice { .. } | Self::Windows { .. }
        )
    }

    /// Whether each element of the result depends only on the broadcast operands at the same place.
    pub fn is_elementwise(&self) -> bool {
        matches!(self, Self::Unary(_) | Self::Binary(_) | Self::Select | Self::Cast(_) | Self::Bitcast(_))
    }

    /// The symbol whose value this op finds from its operands' data.
    pub fn defined_symbol(&self) -> Option<&Symbol> {
        match self {
            Self::Item(symbol) | Self::NonZero(symbol) | Self::Suppress(symbol) => Some(symbol),
            _ => None,
        }
    }

    /// This op with `change` applied to each size among its attributes.
    pub fn map_dims(&self, mut change: impl FnMut(&Dim) -> Dim) -> Self {
        let mut op = self.clone();
        let dims: Vec<&mut Dim> = match &mut op {
            Self::Iota(len) | Self::Windows { size: len, .. } => vec![len],
            Self::Sizes(dims) | Self::Reshape(dims) | Self::Expand(dims) => dims.iter_mut().collect(),
            Self::Slice { start, step, len, .. } => vec![start, step, len],
            Self::Pad { before, after, .. } => vec![before, after],
            Self::Conv { axes, .. } => axes.iter_mut().flat_map(|axis| [&mut axis.before, &mut axis.after]).collect(),
            Self::Foreign(foreign) => Arc::make_mut(foreign).ty.shape.iter_mut().collect(),
            _ => Vec::new(),
        };
        for dim in dims {
            *dim = change(dim);
        }
        op
    }
}
