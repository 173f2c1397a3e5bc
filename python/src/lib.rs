//! Internal to latite: the native half of the Python package. `latite/_native.pyi` gives its types.

mod chat;
mod errors;
mod program;
mod tensor;

use std::ffi::{CString, OsString};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use latite::runtime::ProgramFile;
use latite::{Event, Model, Options};
// The ExecuTorch backend calls the C interface in this library.
use latite_c as _;
// Linking it makes this library an ONNX Runtime plugin too.
use latite_ort as _;
use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use chat::{Chat, PythonExporter};
use errors::raise;
use program::{Program, Session};
use tensor::{DeviceTensor, Mapping};

/// Runs `work` without the GIL, on options in the command's spelling, and then issues its warnings.
fn with_options<T: Send>(
    py: Python,
    flags: Vec<String>,
    work: impl FnOnce(&Options) -> latite::Result<T> + Send,
) -> PyResult<T> {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&warnings);
    let result = py.detach(|| {
        let mut options = latite::cli::parse_options(flags)?;
        options.observer = Some(Arc::new(move |event| {
            if let Event::Warning(warning) = event {
                heard.lock().unwrap_or_else(PoisonError::into_inner).extend(CString::new(warning));
            }
        }));
        work(&options)
    });
    for warning in warnings.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        PyErr::warn(py, &py.get_type::<PyUserWarning>(), warning, 2)?;
    }
    result.map_err(raise)
}

#[derive(FromPyObject)]
enum Source {
    Contents(PyBackedBytes),
    Path(PathBuf),
}

impl From<Source> for Model {
    fn from(source: Source) -> Self {
        match source {
            Source::Contents(contents) => Self::Bytes(Bytes::from_owner(contents)),
            Source::Path(path) => Self::Path(path),
        }
    }
}

#[pyfunction]
fn lower(
    py: Python,
    methods: Vec<(String, Source)>,
    flags: Vec<String>,
    self_test: bool,
    output: Option<PathBuf>,
    attachments: Vec<(String, PyBackedBytes)>,
) -> PyResult<Program> {
    with_options(py, flags, |options| {
        let mut options = options.clone();
        options.attachments.extend(attachments.into_iter().map(|(name, bytes)| (name, Bytes::from_owner(bytes))));
        if self_test {
            options.self_test = latite::SelfTest::Generated;
        }
        let methods = methods.into_iter().map(|(name, source)| (name, source.into()));
        let lowered = latite::lower_methods(methods, &options)?;
        Ok(Program::from(match output {
            Some(path) => lowered.save(&path).and_then(|_| Ok(ProgramFile::open(path)?))?,
            None => ProgramFile::from_bytes(lowered.to_bytes()?)?,
        }))
    })
}

#[pyclass(frozen)]
struct Report(latite::report::Report);

#[pymethods]
impl Report {
    #[new]
    fn new(py: Python, model: Source, flags: Vec<String>) -> PyResult<Self> {
        with_options(py, flags, |options| latite::report(model, options)).map(Self)
    }

    fn summary(&self) -> String {
        self.0.summary()
    }

    fn json(&self) -> String {
        self.0.json()
    }

    fn html(&self) -> String {
        self.0.html()
    }

    fn dot(&self) -> String {
        self.0.dot()
    }
}

#[pyfunction]
fn devices(py: Python) -> PyResult<Vec<String>> {
    Ok(py.detach(latite::runtime::devices).map_err(raise)?.into_iter().map(|device| device.name).collect())
}

#[pyfunction]
fn command(py: Python, arguments: Vec<OsString>, exporter: Py<PyAny>) -> u8 {
    py.detach(|| latite::cli::main_with(arguments, Some(&PythonExporter(exporter))))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Chat, DeviceTensor, Mapping, Program, Report, Session, command, devices, lower};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
