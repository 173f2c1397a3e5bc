//! Programs and sessions. A tensor crosses as its type's name, its shape and a NumPy array of its bytes.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use latite::ir::{DType, Input};
use latite::runtime::{self, Argument, Device, ProgramFile, TensorView};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};

use crate::errors::raise;

type Given<'py> = (PyBackedStr, Vec<usize>, PyReadonlyArray1<'py, u8>);
type Made<'py> = (&'static str, Vec<usize>, Bound<'py, PyArray1<u8>>);
/// A name, a type, and extents as numbers or expressions.
type Declared = (String, &'static str, Vec<String>);

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A device's name, whether its queue has low priority, and its timeout.
type Opening = (Option<String>, bool, Option<Duration>);

/// Programs on one device share it, if they open it alike.
static OPEN: Mutex<BTreeMap<Opening, Device>> = Mutex::new(BTreeMap::new());

/// Makes later programs open their device anew.
pub fn forget_devices() {
    lock(&OPEN).clear();
}

fn open_device((name, low_priority, timeout): Opening) -> runtime::Result<Device> {
    let mut options = runtime::Options::from_env()?;
    options.device = name.or(options.device);
    options.low_priority |= low_priority;
    options.timeout = timeout.or(options.timeout);
    let (mut open, key) = (lock(&OPEN), (options.device.clone(), options.low_priority, options.timeout));
    if let Some(device) = open.get(&key) {
        return Ok(device.clone());
    }
    let device = Device::open(&options)?;
    open.insert(key, device.clone());
    Ok(device)
}

#[pyclass(frozen)]
pub struct Program(ProgramFile);

impl From<ProgramFile> for Program {
    fn from(file: ProgramFile) -> Self {
        Self(file)
    }
}

#[pymethods]
impl Program {
    #[staticmethod]
    fn open(py: Python, path: PathBuf) -> PyResult<Self> {
        py.detach(|| ProgramFile::open(path)).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn from_bytes(py: Python, contents: PyBackedBytes) -> PyResult<Self> {
        py.detach(|| ProgramFile::from_bytes(bytes::Bytes::from_owner(contents))).map(Self).map_err(raise)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| latite::save_program(self.0.program(), &self.0, &path)).map(drop).map_err(raise)
    }

    fn methods(&self) -> Vec<(String, Vec<Declared>, Vec<Declared>)> {
        let declared = |tensors: &[Input]| {
            let extents = |tensor: &Input| tensor.ty.shape.iter().map(ToString::to_string).collect();
            tensors.iter().map(|tensor| (tensor.name.clone(), tensor.ty.dtype.name(), extents(tensor))).collect()
        };
        let methods = self.0.program().methods.iter();
        methods.map(|method| (method.name.clone(), declared(&method.inputs), declared(&method.outputs))).collect()
    }

    fn session(
        &self,
        py: Python,
        device: Option<String>,
        low_priority: bool,
        timeout: Option<f64>,
    ) -> PyResult<Session> {
        let timeout = timeout.map(Duration::try_from_secs_f64).transpose();
        let timeout = timeout.map_err(|_| PyValueError::new_err("timeout must be a number of seconds"))?;
        py.detach(|| {
            Session::of(runtime::Program::new(&open_device((device, low_priority, timeout))?, self.0.clone())?)
        })
        .map_err(raise)
    }
}

#[pyclass(frozen)]
pub struct Session {
    pub program: runtime::Program,
    /// Locked only without the GIL, so that a thread that waits for it holds up no other.
    session: Mutex<runtime::Session>,
}

impl Session {
    fn of(program: runtime::Program) -> runtime::Result<Self> {
        Ok(Self { session: program.session()?.into(), program })
    }
}

struct Owned(DType, Vec<usize>, Vec<u8>);

impl Owned {
    fn of(view: TensorView) -> Self {
        Self(view.dtype, view.shape.into(), view.bytes.into())
    }

    fn into_python(self, py: Python) -> Made {
        (self.0.name(), self.1, PyArray1::from_vec(py, self.2))
    }
}

fn argument<'a>((dtype, shape, bytes): &'a Given) -> PyResult<Argument<'a>> {
    let dtype = DType::from_name(dtype).ok_or_else(|| PyValueError::new_err(format!("no type is named {dtype}")))?;
    Ok(TensorView { dtype, shape, bytes: bytes.as_slice()? }.into())
}

#[pymethods]
impl Session {
    fn run<'py>(&self, py: Python<'py>, method: &str, inputs: Vec<Given<'py>>) -> PyResult<Vec<Made<'py>>> {
        let arguments = inputs.iter().map(argument).collect::<PyResult<Vec<_>>>()?;
        let outputs: runtime::Result<Vec<_>> = py.detach(|| {
            let mut session = lock(&self.session);
            if session.signature().name != method {
                session.select(method)?;
            }
            let outputs = session.call(&arguments)?;
            (0..outputs.len()).map(|index| outputs.view(index).map(Owned::of)).collect()
        });
        Ok(outputs.map_err(raise)?.into_iter().map(|output| output.into_python(py)).collect())
    }

    fn state<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Made<'py>> {
        let state = py.detach(|| lock(&self.session).state(name)).map_err(raise)?;
        Ok(Owned::of((&state).into()).into_python(py))
    }

    fn reset(&self, py: Python) -> PyResult<()> {
        py.detach(|| lock(&self.session).reset()).map_err(raise)
    }

    fn fork(&self, py: Python) -> PyResult<Self> {
        py.detach(|| Self::of(self.program.clone())).map_err(raise)
    }

    fn self_test(&self, py: Python) -> PyResult<()> {
        py.detach(|| self.program.self_test()).map(drop).map_err(raise)
    }

    fn device(&self) -> String {
        self.program.device().info().name.clone()
    }
}
