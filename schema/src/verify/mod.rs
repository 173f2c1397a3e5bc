//! Everything about a program that can be checked without a device or inputs.
//!
//! After [`Program::verify`], every index names an item; blobs and states lie inside their pools; every value is made
//! once, before it is used; and each shader's descriptors are those that its dispatches bind. What depends on sizes is
//! checked by the runtime whenever they change.

mod partition;

use std::collections::HashSet;

use latite_ir::{DType, Dim, MAX_RANK};

use crate::ALIGNMENT;
use crate::error::{Result, item, require, within};
use crate::program::*;
use crate::spirv::{self, Descriptor};

/// The most bytes in one pool.
const MAX_POOL_BYTES: u64 = 1 << 40;

struct Verifier<'a> {
    program: &'a Program,
    /// For each shader.
    descriptors: Vec<Vec<(u32, Descriptor)>>,
}

impl Program {
    /// Checks every index, offset and binding. Reading and writing both do this.
    pub fn verify(&self) -> Result<()> {
        let shaders = self.shaders.iter().enumerate();
        let descriptors =
            shaders.map(|(index, shader)| within(spirv::descriptors(shader), || format!("shader {index}")));
        let verifier = Verifier { program: self, descriptors: descriptors.collect::<Result<_>>()? };
        for (index, pool) in self.pools.iter().enumerate() {
            within(verifier.pool(pool), || format!("pool {index}"))?;
        }
        distinct(self.states.iter().map(|state| &state.name), "states")?;
        for state in &self.states {
            within(verifier.state(state), || format!("state `{}`", state.name))?;
        }
        distinct(self.attachments.iter().map(|attachment| &attachment.name), "attachments")?;
        self.attachments.iter().try_for_each(|attachment| item(&self.blobs, attachment.blob, "blob").map(drop))?;
        require!(!self.methods.is_empty(), "it has no method");
        distinct(self.methods.iter().map(|method| &method.name), "methods")?;
        self.methods
            .iter()
            .try_for_each(|method| within(verifier.method(method), || format!("method `{}`", method.name)))
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a String>, kind: &str) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        require!(seen.insert(name), "two {kind} are named `{name}`");
    }
    Ok(())
}

fn dense_bytes(dtype: DType, shape: &[u64]) -> Result<u64> {
    require!(shape.len() <= MAX_RANK, "it has more than {MAX_RANK} axes");
    let span = shape.iter().fold(dtype.size() as u64, |bytes, &extent| bytes.saturating_mul(extent.max(1)));
    require!(span <= MAX_POOL_BYTES, "its shape, {shape:?}, is too large");
    Ok(if shape.contains(&0) { 0 } else { span })
}

