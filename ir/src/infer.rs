//! Each op's type rule. Extents that must agree must be the same expression.

use crate::{Binary, Combine, ConvAxis, DType, Dim, Error, MAX_RANK, Op, PadMode, Result, Type, Unary};

type Checked<T> = std::result::Result<T, String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

impl Op {
    /// The result's type. `Input` and `State` have none of their own: the graph gives it.
    pub fn infer(&self, operands: &[&Type]) -> Result<Type> {
        let checked = infer(self, operands).and_then(|ty| {
            require!(ty.rank() <= MAX_RANK, "the result has {} axes, and the limit is {MAX_RANK}", ty.rank());
            require!(ty.shape.iter().all(|extent| extent.range().1 >= 0), "the result {ty} has a negative extent");
            Ok(ty)
        });
        checked.map_err(|problem| {
            let types: Vec<String> = operands.iter().map(|ty| ty.to_string()).collect();
            Error::operands(self.name(), format!("{problem} (operands: {})", types.join(", ")))
        })
    }
}

fn infer(op: &Op, operands: &[&Type]) -> Checked<Type> {
    let typed = |dtype, shape| Ok(Type { dtype, shape });
    match (op, operands) {
        (Op::Const(tensor), []) => Ok(tensor.ty()),
        (Op::Iota(len), []) => typed(DType::I64, vec![len.clone()]),
        (Op::Sizes(dims), []) => typed(DType::I64, vec![dims.len().into()]),
        (Op::Foreign(foreign), _) => {
            op.composite().map_or(Ok(()), |composite| composite.check(operands, &foreign.ty))?;
            Ok(foreign.ty.clone())
        }
        (Op::Unary(op), [x]) => typed(unary(*op, x.dtype)?, x.shape.clone()),
        (Op::Binary(op), [a, b]) => typed(binary(*op, a.dtype, b.dtype)?, broadcast(operands)?),
        (Op::Select, [condition, a, b]) => {
            require!(condition.dtype == DType::Bool, "the condition must be a bool");
            typed(same_dtype(&[a, b])?, broadcast(operands)?)
        }
        (Op::Cast(to), [x]) => typed(*to, x.shape.clone()),
        (Op::Bitcast(to), [x]) => {
            require!(to.size() == x.dtype.size() && ![*to, x.dtype].contains(&DType::Bool), "cannot be read as {to}");
            typed(*to, x.shape.clone())
        }
        (_, [x]) if op.is_view() => typed(x.dtype, view(op, x)?),
        (Op::Concat { axis }, [first, ..]) => {
            let rest = with_extent(first, *axis, 0.into())?;
            for part in operands {
                require!(with_extent(part, *axis, 0.into())? == rest, "the parts differ outside axis {axis}");
            }
            with_extent(first, *axis, operands.iter().map(|part| &part.shape[*axis]).sum())
        }
        (Op::Pad { axis, before, after, mode }, [x, fill @ ..]) => {
            let fills = usize::from(*mode == PadMode::Constant);
            require!(fill.len() == fills && fill.iter().all(|fill| fill.rank() == 0), "needs {fills} scalar fill");
            require!(before.range().1 >= 0 && after.range().1 >= 0, "a count is negative");
            require!(fills == 1 || !extent(x, *axis)?.is(0), "an empty axis has nothing to repeat");
            same_dtype(operands)?;
            with_extent(x, *axis, extent(x, *axis)? + before + after)
        }
        (Op::Gather { axis, .. }, [data, indices @ ..]) => typed(data.dtype, gathered(data, *axis, indices)?),
        (Op::Scatter { axis, combine, .. }, [data, updates, indices @ ..]) => {
            fits(updates, &gathered(data, *axis, indices)?)?;
            combine.map_or(Ok(()), |combine| combinable(combine, data.dtype))?;
            typed(same_dtype(&[data, updates])?, data.shape.clone())
        }
        (_, [x]) => along_axes(op, x),
        _ => layer(op, operands),
    }
}

