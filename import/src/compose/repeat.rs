//! Loops, whose body is added once.

use latite_ir::{Binary, Bounds, Builder, Control, DType, Dim, Error, MAX_LOOP_DEPTH, Node, Op, Type, Value};

use super::branch::known;
use super::index::{pick, put, stack, take};

/// A fixed count up to this is unrolled, so that passes fuse and the count costs nothing.
pub const SHORT: usize = 16;
/// The count of a loop that only its own condition ends.
pub const ENDLESS: i64 = 1 << 48;
/// A loop that may end early has room for all its rows from the start if they are at most this many. Else they grow.
const MOST_RESERVED_ROWS: i64 = 4096;

pub const ONE_SHAPE: &str =
    "the rows that a loop stacks, and the members of a sequence whose length varies, must have one shape";

/// An importer, for as long as it is adding a body.
pub trait Building {
    fn builder(&mut self) -> &mut Builder;
}

impl Building for Builder {
    fn builder(&mut self) -> &mut Builder {
        self
    }
}

/// What a pass starts from, or gives.
#[derive(Debug, Clone, Default)]
pub struct Pass {
    /// A bool of rank 0: whether the next pass is taken. `None` if only the count decides.
    pub goes_on: Option<Value>,
    pub carried: Vec<Value>,
    /// Those of all passes are stacked along a new first axis.
    pub rows: Vec<Value>,
}

/// Adds a pass, given its number as an i64 of rank 0, and the carried values.
pub type Body<'a, B, E> = &'a mut dyn FnMut(&mut B, Value, &[Value]) -> Result<Pass, E>;

/// The part of `x` for a pass. In an unrolled loop it is a view.
pub fn part(b: &mut Builder, x: Value, number: Value, axis: usize) -> Result<Value, Error> {
    match b.constant_of(number).and_then(|number| number.element(0)) {
        Some(number) => pick(b, x, axis, number.to_i128() as i64),
        None => take(b, x, number, axis, Bounds::Strict),
    }
}

/// As [`repeat`] with no early end, where a short loop is unrolled.
pub fn scan<B: Building, E: From<Error>>(
    host: &mut B,
    count: &Dim,
    initial: &[Value],
    body: Body<B, E>,
) -> Result<Pass, E> {
    let mut pass = Pass { carried: initial.to_vec(), ..Pass::default() };
    let Some(count) = count.as_usize().filter(|count| (1..=SHORT).contains(count)) else {
        return repeat(host, count, pass, body);
    };
    let mut columns: Vec<Vec<Value>> = Vec::new();
    for number in 0..count {
        let number = host.builder().scalar(DType::I64, number as i64);
        pass = body(host, number, &pass.carried)?;
        columns.resize(pass.rows.len(), Vec::new());
        columns.iter_mut().zip(&pass.rows).for_each(|(column, &row)| column.push(row));
    }
    pass.rows = columns.iter().map(|column| stack(host.builder(), column, 0)).collect::<Result<_, _>>()?;
    Ok(pass)
}

/// Gives the last carried values and the stacked rows. The body is tried again for as long as it turns out to change an
/// extent that was taken to be fixed.
pub fn repeat<B: Building, E: From<Error>>(
    host: &mut B,
    count: &Dim,
    start: Pass,
    body: Body<B, E>,
) -> Result<Pass, E> {
    // What no pass changes is computed before the loop, and must not be unless a pass is taken.
    let b = host.builder();
    let starts = match start.goes_on {
        Some(flag) => known(b, flag).map_or_else(|| b.item(flag), |starts| Ok(i64::from(starts).into()))?,
        None => 1.into(),
    };
    let (count, guards) = (count.maximum(&0.into()), b.guards.len());
    let mut varying: Vec<Vec<bool>> = start.carried.iter().map(|&x| vec![false; host.builder().rank(x)]).collect();
    loop {
        let b = host.builder();
        let mut draft = Draft { id: b.fresh_loop(), first: b.nodes.len(), reached: b.entered(), pairs: Vec::new() };
        b.enter(&(count.minimum(&1.into()) * &starts));
        let tried = draft.open(b, &start, &varying).map_err(E::from).and_then(|(number, carried)| {
            let pass = body(host, number.value, &Vec::from_iter(carried.iter().map(|it| it.value)))?;
            Ok((number, carried, pass))
        });
        let b = host.builder();
        b.leave();
        let (number, carried, pass) = tried?;
        if pass.carried.len() != carried.len() || pass.goes_on.is_some() != start.goes_on.is_some() {
            return Err(Error::operands("loop", format!("its body must give {} carried values", carried.len())).into());
        }
        let mut is_settled = true;
        for ((old, &new), varying) in carried.iter().zip(&pass.carried).zip(&mut varying) {
            let (old, new) = (b.ty(old.value), b.ty(new));
            if (old.dtype, old.rank()) != (new.dtype, new.rank()) {
                let problem = format!("a pass turns a carried {old} into {new}, but dtype and rank must stay");
                return Err(Error::operands("loop", problem).into());
            }
            for (varies, _) in varying.iter_mut().zip(old.shape.iter().zip(&new.shape)).filter(|(_, (a, b))| a != b) {
                is_settled &= std::mem::replace(varies, true);
            }
        }
        if is_settled {
            return Ok(draft.close(b, (&count, &starts), &number, carried, pass)?);
        }
        b.forget_guards(guards);
    }
}

