//! Checks what each step promises to the next, so that a fault is blamed on the step that made it.
//!
//! - After legalization, every node is well typed and has a kernel, and has an order of axes. Outputs are dense copies.
//! - After fusion, each stored node has one kernel. What a kernel reads is written at an earlier level, and a copy
//!   overwrites a state only after its last reader.
//! - After storage, only weights are packed, only f32 is narrowed, and dense copies are as their type says.
//! - After allocation, every tensor has a place while it is in use, and no two that are alive together overlap.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use latite_ir::{DType, Op, Type, Value};
use latite_schema::Place;

use crate::memory::aligned;
use crate::{CopyKind, Error, Format, Plan, Resource, Result, Role, is_anchor};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Legalization,
    Fusion,
    Storage,
    Allocation,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

type Checked = Result<(), String>;

fn require(holds: bool, value: Value, problem: &str) -> Checked {
    if holds { Ok(()) } else { Err(format!("%{} {problem}", value.index())) }
}

fn is_permutation(order: &[usize], rank: usize) -> bool {
    order.len() == rank && (0..rank).all(|axis| order.contains(&axis))
}

impl Plan {
    pub fn verify(&self, step: Step) -> Result<()> {
        let checked = match step {
            Step::Legalization => self.check_graph(),
            Step::Fusion => self.check_kernels(),
            Step::Storage => self.check_storage(),
            Step::Allocation => self.check_lifetimes().and_then(|()| self.check_arena()),
        };
        checked.map_err(|problem| Error::Broken { step, problem })
    }

    fn check_graph(&self) -> Checked {
        let graph = &self.graph;
        for (value, node) in graph.values().zip(&graph.nodes) {
            require(node.inputs.iter().all(|&input| input < value), value, "comes before an operand")?;
            require(!matches!(node.op, Op::Conv { .. }), value, "is a convolution")?;
            let order = self.orders.get(value.index());
            require(order.is_some_and(|order| is_permutation(order, node.ty.rank())), value, "has no order of axes")?;
            let inferred = self.scorings.get(&value).map_or(node.inputs.len(), |it| 3 + usize::from(it.mask.is_some()));
            let types: Vec<&Type> = node.inputs.iter().take(inferred).map(|&input| graph.ty(input)).collect();
            let typed = types.is_empty() || node.op.infer(&types).is_ok_and(|ty| ty == node.ty);
            require(typed, value, "does not have the type that its op gives")?;
        }
        let mut outputs = graph.outputs.iter().map(|output| self.home(output.value));
        let is_dense = |value| self.copies.get(&value) == Some(&CopyKind::Dense) || graph.op(value).control().is_some();
        outputs.try_for_each(|value| require(is_dense(value), value, "is not dense"))
    }

    fn check_kernels(&self) -> Checked {
        let (mut computed, mut written, mut level) = (vec![false; self.roles.len()], HashMap::new(), 0);
        let mut overwritten = HashMap::new();
        for kernel in &self.kernels {
            require(kernel.level >= level, kernel.head, "runs after a kernel of a later level")?;
            level = kernel.level;
            let own = |value: &Value| *value == kernel.head || kernel.epilogue.contains(value);
            for value in self.involved(kernel) {
                let op = self.graph.op(value);
                require(self.role(value) != Role::Dead, value, "is dead, and is used")?;
                if own(&value) && self.role(value) == Role::Stored {
                    require(!std::mem::replace(&mut computed[value.index()], true), value, "has two kernels")?;
                } else if self.in_memory(value) {
                    require(kernel.reads.contains(&value), value, "is missing from a kernel's reads")?;
                }
                let fused = value != kernel.head && (own(&value) || self.role(value) == Role::Inline);
                let applied = matches!(op, Op::Norm { .. }) && *self.graph.op(kernel.head) == Op::MatMul;
                require(!(fused && is_anchor(op)) || applied, value, "needs a kernel of its own")?;
            }
            for &read in &kernel.reads {
                let is_written =
                    |it: &Value| self.role(*it) != Role::Stored || written.get(it).is_some_and(|&at| at < level);
                require(
                    self.assignments(read).iter().chain([&read]).all(is_written),
                    read,
                    "is read before it is stored",
                )?;
            }
            for &stored in &kernel.stores {
                require(own(&stored), stored, "is stored by a kernel that does not compute it")?;
                written.insert(stored, level);
                overwritten.extend(self.updated_state(stored).map(|state| (state, level)));
            }
        }
        for (kernel, &read) in
            self.kernels.iter().flat_map(|kernel| kernel.reads.iter().map(move |read| (kernel, read)))
        {
            require(overwritten.get(&read).is_none_or(|&at| kernel.level < at), read, "is read after its update")?;
        }
        let mut results = self.roots().filter(|&value| self.role(value) != Role::External);
        results.try_for_each(|value| require(written.contains_key(&value), value, "is a result, and is not stored"))
    }

