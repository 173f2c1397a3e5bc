//! Each op's attributes, both ways: `key=value` pairs in a fixed order.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::cursor::Cursor;
use super::literals::{Scope, boolean, dtype, float};
use super::{Name, joined};
use crate::{Binary, Bounds, Cell, Combine, Composite, ConvAxis, Foreign, NormKind, Op, PadMode, Result, Unary};

/// Writes a space before each pair.
pub(super) fn write_attributes(f: &mut fmt::Formatter<'_>, op: &Op) -> fmt::Result {
    match op {
        Op::Input(_) | Op::State(_) | Op::Const(_) | Op::Unary(_) | Op::Binary(_) | Op::Select | Op::MatMul => Ok(()),
        Op::Iota(len) => write!(f, " len={len}"),
        Op::Sizes(dims) => write!(f, " of=[{}]", joined(dims)),
        Op::Cast(to) | Op::Bitcast(to) => write!(f, " to={to}"),
        Op::Reshape(shape) | Op::Expand(shape) => write!(f, " shape=[{}]", joined(shape)),
        Op::Permute(order) => write!(f, " order={order:?}"),
        Op::Slice { axis, start, step, len } => write!(f, " axis={axis} start={start} step={step} len={len}"),
        Op::Windows { axis, size, step, dilation } => {
            write!(f, " axis={axis} size={size} step={step} dilation={dilation}")
        }
        Op::Concat { axis } => write!(f, " axis={axis}"),
        Op::Pad { axis, before, after, mode } => write!(f, " axis={axis} before={before} after={after} mode={mode}"),
        Op::Gather { axis, bounds } | Op::Scatter { axis, bounds, combine: None } => {
            write!(f, " axis={axis} bounds={bounds}")
        }
        Op::Scatter { axis, bounds, combine: Some(combine) } => {
            write!(f, " axis={axis} bounds={bounds} combine={combine}")
        }
        Op::Reduce { combine, axes } => write!(f, " combine={combine} axes={axes:?}"),
        Op::ArgReduce { greatest, axis } => write!(f, " greatest={greatest} axis={axis}"),
        Op::Scan { combine, axis } => write!(f, " combine={combine} axis={axis}"),
        Op::ArgSort { descending, axis } => write!(f, " descending={descending} axis={axis}"),
        Op::Softmax { log, axis } => write!(f, " log={log} axis={axis}"),
        Op::Norm { kind, axes, epsilon } => write!(f, " kind={kind} axes={axes:?} epsilon={epsilon}"),
        Op::Conv { axes, groups } => {
            let axes = axes.iter().map(|ConvAxis { stride, dilation, spread, before, after }| {
                format!("(stride={stride} dilation={dilation} spread={spread} before={before} after={after})")
            });
            write!(f, " axes=[{}] groups={groups}", joined(axes))
        }
        Op::Attention { scale, empty_is_nan } => write!(f, " scale={scale} empty_is_nan={empty_is_nan}"),
        Op::Rotary { interleaved } => write!(f, " interleaved={interleaved}"),
        Op::Dequantize { block } => write!(f, " block={block:?}"),
        Op::Recurrent(cell) => write!(f, " cell={cell}"),
        Op::Item(symbol) | Op::NonZero(symbol) | Op::Suppress(symbol) => write!(f, " symbol={symbol}"),
        Op::Foreign(foreign) if op.composite().is_some() => {
            let mut numbers = foreign.attributes.iter().flat_map(|(key, values)| Some((Name(key), values.first()?.0)));
            numbers.try_for_each(|(key, value)| write!(f, " {key}={value}"))?;
            write!(f, " type={}", foreign.ty)
        }
        Op::Foreign(foreign) => {
            let Foreign { name, result, attributes, ty } = &**foreign;
            let attributes = attributes.iter().map(|(key, values)| format!("{}=[{}]", Name(key), joined(values)));
            write!(f, " name={} result={result} attributes=[{}] type={ty}", Name(name), joined(attributes))
        }
    }
}