fn unary(op: Unary, dtype: DType) -> Checked<DType> {
    let allowed = match op {
        Unary::LogicalNot => return Ok(DType::Bool),
        Unary::Neg | Unary::Abs => dtype != DType::Bool,
        Unary::BitNot => !dtype.is_float(),
        _ => dtype.is_float(),
    };
    require!(allowed, "does not take {dtype}");
    Ok(dtype)
}

fn binary(op: Binary, dtype: DType, other: DType) -> Checked<DType> {
    require!(op.is_logical() || dtype == other, "the operands' dtypes differ");
    let allowed = match op {
        _ if op.is_logical() || op.is_comparison() => return Ok(DType::Bool),
        Binary::Min | Binary::Max => true,
        Binary::BitAnd | Binary::BitOr | Binary::BitXor => !dtype.is_float(),
        Binary::ShiftLeft | Binary::ShiftRight => dtype.is_int(),
        Binary::Atan2 => dtype.is_float(),
        _ => dtype != DType::Bool,
    };
    require!(allowed, "does not take {dtype}");
    Ok(dtype)
}

fn view(op: &Op, x: &Type) -> Checked<Vec<Dim>> {
    match op {
        Op::Reshape(shape) => {
            let gap = shape.iter().product::<Dim>() - x.elements();
            require!(gap.may_be_zero(), "{shape:?} holds another number of elements");
            Ok(shape.clone())
        }
        Op::Permute(order) => {
            let whole = order.len() == x.rank() && (0..x.rank()).all(|axis| order.contains(&axis));
            require!(whole, "{order:?} is not an order of the axes");
            Ok(order.iter().map(|&axis| x.shape[axis].clone()).collect())
        }
        Op::Expand(shape) => fits(x, shape).map(|()| shape.clone()),
        Op::Slice { axis, start, step, len } => {
            let extent = extent(x, *axis)?;
            let outside = |at: &Dim| at.range().1 < 0 || (at - extent).range().0 >= 0;
            let ends = [start.clone(), start + &(step * &(len - 1))];
            require!(len.range().0 <= 0 || !ends.iter().any(outside), "the slice leaves axis {axis}");
            Ok(with_extent(x, *axis, len.clone())?.shape)
        }
        Op::Windows { axis, size, step, dilation } => {
            let mut shape = with_extent(x, *axis, window_count(extent(x, *axis)?, size, *step, *dilation)?)?.shape;
            shape.push(size.clone());
            Ok(shape)
        }
        _ => Err("is not a view".into()),
    }
}

fn along_axes(op: &Op, x: &Type) -> Checked<Type> {
    let positions = |ty: Type| Type { dtype: DType::I64, ..ty };
    let collapsed = |axes: &[usize]| {
        require!(axes.is_sorted_by(|a, b| a < b), "the axes {axes:?} must ascend");
        axes.iter().try_fold(x.clone(), |ty, &axis| with_extent(&ty, axis, 1.into()))
    };
    match op {
        Op::Reduce { combine, axes } => combinable(*combine, x.dtype).and(collapsed(axes)),
        Op::Scan { combine, axis } => combinable(*combine, x.dtype).and(extent(x, *axis)).map(|_| x.clone()),
        Op::ArgReduce { axis, .. } => {
            require!(!extent(x, *axis)?.is(0), "axis {axis} is empty");
            collapsed(&[*axis]).map(positions)
        }
        Op::ArgSort { axis, .. } => extent(x, *axis).map(|_| positions(x.clone())),
        Op::Softmax { axis, .. } => floats(&[x]).and(extent(x, *axis)).map(|_| x.clone()),
        Op::Norm { axes, .. } => floats(&[x]).and(collapsed(axes)).map(|_| x.clone()),
        Op::Item(_) => {
            require!(!x.dtype.is_float() && x.elements().is(1), "needs one integer or bool");
            Ok(x.clone())
        }
        Op::NonZero(count) => Ok(Type::new(DType::I64, [Dim::from(count), x.rank().into()])),
        _ => Err("has the wrong number of operands".into()),
    }
}

