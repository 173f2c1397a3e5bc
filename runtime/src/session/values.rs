//! The values that segments pass each other, and the outputs among them.

use std::sync::Arc;

use latite_ir::{DType, Tensor};

use crate::partition::{Runner, Source};
use crate::vulkan::Buffer;
use crate::{Argument, DeviceTensor, Error, Result, TensorView, copy};

/// Where a value is.
#[derive(Clone, Default)]
pub(super) enum Data {
    #[default]
    Unset,
    Argument(usize),
    Host(Tensor),
    /// An export of this segment's runner, which holds it until the next run.
    Export {
        segment: usize,
        port: usize,
    },
}

/// All that a [`Data`] may point into.
#[derive(Clone, Copy)]
pub(super) struct Places<'a> {
    pub arguments: &'a [Argument<'a>],
    /// For each segment so far; `None` for those on the CPU.
    pub runners: &'a [Option<Runner>],
}

impl<'a> Places<'a> {
    /// A value's bytes and shape.
    pub fn find(self, data: &'a Data) -> (Source<'a>, &'a [usize]) {
        match *data {
            Data::Argument(index) => match self.arguments[index] {
                Argument::Host(view) => (Source::Host(view.bytes), view.shape),
                Argument::Device(tensor) => (Source::Device(&tensor.buffer), &tensor.shape),
            },
            Data::Host(ref tensor) => (Source::Host(tensor.bytes()), tensor.shape()),
            Data::Export { segment, port } => {
                let runner = self.runners[segment].as_ref().expect("only a partition exports");
                (runner.kept(port).map_or_else(|| Source::Host(runner.bytes(port)), Source::Device), runner.shape(port))
            }
            Data::Unset => unreachable!("a verified specialization makes each value before it uses it"),
        }
    }

    pub fn tensor(self, data: &'a Data, dtype: DType) -> Result<Tensor> {
        match (data, self.find(data)) {
            (Data::Host(tensor), _) => Ok(tensor.clone()),
            (_, (Source::Host(bytes), shape)) => TensorView { dtype, shape, bytes }.to_tensor(),
            (_, (Source::Device(buffer), shape)) => copy::download(buffer, 0, dtype, shape),
        }
    }
}

/// An output after a run.
pub(super) enum Output {
    /// Its bytes are on the host, and are not the caller's.
    Host(DType, Data),
    Device(DeviceTensor),
}

impl Output {
    pub fn device_tensor(dtype: DType, shape: &[usize], buffer: &Arc<Buffer>) -> Self {
        Self::Device(DeviceTensor { dtype, shape: shape.into(), buffer: buffer.clone() })
    }
}

/// The outputs of a run, in the signature's order. They lie in the session's memory until its next use.
pub struct Outputs<'a> {
    pub(super) outputs: &'a [Output],
    pub(super) runners: &'a [Option<Runner>],
}

impl<'a> Outputs<'a> {
    pub fn len(&self) -> usize {
        self.outputs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.outputs.is_empty()
    }

    fn get(&self, index: usize) -> Result<&'a Output> {
        self.outputs.get(index).ok_or_else(|| Error::Input(format!("there is no output {index}, of {}", self.len())))
    }

    /// An output's bytes where they are, with no copy. It must not be one that is kept on the device.
    pub fn view(&self, index: usize) -> Result<TensorView<'a>> {
        if let Output::Host(dtype, data) = self.get(index)?
            && let (Source::Host(bytes), shape) = (Places { arguments: &[], runners: self.runners }).find(data)
        {
            return Ok(TensorView { dtype: *dtype, shape, bytes });
        }
        Err(Error::Input(format!("output {index} is kept on the device, so the host cannot view it")))
    }

    /// Whether an output is for [`Outputs::on_device`] rather than [`Outputs::view`].
    pub fn is_on_device(&self, index: usize) -> bool {
        matches!(self.outputs.get(index), Some(Output::Device(_)))
    }

    /// An output that [`Session::keep_on_device`](crate::Session::keep_on_device) named. It outlives the run.
    pub fn on_device(&self, index: usize) -> Result<DeviceTensor> {
        match self.get(index)? {
            Output::Device(tensor) => Ok(tensor.clone()),
            Output::Host(..) => Err(Error::Input(format!("output {index} was not asked to stay on the device"))),
        }
    }

    /// A copy of every output, wherever it is.
    pub fn to_tensors(&self) -> Result<Vec<Tensor>> {
        let tensor = |output: &Output| match output {
            Output::Host(dtype, data) => Places { arguments: &[], runners: self.runners }.tensor(data, *dtype),
            Output::Device(tensor) => tensor.to_tensor(),
        };
        self.outputs.iter().map(tensor).collect()
    }
}

impl std::fmt::Debug for Outputs<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Outputs({})", self.len())
    }
}