impl Verifier<'_> {
    fn pool(&self, pool: &Pool) -> Result<()> {
        require!(pool.bytes <= MAX_POOL_BYTES, "it has {} bytes", pool.bytes);
        if pool.rows > 0 {
            require!(pool.mutable && pool.contents.is_empty(), "it grows, and is shared or has contents");
            let whole = pool.rows.is_multiple_of(ALIGNMENT) && pool.bytes > 0 && pool.bytes.is_multiple_of(pool.rows);
            require!(whole, "its {} bytes cannot grow to {} rows", pool.bytes, pool.rows);
        }
        let mut spans = Vec::new();
        for &(offset, blob) in &pool.contents {
            let end = offset.saturating_add(*item(&self.program.blobs, blob, "blob")?);
            require!(end <= pool.bytes, "blob {blob} passes its end");
            spans.extend((end > offset).then_some((offset, end)));
        }
        spans.sort_unstable();
        require!(spans.windows(2).all(|pair| pair[0].1 <= pair[1].0), "its contents overlap");
        Ok(())
    }

    fn state(&self, state: &State) -> Result<()> {
        let pool = item(&self.program.pools, state.pool, "pool")?;
        require!(pool.mutable, "its pool is not mutable");
        let end = state.offset.saturating_add(dense_bytes(state.dtype, &state.shape)?);
        require!(end <= pool.bytes, "it passes the end of its pool");
        if pool.rows > 0 {
            let end = state.offset.saturating_add(state.row_bytes().saturating_mul(pool.rows));
            let has_rows = state.shape.first().is_some_and(|rows| (1..=pool.rows).contains(rows));
            let fits = has_rows && state.offset.is_multiple_of(pool.rows) && end <= pool.bytes;
            require!(fits, "it does not have the rows of its pool");
        }
        Ok(())
    }

    fn stored(&self, dtype: DType, shape: &[u64], blob: u32) -> Result<()> {
        let length = *item(&self.program.blobs, blob, "blob")?;
        require!(dense_bytes(dtype, shape)? == length, "blob {blob} does not hold {dtype}{shape:?}");
        Ok(())
    }

    fn method(&self, method: &Method) -> Result<()> {
        distinct(method.inputs.iter().map(|input| &input.name), "inputs")?;
        for value in &method.input_values {
            let readable = method.inputs.get(value.input).is_some_and(|input| !input.ty.dtype.is_float());
            require!(readable && value.element <= i32::MAX as usize, "`{}` is not in an integer input", value.symbol);
        }
        let general = method.plans.last().is_some_and(|last| last.when.is_empty());
        require!(general, "it has no specialization without conditions");
        for (index, specialization) in method.plans.iter().enumerate() {
            within(self.specialization(method, specialization), || format!("specialization {index}"))?;
        }
        let Some(test) = &method.self_test else { return Ok(()) };
        let counts = (test.inputs.len(), test.outputs.len());
        require!(counts == (method.inputs.len(), method.outputs.len()), "its self-test has the wrong tensors");
        let tolerances = [test.relative_tolerance, test.absolute_tolerance];
        require!(tolerances.iter().all(|bound| (0.0..f64::INFINITY).contains(bound)), "its self-test has no tolerance");
        test.inputs
            .iter()
            .chain(&test.outputs)
            .try_for_each(|tensor| self.stored(tensor.dtype, &tensor.shape, tensor.blob))
    }

    fn specialization(&self, method: &Method, specialization: &Specialization) -> Result<()> {
        require!(specialization.values.len() >= method.inputs.len(), "it has fewer values than inputs");
        let mut made = Vec::new();
        for (index, value) in specialization.values.iter().enumerate() {
            let input = method.inputs.get(index);
            let agrees = input.is_none_or(|input| input.ty.dtype == value.dtype && value.blob.is_none());
            require!(agrees, "value {index} is not the method's input");
            if let Some(blob) = value.blob {
                let shape: Vec<u64> =
                    value.shape.iter().filter_map(Dim::as_usize).map(|extent| extent as u64).collect();
                require!(shape.len() == value.shape.len(), "constant {index} has no fixed shape");
                self.stored(value.dtype, &shape, blob)?;
            }
            made.push(input.is_some() || value.blob.is_some());
        }
        for (index, segment) in specialization.segments.iter().enumerate() {
            within(self.segment(segment, &mut made), || format!("segment {index}"))?;
        }
        require!(specialization.outputs.len() == method.outputs.len(), "it has the wrong number of outputs");
        for (&value, output) in specialization.outputs.iter().zip(&method.outputs) {
            require!(*item(&made, value, "value")?, "output `{}` is never made", output.name);
            require!(
                specialization.values[value as usize].dtype == output.ty.dtype,
                "output `{}` has another type",
                output.name
            );
        }
        Ok(())
    }

    fn segment(&self, segment: &Segment, made: &mut [bool]) -> Result<()> {
        let values = |pairs: &[(u32, u32)]| pairs.iter().map(|&(value, _)| value).collect();
        let (inputs, outputs): (Vec<u32>, Vec<u32>) = match segment {
            Segment::Cpu(segment) => (segment.inputs.clone(), segment.outputs.clone()),
            Segment::Vulkan(partition) => {
                self.partition(partition)?;
                (values(&partition.imports), values(&partition.exports))
            }
        };
        for value in inputs {
            require!(*item(made, value, "value")?, "value {value} is used before it is made");
        }
        for value in outputs {
            require!(!*item(made, value, "value")?, "value {value} is made twice");
            made[value as usize] = true;
        }
        Ok(())
    }
}
