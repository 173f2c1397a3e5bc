//! Lets a decoding step attend to its own key and value before they are in the cache, so that storing them is not one
//! more dispatch to wait for.

use latite_ir::{Binary, Bounds, Builder, DType, Op, Value};

use super::Legalizer;
use crate::coords::operand_axis;
use crate::{Newest, Result};

/// The axis of an attention's keys and values that counts them.
const KEY_AXIS: usize = 2;

/// Keys or values that are a view of a state, in which one row has just been replaced.
struct Cache {
    scatter: Value,
    /// From the scatter outwards.
    views: Vec<Op>,
}

impl Cache {
    fn behind(b: &Builder, mut value: Value) -> Option<Self> {
        let (mut axis, mut views) = (KEY_AXIS, Vec::new());
        loop {
            match (b.op(value), &b.node(value).inputs[..]) {
                (op @ (Op::Permute(_) | Op::Reshape(_) | Op::Cast(_)), &[x]) => {
                    (axis, value) = (operand_axis(b, value, x, axis)?, x);
                    views.insert(0, op.clone());
                }
                (&Op::Scatter { axis: along, combine: None, bounds }, &[data, _, index]) => {
                    let is_one_row = along == axis && b.rank(index) == 1 && b.shape(index)[0].is(1);
                    let suits = bounds != Bounds::Ignore && matches!(b.op(data), Op::State(_));
                    return (is_one_row && suits).then_some(Self { scatter: value, views });
                }
                _ => return None,
            }
        }
    }

    /// The views of the state as it was, and of one that holds the new row everywhere.
    fn old_and_new(&self, b: &mut Builder) -> Result<[Value; 2]> {
        let scatter = b.node(self.scatter).clone();
        let everywhere = b.expand(scatter.inputs[1], &scatter.ty.shape)?;
        let mut seen = |x: Value| self.views.iter().try_fold(x, |x, view| b.add(view.clone(), &[x]));
        Ok([seen(scatter.inputs[0])?, seen(everywhere)?])
    }
}

impl Legalizer<'_> {
    /// If `inputs` are one query and caches that have just been written: makes them the caches as they were, and gives
    /// what those lack.
    pub(super) fn split_off_newest(&mut self, inputs: &mut [Value]) -> Result<Option<Newest>> {
        let b = &mut self.builder;
        let (Some(keys), Some(values)) = (Cache::behind(b, inputs[1]), Cache::behind(b, inputs[2])) else {
            return Ok(None);
        };
        let (index, length) = (b.node(keys.scatter).inputs[2], b.shape(inputs[1])[KEY_AXIS].clone());
        if !b.shape(inputs[0])[2].is(1) || b.node(values.scatter).inputs[2] != index {
            return Ok(None);
        }
        let ([old_keys, key], [old_values, value]) = (keys.old_and_new(b)?, values.old_and_new(b)?);
        inputs[1..3].copy_from_slice(&[old_keys, old_values]);
        // The scatters report an index that is out of range.
        let (index, length) = (b.cast(index, DType::I32)?, b.size_scalar(DType::I32, &length)?);
        let (is_negative, from_end) = (b.binary_scalar(Binary::Lt, index, 0)?, b.plus(index, length)?);
        Ok(Some(Newest { place: b.select(is_negative, from_end, index)?, key, value }))
    }
}
