//! A program's state and working memory, for one thread at a time.

#[cfg_attr(not(feature = "cpu"), path = "no_cpu.rs")]
mod cpu;
mod execute;
mod growth;
mod profile;
mod stages;
mod symbols;
mod values;

use std::fmt;
use std::sync::Arc;

pub(crate) use cpu::CpuWork;
use latite_ir::Tensor;
use latite_schema::State;
pub use profile::Step;
use symbols::Sizes;
pub(crate) use symbols::Symbols;
pub use values::Outputs;
use values::{Data, Output};

use crate::partition::{Mode, Runner};
use crate::vulkan::{Buffer, Fence, Purpose};
use crate::{Argument, Error, Program, Result, Signature, copy};

/// Empty until a run takes the specialization.
#[derive(Default)]
struct Workspace {
    values: Vec<Data>,
    /// For each segment; `None` for one on the CPU, or that has not run.
    runners: Vec<Option<Runner>>,
}

struct MethodState {
    sizes: Sizes,
    /// For each output, the kind of buffer that it is kept in, if it outlives the run.
    kept: Vec<Option<Purpose>>,
    workspaces: Vec<Workspace>,
}

/// Runs a program's methods, which share its state, such as a KV cache.
///
/// A session can be used again after any error but [`Error::DeviceLost`]. An error about the inputs comes before any
/// work, and leaves the state as it was, unless it concerns a size that is found only during the run.
pub struct Session {
    /// First, so that dropping a session waits for the device before anything is freed.
    fence: Fence,
    method: usize,
    methods: Vec<MethodState>,
    outputs: Vec<Output>,
    /// The caller's device tensors, for as long as the device may be reading them.
    borrowed: Vec<Arc<Buffer>>,
    arena: Option<Buffer>,
    pools: Arc<[Arc<Buffer>]>,
    kernels: cpu::Kernels,
    program: Program,
}

impl Session {
    pub(crate) fn new(program: Program) -> Result<Self> {
        let (loaded, contents) = (&program.0, program.file().program());
        let pools = contents.pools.iter().zip(&loaded.pools);
        let pools = pools.map(|(pool, shared)| shared.clone().map_or_else(|| loaded.create_pool(pool), Ok));
        let methods = contents.methods.iter().map(|method| MethodState {
            sizes: Sizes::default(),
            kept: vec![None; method.outputs.len()],
            workspaces: method.plans.iter().map(|_| Workspace::default()).collect(),
        });
        Ok(Self {
            fence: Fence::new(&loaded.gpu)?,
            method: 0,
            methods: methods.collect(),
            outputs: Vec::new(),
            borrowed: Vec::new(),
            arena: None,
            pools: pools.collect::<Result<_>>()?,
            kernels: cpu::Kernels::default(),
            program,
        })
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    /// The selected method's.
    pub fn signature(&self) -> &Signature {
        &self.program.signatures()[self.method]
    }

    /// Chooses the method that later calls run.
    pub fn select(&mut self, method: &str) -> Result<()> {
        let names = self.program.signatures().iter().map(|signature| &signature.name);
        self.method =
            names.clone().position(|name| name == method).ok_or_else(|| Error::unknown("method", method, names))?;
        Ok(())
    }

    /// Runs on inputs in the signature's order, and copies the outputs.
    pub fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.call(&inputs.iter().map(Argument::from).collect::<Vec<_>>())?.to_tensors()
    }

    /// Runs on borrowed inputs, and lends the outputs. With the same sizes as last time, a program that is all Vulkan
    /// evaluates, records and allocates nothing, but for the threads that copy an input of 4 MiB or more.
    pub fn call(&mut self, inputs: &[Argument]) -> Result<Outputs<'_>> {
        self.execute(inputs, Mode::default())?;
        Ok(self.outputs())
    }

    /// Chooses whether an output of the selected method stays on the device, for [`Outputs::on_device`].
    pub fn keep_on_device(&mut self, output: usize, keep: bool) -> Result<()> {
        self.keep(output, keep.then_some(Purpose::Device))
    }

    /// Like [`Session::keep_on_device`], in memory that the host reads in place, through
    /// [`DeviceTensor::view`](crate::DeviceTensor::view). The session reuses it once the tensor is dropped.
    pub fn keep_mapped(&mut self, output: usize, keep: bool) -> Result<()> {
        self.keep(output, keep.then_some(Purpose::Staging))
    }

    fn keep(&mut self, output: usize, keep: Option<Purpose>) -> Result<()> {
        self.settle()?;
        let MethodState { kept, workspaces, .. } = &mut self.methods[self.method];
        let count = kept.len();
        let kept =
            kept.get_mut(output).ok_or_else(|| Error::Input(format!("there is no output {output}, of {count}")))?;
        if std::mem::replace(kept, keep) != keep {
            workspaces.fill_with(Workspace::default);
        }
        Ok(())
    }

    /// Puts every state back as it was when the session began.
    pub fn reset(&mut self) -> Result<()> {
        self.settle()?;
        let pools = self.program.file().program().pools.iter().zip(self.pools.iter());
        pools.filter(|(pool, _)| pool.mutable).try_for_each(|(pool, buffer)| self.program.0.fill_pool(pool, buffer))
    }

    /// A copy of a state, in the type in which it is stored.
    pub fn state(&mut self, name: &str) -> Result<Tensor> {
        self.settle()?;
        let (state, shape) = self.find_state(name)?;
        let (pool, buffer) =
            (&self.program.file().program().pools[state.pool as usize], &self.pools[state.pool as usize]);
        let held = if pool.rows == 0 { u64::MAX } else { state.row_bytes() * pool.rows_in(buffer.capacity()) };
        copy::download_start(buffer, pool.scaled(state.offset, buffer.capacity()), held, state.dtype, &shape)
    }

    /// Replaces a state with a tensor of the type that [`Session::state`] gives, as when resuming from a saved cache.
    pub fn set_state(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        self.settle()?;
        let (&State { dtype, pool, offset, .. }, shape) = self.find_state(name)?;
        if (tensor.dtype(), tensor.shape()) != (dtype, &shape) {
            return Err(Error::Input(format!("state `{name}` is {dtype}{shape:?}, and was given {}", tensor.ty())));
        }
        self.grow(pool, u64::MAX)?;
        copy::upload(&self.pools[pool as usize], &[(offset, tensor.bytes())], copy::Rest::Kept)
    }

    fn find_state(&self, name: &str) -> Result<(&State, Vec<usize>)> {
        let states = &self.program.file().program().states;
        let unknown = || Error::unknown("state", name, states.iter().map(|state| &state.name));
        let state = states.iter().find(|state| state.name == name).ok_or_else(unknown)?;
        Ok((state, state.shape.iter().map(|&extent| extent as usize).collect()))
    }

    /// Waits for a run that timed out, and lets go of the last run's tensors.
    fn settle(&mut self) -> Result<()> {
        self.fence.wait(self.program.0.gpu.policy.timeout)?;
        self.outputs.clear();
        self.borrowed.clear();
        Ok(())
    }

    fn outputs(&self) -> Outputs<'_> {
        let MethodState { sizes, workspaces, .. } = &self.methods[self.method];
        Outputs { outputs: &self.outputs, runners: &workspaces[sizes.specialization].runners }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({:?})", self.program)
    }
}