/// Whether an extent was found from data by one of `nodes`.
pub fn is_found(nodes: &[Node], extent: &Dim) -> bool {
    let symbols = extent.symbols();
    nodes.iter().filter_map(|node| node.op.defined_symbol()).any(|symbol| symbols.contains(symbol))
}

/// `all` with the shape of the rows of `like`, which any that it has must have already.
pub fn as_rows_like(b: &mut Builder, all: Value, like: Value) -> Result<Value, Error> {
    let length = b.extent(all, 0)?;
    let shape = [std::slice::from_ref(&length), &b.shape(like)[1..]].concat();
    for (own, new) in b.shape(all).to_vec().iter().zip(&shape) {
        b.guard((own - new) * length.minimum(&1.into()), ONE_SHAPE)?;
    }
    b.reshape(all, &shape)
}

/// A carried value.
struct Carried {
    value: Value,
    /// Its place among the loop's, and for each axis that varies, that of its extent.
    index: usize,
    extents: Vec<Option<usize>>,
}

struct Draft {
    id: usize,
    /// How many nodes came before the loop.
    first: usize,
    /// 1 unless the loop lies on a side that is not taken.
    reached: Dim,
    /// Each carried value and its next.
    pairs: Vec<[Value; 2]>,
}

impl Draft {
    /// The pass's number, and the model's carried values.
    fn open(&mut self, b: &mut Builder, start: &Pass, varying: &[Vec<bool>]) -> Result<(Carried, Vec<Carried>), Error> {
        if b.depth() > MAX_LOOP_DEPTH {
            return Err(Error::operands("loop", format!("loops and branches may lie at most {MAX_LOOP_DEPTH} deep")));
        }
        start.goes_on.map(|flag| self.carry(b, flag, &[])).transpose()?;
        let zero = b.scalar(DType::I64, 0);
        let number = self.carry(b, zero, &[])?;
        b.count_passes(number.value);
        let carried = start.carried.iter().zip(varying).map(|(&initial, varying)| self.carry(b, initial, varying));
        Ok((number, carried.collect::<Result<_, _>>()?))
    }

    /// An extent that varies is carried too, and read back in each pass.
    fn carry(&mut self, b: &mut Builder, initial: Value, varying: &[bool]) -> Result<Carried, Error> {
        let (mut ty, mut extents) = (b.ty(initial).clone(), Vec::new());
        for (extent, &varies) in ty.shape.iter_mut().zip(varying) {
            extents.push(varies.then_some(self.pairs.len()));
            if varies {
                let size = b
                    .size_scalar(DType::I64, &(&*extent * &self.reached))
                    .and_then(|first| self.carry(b, first, &[]))?;
                *extent = b.item_within(size.value, 0, None, extent.hint().max(SHORT as i64))?;
            }
        }
        Ok(Carried { extents, ..self.carry_as(b, initial, ty)? })
    }

    fn carry_as(&mut self, b: &mut Builder, initial: Value, ty: Type) -> Result<Carried, Error> {
        let index = self.pairs.len();
        let value = b.add(Control::Carry { id: self.id, index }.op(ty), &[initial])?;
        self.pairs.push([value; 2]);
        Ok(Carried { value, index, extents: Vec::new() })
    }