/// Reads the attributes of the op called `name`. `None` if there is no such op.
pub(super) fn parse_op(name: &str, text: &mut Cursor<'_>, scope: &mut Scope) -> Result<Option<Op>> {
    let count = |text: &mut Cursor<'_>| text.integer::<usize>();
    let counts = |text: &mut Cursor<'_>| text.bracketed(Cursor::integer::<usize>);
    let combine = |text: &mut Cursor<'_>| text.one_of("sum, prod, min or max", Combine::from_name);
    let bounds = |text: &mut Cursor<'_>| {
        let read = |text: &mut Cursor<'_>| text.one_of("strict, signed or ignore", Bounds::from_name);
        optional(text, "bounds", Bounds::Strict, read)
    };
    Ok(Some(match name {
        "select" => Op::Select,
        "matmul" => Op::MatMul,
        "iota" => Op::Iota(required(text, "len", |text| scope.dim(text))?),
        "sizes" => Op::Sizes(required(text, "of", |text| scope.dims(text))?),
        "cast" => Op::Cast(required(text, "to", dtype)?),
        "bitcast" => Op::Bitcast(required(text, "to", dtype)?),
        "reshape" => Op::Reshape(required(text, "shape", |text| scope.shape(text))?),
        "expand" => Op::Expand(required(text, "shape", |text| scope.shape(text))?),
        "permute" => Op::Permute(required(text, "order", counts)?),
        "slice" => Op::Slice {
            axis: required(text, "axis", count)?,
            start: optional(text, "start", 0.into(), |text| scope.dim(text))?,
            step: optional(text, "step", 1.into(), |text| scope.dim(text))?,
            len: required(text, "len", |text| scope.dim(text))?,
        },
        "windows" => Op::Windows {
            axis: required(text, "axis", count)?,
            size: required(text, "size", |text| scope.dim(text))?,
            step: optional(text, "step", 1, count)?,
            dilation: optional(text, "dilation", 1, count)?,
        },
        "concat" => Op::Concat { axis: required(text, "axis", count)? },
        "pad" => Op::Pad {
            axis: required(text, "axis", count)?,
            before: optional(text, "before", 0.into(), |text| scope.dim(text))?,
            after: optional(text, "after", 0.into(), |text| scope.dim(text))?,
            mode: optional(text, "mode", PadMode::Constant, |text| text.one_of("a pad mode", PadMode::from_name))?,
        },
        "gather" => Op::Gather { axis: required(text, "axis", count)?, bounds: bounds(text)? },
        "scatter" => Op::Scatter {
            axis: required(text, "axis", count)?,
            bounds: bounds(text)?,
            combine: optional(text, "combine", None, |text| combine(text).map(Some))?,
        },
        "reduce" => Op::Reduce { combine: required(text, "combine", combine)?, axes: required(text, "axes", counts)? },
        "arg_reduce" => {
            Op::ArgReduce { greatest: optional(text, "greatest", true, boolean)?, axis: required(text, "axis", count)? }
        }
        "scan" => Op::Scan { combine: required(text, "combine", combine)?, axis: required(text, "axis", count)? },
        "arg_sort" => Op::ArgSort {
            descending: optional(text, "descending", false, boolean)?,
            axis: required(text, "axis", count)?,
        },
        "softmax" => Op::Softmax { log: optional(text, "log", false, boolean)?, axis: required(text, "axis", count)? },
        "norm" => Op::Norm {
            kind: required(text, "kind", |text| text.one_of("layer or rms", NormKind::from_name))?,
            axes: required(text, "axes", counts)?,
            epsilon: required(text, "epsilon", float)?,
        },
        "conv" => Op::Conv {
            axes: required(text, "axes", |text| text.bracketed(|text| conv_axis(text, scope)))?,
            groups: optional(text, "groups", 1, count)?,
        },
        "attention" => Op::Attention {
            scale: required(text, "scale", float)?,
            empty_is_nan: optional(text, "empty_is_nan", false, boolean)?,
        },
        "rotary" => Op::Rotary { interleaved: optional(text, "interleaved", false, boolean)? },
        "dequantize" => Op::Dequantize { block: required(text, "block", counts)? },
        "recurrent" => Op::Recurrent(required(text, "cell", |text| text.one_of("a cell", Cell::from_name))?),
        "item" => Op::Item(required(text, "symbol", |text| scope.symbol(text))?),
        "nonzero" => Op::NonZero(required(text, "symbol", |text| scope.symbol(text))?),
        "suppress" => Op::Suppress(required(text, "symbol", |text| scope.symbol(text))?),
        "foreign" => Op::Foreign(Arc::new(Foreign {
            name: required(text, "name", Cursor::name)?,
            result: optional(text, "result", 0, count)?,
            attributes: optional(text, "attributes", Vec::new(), |text| {
                text.bracketed(|text| Ok((text.name()?, text.expect("=").and_then(|()| text.bracketed(float))?)))
            })?,
            ty: required(text, "type", |text| scope.ty(text))?,
        })),
        _ if Composite::named(name, |_| None).is_some() => return composite(name, text, scope),
        _ => return Ok(Unary::from_name(name).map(Op::Unary).or(Binary::from_name(name).map(Op::Binary))),
    }))
}

/// Numeric attributes in any order, and then the type.
fn composite(name: &str, text: &mut Cursor<'_>, scope: &mut Scope) -> Result<Option<Op>> {
    let mut attributes = HashMap::new();
    while !text.keyword_then("type", "=") {
        attributes.insert(text.name()?, text.expect("=").and_then(|()| float(text))?.0);
    }
    let ty = scope.ty(text)?;
    Ok(Composite::named(name, |key| attributes.get(key).copied()).map(|composite| composite.op(ty)))
}

fn conv_axis(text: &mut Cursor<'_>, scope: &mut Scope) -> Result<ConvAxis> {
    text.expect("(")?;
    let axis = ConvAxis {
        stride: optional(text, "stride", 1, Cursor::integer)?,
        dilation: optional(text, "dilation", 1, Cursor::integer)?,
        spread: optional(text, "spread", 1, Cursor::integer)?,
        before: optional(text, "before", 0.into(), |text| scope.dim(text))?,
        after: optional(text, "after", 0.into(), |text| scope.dim(text))?,
    };
    text.expect(")").map(|()| axis)
}

fn required<'a, T>(text: &mut Cursor<'a>, key: &str, read: impl FnOnce(&mut Cursor<'a>) -> Result<T>) -> Result<T> {
    if text.keyword_then(key, "=") { read(text) } else { Err(text.expected(&format!("`{key}=`"))) }
}

fn optional<'a, T>(
    text: &mut Cursor<'a>,
    key: &str,
    default: T,
    read: impl FnOnce(&mut Cursor<'a>) -> Result<T>,
) -> Result<T> {
    if text.keyword_then(key, "=") { read(text) } else { Ok(default) }
}
