//! Python's numbers, which may depend on sizes or on data.

use latite_ir::{Binary, Builder, DType, Dim, Error, Result, Unary, Value};

/// The most symbols and operators in a size expression.
const MAX_EXPRESSION: usize = 512;
const MAX_EXPONENT: i64 = 62;

#[derive(Debug, Clone)]
pub enum Number {
    /// 0 or 1.
    Bool(Dim),
    Int(Dim),
    Float(f64),
    /// A float that follows from sizes: as the device computes it, in f32, and as Python does, for rounding to a size.
    OfSizes {
        single: Value,
        double: Value,
    },
    /// A float that is only known on the device, as a tensor of rank 0.
    Data(Value),
}

impl From<bool> for Number {
    fn from(value: bool) -> Self {
        Self::Bool(i64::from(value).into())
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Self {
        Self::Int(value.into())
    }
}

impl Number {
    pub fn size(&self) -> Option<Dim> {
        if let Self::Bool(size) | Self::Int(size) = self { Some(size.clone()) } else { None }
    }

    /// The value, if it is the same in every run.
    pub fn literal(&self) -> Option<f64> {
        match self {
            Self::Float(value) => Some(*value),
            _ => Some(self.size()?.as_const()? as f64),
        }
    }

    /// The dtype that PyTorch gives it by default.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::I64,
            _ => DType::F32,
        }
    }

    pub fn tensor(&self, b: &mut Builder, dtype: DType) -> Result<Value> {
        match self {
            Self::Bool(size) | Self::Int(size) => b.size_scalar(dtype, size),
            Self::Float(value) => Ok(b.scalar(dtype, *value)),
            Self::OfSizes { double, .. } if dtype == DType::F64 => Ok(*double),
            Self::Data(value) | Self::OfSizes { single: value, .. } => b.cast(*value, dtype),
        }
    }

    /// Calls a function by its name in Python's `operator` and `math`, in `torch` or in SymPy. `None` if it is unknown,
    /// or does not take such numbers.
    pub fn apply(b: &mut Builder, function: &str, arguments: &[Self]) -> Result<Option<Self>> {
        let name = Self::canonical(function);
        if let ("add" | "mul" | "min" | "max" | "and" | "or", [first, rest @ ..]) = (name, arguments) {
            return rest.iter().try_fold(Some(first.clone()), |sum, next| match sum {
                Some(sum) => Self::call(b, name, &[sum, next.clone()]),
                None => Ok(None),
            });
        }
        Self::call(b, name, arguments)
    }

    /// The name that Python's `operator` or `math` has for a function.
    pub fn canonical(function: &str) -> &str {
        canonical(function.rsplit('.').next().unwrap_or(function))
    }

    fn call(b: &mut Builder, name: &str, arguments: &[Self]) -> Result<Option<Self>> {
        let sizes: Option<Vec<Dim>> = arguments.iter().map(Self::size).collect();
        let literals: Option<Vec<f64>> = arguments.iter().map(Self::literal).collect();
        let result = sizes
            .and_then(|sizes| {
                on_sizes(name, &sizes, arguments.iter().all(|argument| matches!(argument, Self::Bool(_))))
            })
            .or_else(|| on_literals(name, &literals?));
        match result {
            Some(result) if result.size().is_some_and(|size| size.atom_count() > MAX_EXPRESSION) => {
                Err(Error::operands(name, format!("a size has over {MAX_EXPRESSION} terms, which is the limit")))
            }
            Some(result) => Ok(Some(result)),
            None => on_tensors(b, name, arguments),
        }
    }
}