    fn close(
        mut self,
        b: &mut Builder,
        (count, starts): (&Dim, &Dim),
        number: &Carried,
        mut carried: Vec<Carried>,
        mut pass: Pass,
    ) -> Result<Pass, Error> {
        pass.goes_on.into_iter().for_each(|flag| self.pairs[0][1] = flag);
        self.pairs[number.index][1] = b.binary_scalar(Binary::Add, number.value, 1)?;
        let (own, is_ragged) =
            (carried.len(), Vec::from_iter(pass.rows.iter().map(|&row| self.found_axes(b, row).contains(&true))));
        for (&row, _) in pass.rows.iter().zip(&is_ragged).filter(|(_, is_ragged)| **is_ragged) {
            let (stack, next) = self.stack_found(b, row)?;
            carried.push(stack);
            pass.carried.push(next);
        }
        for (carried, &next) in carried.iter().zip(&pass.carried) {
            self.pairs[carried.index][1] = next;
            for (axis, index) in carried.extents.iter().enumerate().filter_map(|(axis, &it)| Some((axis, it?))) {
                self.pairs[index][1] = b.size_scalar(DType::I64, &b.extent(next, axis)?)?;
            }
        }
        let grows = pass.goes_on.is_some() && count.range().1 > MOST_RESERVED_ROWS;
        let room = (!grows).then_some(count);
        let even = pass.rows.iter().zip(&is_ragged).filter(|(_, is_ragged)| !**is_ragged);
        let stacks = even.map(|(&row, _)| self.stack(b, number.value, row, room)).collect::<Result<Vec<_>, _>>()?;

        let operands =
            [vec![b.add(Op::Sizes(vec![count * starts * &self.reached]), &[])?], self.pairs.concat()].concat();
        let repeat = Control::Repeat { id: self.id, exits: pass.goes_on.is_some() };
        let repeat = b.add(repeat.op(Type { dtype: DType::Bool, shape: Vec::new() }), &operands)?;
        let last = |b: &mut Builder, index: usize, ty: Type| b.add(Control::Last { index }.op(ty), &[repeat]);
        let last_size = |b: &mut Builder, index: usize, most: Option<i64>| {
            let size = last(b, index, b.ty(number.value).clone())?;
            b.item_on_any_side(size, most, SHORT as i64)
        };
        let mut results = Pass::default();
        for Carried { value, index, extents } in &carried {
            let mut ty = b.ty(*value).clone();
            for (extent, index) in ty.shape.iter_mut().zip(extents).filter_map(|(extent, &it)| Some((extent, it?))) {
                *extent = last_size(b, index, None)?;
            }
            results.carried.push(last(b, *index, ty)?);
        }
        let ends_early = pass.goes_on.is_some() && !stacks.is_empty();
        let done = if ends_early { last_size(b, number.index, Some(count.range().1))? } else { count.clone() };
        for stack in stacks {
            let mut ty = b.ty(stack.value).clone();
            ty.shape[0] = room.unwrap_or(&done).clone();
            results.rows.push(last(b, stack.index, ty).and_then(|all| b.narrow(all, 0, 0, &done))?);
        }
        let found = results.carried.split_off(own);
        let places = is_ragged.iter().enumerate().filter(|(_, is_ragged)| **is_ragged);
        places.zip(found).for_each(|((place, _), all)| results.rows.insert(place, all));
        Ok(results)
    }

    /// For each axis, whether its extent is found in the loop.
    fn found_axes(&self, b: &Builder, value: Value) -> Vec<bool> {
        b.shape(value).iter().map(|extent| is_found(&b.nodes[self.first..], extent)).collect()
    }

    /// Carries rows whose shape only a pass knows, and holds each to that of the first. Gives the rows with it too.
    fn stack_found(&mut self, b: &mut Builder, row: Value) -> Result<(Carried, Value), Error> {
        let varying = [vec![true], self.found_axes(b, row)].concat();
        let row = b.unsqueeze(row, 0)?;
        let Type { dtype, shape } = b.ty(row).clone();
        let none = shape.iter().zip(&varying).map(|(extent, &varies)| if varies { 0.into() } else { extent.clone() });
        let initial = b.full(dtype, &Vec::from_iter(none), 0)?;
        let stack = self.carry(b, initial, &varying)?;
        let next = as_rows_like(b, stack.value, row).and_then(|so_far| b.concat(&[so_far, row], 0))?;
        Ok((stack, next))
    }

    /// Carries the rows so far: in place if there is `room` for all, and else as a tensor that grows.
    fn stack(&mut self, b: &mut Builder, number: Value, row: Value, room: Option<&Dim>) -> Result<Carried, Error> {
        let Type { dtype, shape } = b.ty(row).clone();
        let rows = |count: Dim| [vec![count], shape.clone()].concat();
        let initial = b.full(dtype, &rows(room.cloned().unwrap_or_default()), 0)?;
        let so_far = room.cloned().map_or_else(|| b.item_within(number, 0, None, SHORT as i64), Ok)?;
        let stack = self.carry_as(b, initial, Type { dtype, shape: rows(so_far) })?;
        self.pairs[stack.index][1] = match room {
            Some(_) => put(b, stack.value, &[number], row, 0, Bounds::Ignore, None)?,
            None => b.unsqueeze(row, 0).and_then(|row| b.concat(&[stack.value, row], 0))?,
        };
        Ok(stack)
    }
}
