//! Tensors as they cross to Python: a type's name, a shape, and a NumPy array of bytes.

use latite::ir::DType;
use latite::runtime::{self, Argument, HostBuffer, TensorView};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyDict;

use crate::errors::raise;

#[derive(FromPyObject)]
pub enum Given<'py> {
    Host(PyBackedStr, Vec<usize>, PyReadonlyArray1<'py, u8>),
    Device(Bound<'py, DeviceTensor>),
}

impl Given<'_> {
    pub fn argument(&self) -> PyResult<Argument<'_>> {
        match self {
            Self::Host(dtype, shape, bytes) => {
                let unknown = || PyValueError::new_err(format!("no type is named {dtype}"));
                Ok(TensorView { dtype: DType::from_name(dtype).ok_or_else(unknown)?, shape, bytes: bytes.as_slice()? }
                    .into())
            }
            Self::Device(tensor) => Ok((&tensor.get().0).into()),
        }
    }
}

/// An output that no longer borrows its session.
pub enum Made {
    Host(DType, Vec<usize>, Vec<u8>),
    Device(runtime::DeviceTensor),
}

impl From<TensorView<'_>> for Made {
    fn from(view: TensorView) -> Self {
        Self::Host(view.dtype, view.shape.into(), view.bytes.into())
    }
}

impl Made {
    pub fn into_python(self, py: Python) -> PyResult<Bound<PyAny>> {
        match self {
            Self::Host(dtype, shape, bytes) => {
                Ok((dtype.name(), shape, PyArray1::from_vec(py, bytes)).into_pyobject(py)?.into_any())
            }
            Self::Device(tensor) => Ok(Bound::new(py, DeviceTensor(tensor))?.into_any()),
        }
    }
}

/// Mapped memory, for NumPy to make an array over. The array keeps it alive.
#[pyclass(frozen)]
pub struct Mapping {
    address: usize,
    bytes: usize,
    _owner: Box<dyn Send + Sync>,
}

impl From<HostBuffer> for Mapping {
    fn from(mut buffer: HostBuffer) -> Self {
        Self { address: buffer.as_mut_ptr() as usize, bytes: buffer.len(), _owner: Box::new(buffer) }
    }
}

#[pymethods]
impl Mapping {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", "|u1")?;
        interface.set_item("shape", (self.bytes,))?;
        interface.set_item("data", (self.address, false))?;
        Ok(interface)
    }
}

#[pyclass(frozen)]
pub struct DeviceTensor(runtime::DeviceTensor);

#[pymethods]
impl DeviceTensor {
    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.dtype().name()
    }

    #[getter]
    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// Its memory, if the host can read that.
    fn mapping(&self) -> Option<Mapping> {
        let bytes = self.0.view()?.bytes;
        Some(Mapping { address: bytes.as_ptr() as usize, bytes: bytes.len(), _owner: Box::new(self.0.clone()) })
    }

    fn copy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let tensor = py.detach(|| self.0.to_tensor()).map_err(raise)?;
        Made::from(TensorView::from(&tensor)).into_python(py)
    }
}