fn canonical(function: &str) -> &str {
    match function {
        "Add" | "sym_sum" => "add",
        "Mul" => "mul",
        "Pow" | "PowByNatural" | "FloatPow" => "pow",
        "FloorDiv" | "CleanDiv" => "floordiv",
        "Mod" | "PythonMod" => "mod",
        "Rational" | "IntTrueDiv" | "FloatTrueDiv" => "truediv",
        "Min" | "sym_min" => "min",
        "Max" | "sym_max" => "max",
        "Abs" => "abs",
        "FloorToInt" => "floor",
        "CeilToInt" | "ceiling" => "ceil",
        "TruncToInt" | "sym_int" | "int" => "trunc",
        "RoundToInt" => "round",
        "ToFloat" | "sym_float" => "float",
        "Integer" | "Identity" => "pos",
        "sym_sqrt" | "_sym_sqrt" | "OpaqueUnaryFn_sqrt" => "sqrt",
        "LShift" => "lshift",
        "RShift" => "rshift",
        "Where" | "sym_ite" => "where",
        "sym_log2" | "_sym_log2" | "OpaqueUnaryFn_log2" => "log2",
        "And" | "and_" | "BitwiseFn_bitwise_and" => "and",
        "Or" | "or_" | "BitwiseFn_bitwise_or" => "or",
        "BitwiseFn_bitwise_xor" => "xor",
        "Not" | "sym_not" | "not_" => "not",
        "Equality" | "Eq" => "eq",
        "Unequality" | "Ne" => "ne",
        "StrictLessThan" => "lt",
        "LessThan" => "le",
        "StrictGreaterThan" => "gt",
        "GreaterThan" => "ge",
        other => other,
    }
}

fn on_sizes(name: &str, sizes: &[Dim], all_bools: bool) -> Option<Number> {
    let exponent = |size: &Dim| size.as_const().filter(|exponent| (0..=MAX_EXPONENT).contains(exponent));
    Some(Number::Int(match (name, sizes) {
        ("not", [a]) => return compare("eq", a),
        ("and", [a, b]) if all_bools => return Some(Number::Bool(a.minimum(b))),
        ("or", [a, b]) if all_bools => return Some(Number::Bool(a.maximum(b))),
        ("and", [a, b]) => common_bits(a, b)?,
        ("or", [a, b]) => a + b - common_bits(a, b)?,
        ("xor", [a, b]) => a + b - common_bits(a, b)? * 2,
        ("pos" | "floor" | "ceil" | "trunc" | "round", [a]) => a.clone(),
        ("neg", [a]) => -a,
        ("abs", [a]) => a.abs(),
        ("add", [a, b]) => a + b,
        ("sub", [a, b]) => a - b,
        ("mul", [a, b]) => a * b,
        ("floordiv", [a, b]) => a.floor_div(b),
        ("CeilDiv", [a, b]) => a.ceil_div(b),
        ("mod", [a, b]) => a.modulo(b),
        ("ModularIndexing", [a, divisor, modulus]) => a.floor_div(divisor).modulo(modulus),
        ("min", [a, b]) => a.minimum(b),
        ("max", [a, b]) => a.maximum(b),
        ("lshift", [a, b]) => a * (1i64 << exponent(b)?),
        ("rshift", [a, b]) => a.floor_div(&(1i64 << exponent(b)?).into()),
        ("pow", [a, b]) => (0..exponent(b)?)
            .try_fold(Dim::from(1), |power, _| (power.atom_count() <= MAX_EXPRESSION).then(|| power * a))?,
        ("where", [condition, a, b]) => b + condition * (a - b),
        (_, [a, b]) => return compare(name, &(a - b)),
        _ => return None,
    }))
}

/// `a & b`, as a sum over the bits that either may have.
fn common_bits(a: &Dim, b: &Dim) -> Option<Dim> {
    let is_bool = |x: &Dim| matches!(x.range(), (0.., ..=1));
    let low_bits =
        |x: &Dim, mask: &Dim| Some(x.modulo(&Some(mask.as_usize()? + 1).filter(|n| n.is_power_of_two())?.into()));
    if let Some(simple) = low_bits(a, b).or_else(|| low_bits(b, a)) {
        return Some(simple);
    }
    if is_bool(a) && is_bool(b) {
        return Some(a.minimum(b));
    }
    let width = |x: &Dim| [x.range().0, x.range().1].map(|end| 64 - end.max(!end).leading_zeros()).into_iter().max();
    let width = width(a).max(width(b)).filter(|&width| i64::from(width) <= MAX_EXPONENT)?;
    let above = |x: &Dim, bit: u32| x.floor_div(&(1i64 << bit).into());
    let both = |bit| above(a, bit).modulo(&2.into()) * above(b, bit).modulo(&2.into()) * (1i64 << bit);
    // What is left above is 0, or -1 for a negative number.
    Some((0..width).map(both).sum::<Dim>() - above(a, width) * above(b, width) * (1i64 << width))
}

