//! Gives each kind of error its exception in `latite.errors`.

use latite::{Error, runtime};
use pyo3::{PyErr, import_exception};

import_exception!(latite.errors, LatiteError);
import_exception!(latite.errors, ModelError);
import_exception!(latite.errors, UnsupportedError);
import_exception!(latite.errors, OptionError);
import_exception!(latite.errors, ProgramError);
import_exception!(latite.errors, InputError);
import_exception!(latite.errors, DeviceError);
import_exception!(latite.errors, RunError);
import_exception!(latite.errors, ContextFullError);

pub fn raise(error: impl Into<Error>) -> PyErr {
    let error = error.into();
    let message = error.to_string();
    if matches!(error, Error::Runtime(runtime::Error::DeviceLost)) {
        crate::program::forget_devices();
    }
    match error {
        Error::Import(error) => match error.cause() {
            latite_import::Error::UnknownDim { .. } | latite_import::Error::BadDim { .. } => {
                OptionError::new_err(message)
            }
            _ => {
                let (op, node) = node_at_fault(&error).map(|node| (node.op.clone(), node.name.clone())).unzip();
                ModelError::new_err((message, op, node))
            }
        },
        Error::Refused(_) => UnsupportedError::new_err(message),
        Error::Option(_) | Error::Target(_) => OptionError::new_err(message),
        Error::Write { cause, .. } => std::io::Error::new(cause.kind(), message).into(),
        Error::Program(_) => ProgramError::new_err(message),
        Error::Runtime(error) => match error {
            runtime::Error::Program(_) | runtime::Error::NoSelfTest => ProgramError::new_err(message),
            runtime::Error::Input(_) | runtime::Error::UnknownName { .. } => InputError::new_err(message),
            runtime::Error::Fault(_) | runtime::Error::Cpu(_) | runtime::Error::TooLarge(_) => {
                RunError::new_err(message)
            }
            _ => DeviceError::new_err(message),
        },
        _ => LatiteError::new_err(message),
    }
}

pub fn raise_chat(error: latite_chat::Error) -> PyErr {
    let message = error.to_string();
    match error {
        latite_chat::Error::Runtime(error) => raise(error),
        latite_chat::Error::Program(_) => ProgramError::new_err(message),
        latite_chat::Error::Input(_) => InputError::new_err(message),
        latite_chat::Error::ContextFull { .. } => ContextFullError::new_err(message),
        _ => RunError::new_err(message),
    }
}

fn node_at_fault(error: &latite_import::Error) -> Option<&latite::ir::Origin> {
    match error {
        latite_import::Error::InFile { cause, .. } => node_at_fault(cause),
        latite_import::Error::AtNode { origin, .. } => Some(origin),
        _ => None,
    }
}
