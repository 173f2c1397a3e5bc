//! Elementwise ops as GLSL expressions.
//!
//! Small integers live in 32 bits, extended by their sign; 64-bit ones in a `uvec2`, low word first; f16 and bf16 in a
//! float that is rounded after each op.

use latite_ir::{Binary, Combine, DType, Node, Op, Scalar, Tensor, Unary, Value};
use latite_plan::Role;

use super::Shader;
use super::function::Function;

pub fn glsl_type(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "bool",
        DType::I8 | DType::I16 | DType::I32 => "int",
        DType::U8 | DType::U16 | DType::U32 => "uint",
        DType::I64 | DType::U64 => "uvec2",
        DType::F16 | DType::BF16 | DType::F32 => "float",
        DType::F64 => "double",
    }
}

/// The ending of the library's functions for this type.
fn suffix(dtype: DType) -> &'static str {
    latite_plan::widened(dtype).name()
}

fn is_long(dtype: DType) -> bool {
    matches!(dtype, DType::I64 | DType::U64)
}

pub fn literal(dtype: DType, value: Scalar) -> String {
    let value = Tensor::scalar(dtype, value).values().next().unwrap_or(value);
    let pair = |bits: u64| format!("uvec2({}u, {}u)", bits as u32, bits >> 32);
    match glsl_type(dtype) {
        "bool" => (value.to_i128() != 0).to_string(),
        "int" => format!("int({}u)", value.to_i128() as u32),
        "uint" => format!("{}u", value.to_i128() as u32),
        "uvec2" => pair(value.to_i128() as u64),
        "float" => format!("uintBitsToFloat({}u)", (value.to_f64() as f32).to_bits()),
        _ => format!("packDouble2x32({})", pair(value.to_f64().to_bits())),
    }
}

/// Brings a result that was computed in a wider type back into `dtype`.
pub fn narrowed(dtype: DType, value: String) -> String {
    match dtype {
        DType::I8 | DType::I16 | DType::U8 | DType::U16 => format!("bitfieldExtract({value}, 0, {})", dtype.bits()),
        DType::F16 | DType::BF16 => format!("round_to_{dtype}({value})"),
        _ => value,
    }
}

/// The result of combining no values.
pub fn identity(combine: Combine, dtype: DType) -> Scalar {
    match (combine, dtype.int_range()) {
        (Combine::Sum, _) => 0.into(),
        (Combine::Prod, _) => 1.into(),
        (Combine::Min, range) => range.map_or(f64::INFINITY.into(), |(_, greatest)| greatest.into()),
        (Combine::Max, range) => range.map_or(f64::NEG_INFINITY.into(), |(least, _)| least.into()),
    }
}

pub fn combining(combine: Combine) -> Binary {
    match combine {
        Combine::Sum => Binary::Add,
        Combine::Prod => Binary::Mul,
        Combine::Min => Binary::Min,
        Combine::Max => Binary::Max,
    }
}

fn is_nonzero(dtype: DType, x: &str) -> String {
    match glsl_type(dtype) {
        "bool" => x.to_owned(),
        // By its bits, so that a denormal counts even where arithmetic flushes it.
        "float" => format!("(floatBitsToUint({x}) << 1 != 0u)"),
        ty => format!("({x} != {ty}(0))"),
    }
}

fn unary(op: Unary, dtype: DType, x: &str) -> String {
    let if_finite = |function: &str| format!("mix({x}, {function}({x}), is_finite_{}({x}))", suffix(dtype));
    let wide = match op {
        Unary::LogicalNot => return format!("!{}", is_nonzero(dtype, x)),
        Unary::BitNot if dtype == DType::Bool => format!("!{x}"),
        Unary::BitNot => format!("~{x}"),
        Unary::Abs if dtype.is_int() && !dtype.is_signed_int() => x.to_owned(),
        Unary::Neg if is_long(dtype) => format!("neg_64({x})"),
        Unary::Neg => format!("-{x}"),
        Unary::Abs if is_long(dtype) => format!("abs_i64({x})"),
        Unary::Abs if dtype != DType::F64 => format!("abs({x})"),
        Unary::Floor | Unary::Ceil | Unary::Trunc => if_finite(op.name()),
        Unary::Round if dtype != DType::F64 => if_finite("roundEven"),
        _ => format!("{op}_{}({x})", suffix(dtype)),
    };
    narrowed(dtype, wide)
}