/// Compares two numbers by their difference.
fn compare(name: &str, gap: &Dim) -> Option<Number> {
    let differs = || gap.abs().minimum(&1.into());
    Some(Number::Bool(match name {
        "eq" => -differs() + 1,
        "ne" => differs(),
        "ge" => gap.step(),
        "gt" => (gap - 1).step(),
        "le" => (-gap).step(),
        "lt" => (-gap - 1).step(),
        _ => return None,
    }))
}

fn on_literals(name: &str, literals: &[f64]) -> Option<Number> {
    Some(Number::Float(match (name, literals) {
        ("floor", &[a]) => return Some((a.floor() as i64).into()),
        ("ceil", &[a]) => return Some((a.ceil() as i64).into()),
        ("trunc", &[a]) => return Some((a as i64).into()),
        ("round", &[a]) => return Some((a.round_ties_even() as i64).into()),
        ("float" | "pos", &[a]) => a,
        ("neg", &[a]) => -a,
        ("abs", &[a]) => a.abs(),
        ("sqrt", &[a]) => a.sqrt(),
        ("log2", &[a]) => a.log2(),
        ("add", &[a, b]) => a + b,
        ("sub", &[a, b]) => a - b,
        ("mul", &[a, b]) => a * b,
        ("truediv", &[a, b]) => a / b,
        ("floordiv", &[a, b]) => (a / b).floor(),
        ("pow", &[a, b]) => a.powf(b),
        ("min", &[a, b]) => a.min(b),
        ("max", &[a, b]) => a.max(b),
        (_, &[a, b]) => return compare(name, &(a.partial_cmp(&b)? as i64).into()),
        _ => return None,
    }))
}

/// Computes with tensors. A result that Python has as an integer or a bool is then read as a size.
fn on_tensors(b: &mut Builder, name: &str, arguments: &[Number]) -> Result<Option<Number>> {
    let Some(single) = computed(b, name, arguments, DType::F32)? else { return Ok(None) };
    let of_sizes = !arguments.iter().any(|argument| matches!(argument, Number::Data(_)));
    let double = if of_sizes { computed(b, name, arguments, DType::F64)? } else { None };
    let exact = double.unwrap_or(single);
    Ok(Some(match name {
        _ if b.dtype(exact) == DType::Bool => Number::Bool(b.item(exact)?),
        "floor" | "ceil" | "trunc" | "round" => Number::Int(b.cast(exact, DType::I64).and_then(|whole| b.item(whole))?),
        _ => double.map_or(Number::Data(single), |double| Number::OfSizes { single, double }),
    }))
}

fn computed(b: &mut Builder, name: &str, arguments: &[Number], dtype: DType) -> Result<Option<Value>> {
    let operands = arguments.iter().map(|argument| argument.tensor(b, dtype)).collect::<Result<Vec<_>>>()?;
    let has_float = arguments.iter().any(|argument| argument.size().is_none());
    let binary = match name {
        "truediv" => Some(Binary::Div),
        "floordiv" => Some(Binary::FloorDiv),
        _ => Binary::from_name(name).filter(|_| has_float),
    };
    match (&operands[..], Unary::from_name(name), binary) {
        (&[x], ..) if matches!(name, "float" | "pos") => Ok(Some(x)),
        (&[x], Some(op), _) => b.unary(op, x).map(Some),
        (&[x, y], _, Some(op)) => b.binary(op, x, y).map(Some),
        _ => Ok(None),
    }
}
