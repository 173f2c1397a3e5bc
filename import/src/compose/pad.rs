//! Padding of several axes, where a negative count crops.

use latite_ir::{Builder, Dim, Op, PadMode, Result, Value};

/// Takes `(axis, before, after)` for each axis. `fill` has one element, is zero if absent, and serves only
/// [`PadMode::Constant`].
pub fn pad(
    b: &mut Builder,
    mut x: Value,
    counts: &[(usize, Dim, Dim)],
    mode: PadMode,
    fill: Option<Value>,
) -> Result<Value> {
    let fill = match (mode, fill) {
        (PadMode::Constant, None) => Some(b.scalar(b.dtype(x), 0)),
        (PadMode::Constant, Some(fill)) => Some(b.reshape(fill, &[]).and_then(|fill| b.cast(fill, b.dtype(x)))?),
        _ => None,
    };
    let positive = |count: &Dim| count.maximum(&0.into());
    for (axis, before, after) in counts {
        let len = b.extent(x, *axis)? + before + after;
        // Only wrapping crops first. Otherwise one end may be cropped past the other's padding.
        let mut skipped = positive(&-before);
        if mode == PadMode::Wrap {
            x = b.narrow(x, *axis, std::mem::take(&mut skipped), &len - positive(before) - positive(after))?;
        }
        let op = Op::Pad { axis: *axis, before: positive(before), after: positive(after), mode };
        if !(positive(before) + positive(after)).is(0) {
            x = b.add(op, &[x].into_iter().chain(fill).collect::<Vec<_>>())?;
        }
        x = b.narrow(x, *axis, skipped, len)?;
    }
    Ok(x)
}