pub fn binary(op: Binary, dtype: DType, a: &str, b: &str) -> String {
    let infix = |operator: &str| format!("{a} {operator} {b}");
    let call = |name: &str| format!("{name}_{}({a}, {b})", suffix(dtype));
    let (long, flag) = (is_long(dtype), dtype == DType::Bool);
    let less = |a: &str, b: &str, or_equal: bool| match (long, flag, or_equal) {
        (true, _, false) => format!("less_{dtype}({a}, {b})"),
        (true, _, true) => format!("!less_{dtype}({b}, {a})"),
        (_, true, _) => format!("!{a} {} {b}", if or_equal { "||" } else { "&&" }),
        _ => format!("{a} {} {b}", if or_equal { "<=" } else { "<" }),
    };
    let wide = match op {
        Binary::Eq => return infix("=="),
        Binary::Ne => return infix("!="),
        Binary::Lt | Binary::Le => return less(a, b, op == Binary::Le),
        Binary::Gt | Binary::Ge => return less(b, a, op == Binary::Ge),
        Binary::BitAnd | Binary::Min | Binary::LogicalAnd if flag => return infix("&&"),
        Binary::BitOr | Binary::Max | Binary::LogicalOr if flag => return infix("||"),
        Binary::BitXor | Binary::LogicalXor if flag => return infix("!="),
        Binary::BitAnd => return infix("&"),
        Binary::BitOr => return infix("|"),
        Binary::BitXor => return infix("^"),
        Binary::Min | Binary::Max if dtype.is_int() && !long => return format!("{op}({a}, {b})"),
        Binary::Min | Binary::Max => return call(op.name()),
        Binary::Add | Binary::Sub | Binary::Mul | Binary::ShiftLeft if long => format!("{op}_64({a}, {b})"),
        Binary::Add => infix("+"),
        Binary::Sub => infix("-"),
        Binary::Mul => infix("*"),
        Binary::FloorDiv if dtype.is_int() && !dtype.is_signed_int() => call("div"),
        Binary::Mod if dtype.is_int() && !dtype.is_signed_int() => call("rem"),
        _ => call(op.name()),
    };
    narrowed(dtype, wide)
}

pub fn cast(from: DType, to: DType, x: &str) -> String {
    let (source, target) = (glsl_type(from), glsl_type(to));
    let wide = match (source, target) {
        _ if from == to => return x.to_owned(),
        (_, "bool") => return is_nonzero(from, x),
        ("uvec2", "uvec2") => x.to_owned(),
        ("int", "uvec2") => format!("widen_i32({x})"),
        ("uint" | "bool", "uvec2") => format!("uvec2(uint({x}), 0u)"),
        (_, "uvec2") => format!("{}_to_{to}({x})", suffix(from)),
        ("uvec2", "int" | "uint") => format!("{target}({x}.x)"),
        ("uvec2", _) => format!("{from}_to_{}({x})", suffix(to)),
        ("float" | "double", "int" | "uint") => format!("{target}({}_to_i64({x}).x)", suffix(from)),
        _ => format!("{target}({x})"),
    };
    narrowed(to, wide)
}

fn bitcast(from: DType, to: DType, x: &str) -> String {
    let bits = super::access::encode(from, &[x.to_owned()]);
    match to {
        DType::F16 => format!("widen_half({bits})"),
        DType::BF16 => format!("uintBitsToFloat(({bits}) << 16)"),
        DType::F32 => format!("uintBitsToFloat({bits})"),
        DType::F64 => format!("packDouble2x32({bits})"),
        _ => narrowed(to, format!("{}({bits})", glsl_type(to))),
    }
}

impl Function<'_, '_> {
    /// Names a value of `dtype` that is `node`'s, or a step toward it.
    pub fn scalar(&mut self, node: Value, dtype: DType, expression: String) -> String {
        let precise = if dtype.is_float() && self.shader.exact.contains(&node) { "precise " } else { "" };
        self.bind(&format!("{precise}{}", glsl_type(dtype)), expression)
    }

    /// Whether an epilogue only adds 1 to `value`, as GELU does, and no later op needs its last bit. Then only its
    /// absolute error matters.
    fn is_beside_one(&self, value: Value) -> bool {
        let Shader { plan, kernel, exact, .. } = &*self.shader;
        let is_one = |&term: &Value| matches!(plan.role(term), Role::Literal(number) if number.to_f64() == 1.0);
        let adds_one = |user: &Node| user.op == Op::Binary(Binary::Add) && user.inputs.iter().any(is_one);
        let mut users = kernel.epilogue.iter().map(|&user| plan.node(user)).filter(|user| user.inputs.contains(&value));
        let stays_here = kernel.epilogue.contains(&value) && plan.role(value) == Role::Inline;
        stays_here && !exact.contains(&value) && users.all(adds_one)
    }

    /// One element of an elementwise op.
    pub fn apply(&mut self, value: Value, operands: &[(DType, &str)]) -> String {
        let node = self.shader.plan.node(value);
        let op = &node.op;
        let expression = match (op, operands) {
            (Op::Cast(to), &[(from, x)]) if from == *to => return x.to_owned(),
            (Op::Cast(to), &[(from, x)]) => cast(from, *to, x),
            (Op::Bitcast(to), &[(from, x)]) => bitcast(from, *to, x),
            (Op::Unary(Unary::Erf), &[(DType::F32, x)]) if self.is_beside_one(value) => format!("erf_beside_one({x})"),
            (Op::Unary(op), &[(dtype, x)]) => unary(*op, dtype, x),
            (Op::Binary(op), &[(left, a), (right, b)]) if op.is_logical() => {
                binary(*op, DType::Bool, &is_nonzero(left, a), &is_nonzero(right, b))
            }
            (Op::Binary(op), &[(dtype, a), (_, b)]) => binary(*op, dtype, a, b),
            (Op::Select, &[(_, condition), (_, a), (_, b)]) => format!("{condition} ? {a} : {b}"),
            _ => unreachable!("{} is not elementwise", op.name()),
        };
        self.scalar(value, node.ty.dtype, expression)
    }
}
