//! What a mask picks has a size that only a run finds. If it is then changed elementwise, and written back or summed,
//! the same can be done in every place, and the size is never needed.

use std::collections::HashMap;

use latite_ir::{Builder, Dim, Op, Result, Symbol, Value};

/// How many elementwise ops may lie between the picking and its use.
const MAX_DEPTH: usize = 64;

/// The mask that picked the rows of `x`, and `x` as it would be for all the mask's places. The mask has axes of extent
/// 1 for those of a row.
pub fn unpicked(b: &mut Builder, x: Value) -> Result<Option<(Value, Value)>> {
    let Some(count) = b.shape(x).first().and_then(Dim::as_symbol).cloned() else { return Ok(None) };
    let mut walk = Walk { count, rank: b.rank(x), mask: None, done: HashMap::new() };
    let Some((whole, mask)) = walk.spread(b, x, MAX_DEPTH)?.zip(walk.mask) else { return Ok(None) };
    let shape = [b.shape(mask), &vec![Dim::from(1); walk.rank - 1]].concat();
    Ok(Some((b.cast(mask, latite_ir::DType::Bool).and_then(|mask| b.reshape(mask, &shape))?, whole)))
}

struct Walk {
    count: Symbol,
    rank: usize,
    mask: Option<Value>,
    done: HashMap<Value, Option<Value>>,
}

impl Walk {
    fn spread(&mut self, b: &mut Builder, x: Value, depth: usize) -> Result<Option<Value>> {
        if let Some(&whole) = self.done.get(&x) {
            return Ok(whole);
        }
        let node = b.node(x).clone();
        let whole = match &node.op {
            _ if !node.symbols().contains(&self.count) => Some(x).filter(|_| node.ty.rank() < self.rank),
            _ if depth == 0 || node.ty.rank() != self.rank => None,
            Op::Gather { axis: 0, .. } => self.picked_from(b, &node.inputs),
            op if op.is_elementwise() => {
                let operands = node.inputs.iter().map(|&input| self.spread(b, input, depth - 1));
                let operands = operands.collect::<Result<Option<Vec<_>>>>()?;
                operands.and_then(|operands| b.add(op.clone(), &operands).ok())
            }
            _ => None,
        };
        self.done.insert(x, whole);
        Ok(whole)
    }

    /// The data of a gather, if its indices are the places of the mask and it has the mask's shape.
    fn picked_from(&mut self, b: &Builder, operands: &[Value]) -> Option<Value> {
        let (&data, indices) = operands.split_first()?;
        let mask = mask_behind(b, indices).filter(|&(_, count)| *count == self.count)?.0;
        self.mask = Some(mask);
        b.shape(data).starts_with(b.shape(mask)).then_some(data)
    }
}

/// The mask and its count, if `indices` are the coordinates of its places, one for each axis.
pub fn mask_behind<'b>(b: &'b Builder, indices: &[Value]) -> Option<(Value, &'b Symbol)> {
    let found = |(axis, &index): (usize, &Value)| {
        let column = *b.node(index).inputs.first().filter(|_| matches!(b.op(index), Op::Reshape(_)))?;
        match b.op(column) {
            Op::Slice { axis: 1, start, .. } if start.is(axis as i64) => Some(b.node(column).inputs[0]),
            _ => (indices.len() == 1).then_some(column),
        }
    };
    let all: Vec<Value> = indices.iter().enumerate().map(found).collect::<Option<_>>()?;
    let Op::NonZero(count) = b.op(*all.first()?) else { return None };
    let mask = b.node(all[0]).inputs[0];
    let whole = indices.iter().all(|&index| b.shape(index) == [Dim::from(count)]) && b.rank(mask) == indices.len();
    (whole && all.iter().all(|&found| found == all[0])).then_some((mask, count))
}