fn layer(op: &Op, operands: &[&Type]) -> Checked<Type> {
    match (op, operands) {
        (Op::MatMul, [a, b]) => {
            let ([a_batch @ .., m, k], [b_batch @ .., b_k, n]) = (&a.shape[..], &b.shape[..]) else {
                return Err("needs operands of rank 2 or more".into());
            };
            require!(k == b_k, "the inner extents differ");
            require!(a.dtype != DType::Bool, "does not take bool");
            let batch = broadcast_shapes(a_batch, b_batch)?;
            Ok(Type::new(same_dtype(operands)?, batch.iter().chain([m, n])))
        }
        (Op::Conv { axes, groups }, [x, weight]) => conv(x, weight, axes, *groups),
        (Op::Attention { .. }, [q, k, v, mask @ ..]) if mask.len() <= 1 => {
            let ([b, h, l, d], [kb, g, s, kd], [vb, vg, vs, e]) = (&q.shape[..], &k.shape[..], &v.shape[..]) else {
                return Err("needs q, k and v of rank 4".into());
            };
            require!([b, b, g, s, d] == [kb, vb, vg, vs, kd], "q, k and v do not agree");
            require!(!g.is(0) && h.modulo(g).is(0), "{h} heads do not divide into {g} groups");
            for mask in mask {
                require!(mask.dtype == DType::Bool || mask.dtype == q.dtype, "the mask must be bool or {}", q.dtype);
                fits(mask, &[b, h, l, s].map(Dim::clone))?;
            }
            Ok(Type::new(floats(&[q, k, v])?, [b, h, l, e]))
        }
        (Op::Rotary { .. }, [x, cos, sin]) => {
            require!(x.shape.last().is_some_and(|last| last.modulo(&2.into()).is(0)), "the last axis must be even");
            floats(operands).and(fits(cos, &x.shape)).and(fits(sin, &x.shape)).map(|()| (*x).clone())
        }
        (Op::Dequantize { block }, [q, scale, zero]) => {
            require!(q.dtype.is_int() && zero.dtype != DType::Bool, "needs integer values and a numeric zero");
            require!([block.len(), scale.rank(), zero.rank()] == [q.rank(); 3], "the ranks differ");
            for (axis, &size) in block.iter().enumerate() {
                let blocks = q.shape[axis].ceil_div(&size.into());
                let covers = |table: &Type| table.shape[axis].is(1) || table.shape[axis] == blocks;
                require!(size > 0 && covers(scale) && covers(zero), "axis {axis} needs {blocks} scales and zeros");
            }
            Ok(Type::new(floats(&[scale])?, &q.shape))
        }
        (Op::Recurrent(cell), [x, weight, bias, initial]) => {
            let ([steps, batch, gated], [_, hidden]) = (&x.shape[..], &weight.shape[..]) else {
                return Err("needs an input of rank 3 and a weight of rank 2".into());
            };
            let carried = Dim::from(cell.carried());
            let agree = *gated == hidden * &Dim::from(cell.gates())
                && weight.shape[0] == *gated
                && bias.shape.iter().eq([gated])
                && initial.shape.iter().eq([&carried, batch, hidden]);
            require!(agree, "the shapes do not make a {cell} cell");
            Ok(Type::new(floats(operands)?, [&carried, steps, batch, hidden]))
        }
        (Op::Suppress(count), [boxes, scores, limits @ ..]) if limits.len() == 3 => {
            let agree = matches!((&boxes.shape[..], &scores.shape[..]),
                ([b, n, corners], [sb, _, sn]) if b == sb && n == sn && corners.is(4));
            require!(agree && limits.iter().all(|limit| limit.rank() == 0), "needs boxes, scores and three scalars");
            floats(&[boxes]).and(floats(&[scores]))?;
            Ok(Type::new(DType::I64, [Dim::from(count), 3.into()]))
        }
        _ => Err("has the wrong number of operands".into()),
    }
}

