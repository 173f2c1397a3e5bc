//! Programs and sessions.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use latite::ir::Input;
use latite::runtime::{self, Device, HostBuffer, ProgramFile, TensorView};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::errors::raise;
use crate::tensor::{Given, Made, Mapping};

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

#[pymethods]
impl Session {
    fn run<'py>(&self, py: Python<'py>, method: &str, inputs: Vec<Given<'py>>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let arguments = inputs.iter().map(Given::argument).collect::<PyResult<Vec<_>>>()?;
        let outputs: runtime::Result<Vec<_>> = py.detach(|| {
            let mut session = lock(&self.session);
            if session.signature().name != method {
                session.select(method)?;
            }
            let outputs = session.call(&arguments)?;
            let take = |index| match outputs.is_on_device(index) {
                true => outputs.on_device(index).map(Made::Device),
                false => outputs.view(index).map(Made::from),
            };
            (0..outputs.len()).map(take).collect()
        });
        outputs.map_err(raise)?.into_iter().map(|output| output.into_python(py)).collect()
    }

    fn keep(&self, py: Python, method: &str, output: usize, mapped: bool) -> PyResult<()> {
        py.detach(|| {
            let mut session = lock(&self.session);
            session.select(method)?;
            if mapped { session.keep_mapped(output, true) } else { session.keep_on_device(output, true) }
        })
        .map_err(raise)
    }

    fn host_buffer(&self, py: Python, bytes: usize) -> PyResult<Mapping> {
        py.detach(|| HostBuffer::new(&self.program.device(), bytes)).map(Mapping::from).map_err(raise)
    }

    fn state<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        let state = py.detach(|| lock(&self.session).state(name)).map_err(raise)?;
        Made::from(TensorView::from(&state)).into_python(py)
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