    fn check_storage(&self) -> Checked {
        for value in self.graph.values().filter(|&value| self.in_memory(value)) {
            let (storage, ty, weight) = (self.storage(value), self.graph.ty(value), self.role(value) == Role::Weight);
            require(is_permutation(&storage.order, ty.rank()), value, "has no order of axes")?;
            let holds_its_type = match storage.format {
                Format::Plain(dtype) => dtype == ty.dtype || (dtype, ty.dtype) == (DType::F16, DType::F32),
                Format::Packed(_) => weight && ty.dtype.size() == 1,
            };
            require(holds_its_type, value, "has a format that does not hold its type")?;
            require(storage.block.is_none() || weight && ty.rank() == 2, value, "is in blocks, and is no matrix")?;
            if self.copies.get(&value) == Some(&CopyKind::Dense) || matches!(self.graph.op(value), Op::Input(_)) {
                let dense = storage.format == Format::Plain(ty.dtype) && storage.order.is_sorted();
                require(dense, value, "is not dense")?;
            }
        }
        Ok(())
    }

    fn check_lifetimes(&self) -> Checked {
        for kernel in &self.kernels {
            for &value in kernel.reads.iter().chain(&kernel.stores) {
                let resource = Resource::Tensor(self.home(value));
                let alive = self.memory.lifetimes.get(&resource).is_some_and(|levels| levels.contains(&kernel.level));
                require(alive && self.memory.numbers.contains_key(&resource), value, "is used while it has no place")?;
            }
        }
        Ok(())
    }

    /// At typical sizes, level by level.
    fn check_arena(&self) -> Checked {
        let tensors = &self.memory.tensors;
        let mut spans = vec![0..0; tensors.len()];
        for (number, tensor) in tensors.iter().enumerate() {
            if let Place::Arena { above } = &tensor.place {
                let start = above.iter().map(|&lower| spans[lower as usize].end).max().unwrap_or(0_u128);
                spans[number] = start..start + u128::from(aligned(tensor.bytes.hint()));
            }
        }
        // Each image stands for one address, past any arena.
        for (number, tensor) in tensors.iter().enumerate() {
            if let Place::Texture { shares, contents: None, .. } = tensor.place {
                let address = u128::MAX / 2 + shares.map_or(number as u128, u128::from);
                spans[number] = address..address + 1;
            }
        }
        let mut events = Vec::new();
        for (resource, &number) in self.memory.numbers.iter().filter(|(_, number)| spans[**number as usize].end > 0) {
            let levels = &self.memory.lifetimes[resource];
            events.extend([(*levels.start(), true, number as usize), (levels.end() + 1, false, number as usize)]);
        }
        events.sort_unstable();
        let mut alive: BTreeMap<u128, usize> = BTreeMap::new();
        for (_, begins, number) in events {
            let span = &spans[number];
            if !begins {
                alive.remove(&span.start);
                continue;
            }
            if let Some((_, &other)) =
                alive.range(..span.end).next_back().filter(|(_, it)| spans[**it].end > span.start)
            {
                return Err(format!("tensors `{}` and `{}` overlap", tensors[number].name, tensors[other].name));
            }
            alive.insert(span.start, number);
        }
        Ok(())
    }
}