fn conv(x: &Type, weight: &Type, axes: &[ConvAxis], groups: usize) -> Checked<Type> {
    require!([x.rank(), weight.rank()] == [axes.len() + 2; 2], "needs operands of rank {}", axes.len() + 2);
    let grouped = groups > 0 && weight.shape[0].modulo(&groups.into()).is(0);
    require!(grouped && x.shape[1] == &weight.shape[1] * &groups.into(), "the channels do not fit {groups} groups");
    let mut shape = vec![x.shape[0].clone(), weight.shape[0].clone()];
    for (axis, (extent, size)) in axes.iter().zip(x.shape[2..].iter().zip(&weight.shape[2..])) {
        require!(axis.spread > 0, "the spread must be positive");
        let padded = (extent - 1) * Dim::from(axis.spread) + 1 + &axis.before + &axis.after;
        shape.push(window_count(&padded, size, axis.stride, axis.dilation)?);
    }
    require!(x.dtype != DType::Bool, "does not take bool");
    Ok(Type { dtype: same_dtype(&[x, weight])?, shape })
}

fn window_count(extent: &Dim, size: &Dim, step: usize, dilation: usize) -> Checked<Dim> {
    require!(step > 0 && dilation > 0, "the step and the dilation must be positive");
    Ok((extent - &((size - 1) * Dim::from(dilation)) - 1).floor_div(&step.into()) + 1)
}

fn gathered(data: &Type, axis: usize, indices: &[&Type]) -> Checked<Vec<Dim>> {
    require!(!indices.is_empty() && indices.iter().all(|index| index.dtype.is_int()), "needs integer indices");
    let end = axis.saturating_add(indices.len());
    require!(end <= data.rank(), "indexes more axes than the data has");
    Ok([&data.shape[..axis], &broadcast(indices)?, &data.shape[end..]].concat())
}

fn extent(x: &Type, axis: usize) -> Checked<&Dim> {
    x.shape.get(axis).ok_or_else(|| format!("there is no axis {axis}"))
}

fn with_extent(x: &Type, axis: usize, new: Dim) -> Checked<Type> {
    extent(x, axis)?;
    let mut ty = x.clone();
    ty.shape[axis] = new;
    Ok(ty)
}

fn same_dtype(operands: &[&Type]) -> Checked<DType> {
    require!(operands.iter().all(|ty| ty.dtype == operands[0].dtype), "the operands' dtypes differ");
    Ok(operands[0].dtype)
}

fn floats(operands: &[&Type]) -> Checked<DType> {
    require!(operands[0].dtype.is_float(), "takes only floats");
    same_dtype(operands)
}

fn combinable(combine: Combine, dtype: DType) -> Checked<()> {
    require!(
        dtype != DType::Bool || matches!(combine, Combine::Min | Combine::Max),
        "cannot take the {combine} of bools"
    );
    Ok(())
}

pub(crate) fn fits(x: &Type, shape: &[Dim]) -> Checked<()> {
    require!(broadcast_shapes(&x.shape, shape)? == shape, "{x} does not broadcast to {shape:?}");
    Ok(())
}

fn broadcast(operands: &[&Type]) -> Checked<Vec<Dim>> {
    operands.iter().try_fold(Vec::new(), |shape, ty| broadcast_shapes(&shape, &ty.shape))
}

fn broadcast_shapes(a: &[Dim], b: &[Dim]) -> Checked<Vec<Dim>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = long.to_vec();
    for (extent, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if extent.is(1) {
            *extent = other.clone();
        }
        require!(other.is(1) || other == extent, "{a:?} and {b:?} do not broadcast");
    }
    Ok(shape)
}
