use std::ffi::c_char;

use latite_runtime::{Argument, Session, Tensor, TensorView};

use crate::pointers::{create, free, present, slice, text};
use crate::program::LatiteProgram;
use crate::status::{LatiteStatus, guarded, usage};
use crate::tensor::LatiteTensor;

/// A program's state and working memory.
pub struct LatiteSession {
    session: Session,
    /// Kept from run to run only for its allocation.
    arguments: Vec<Argument<'static>>,
    /// The last state that was read.
    state: Option<Tensor>,
}

/// A session with its own copy of the initial state. It runs method 0 until another is selected.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_session_create(
    program: Option<&LatiteProgram>,
    out: *mut *mut LatiteSession,
) -> LatiteStatus {
    let make = || {
        Ok(LatiteSession {
            session: present(program, "program")?.program.session()?,
            arguments: Vec::new(),
            state: None,
        })
    };
    // SAFETY: the crate's contract.
    unsafe { create(out, make) }
}

/// Chooses the method that later calls run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_session_select(
    session: Option<&mut LatiteSession>,
    method: *const c_char,
) -> LatiteStatus {
    // SAFETY: the crate's contract.
    guarded(|| Ok(present(session, "session")?.session.select(unsafe { text(method, "method") }?)?))
}

/// Chooses whether an output of the selected method stays on the device.
#[unsafe(no_mangle)]
pub extern "C" fn latite_session_keep_on_device(
    session: Option<&mut LatiteSession>,
    output: usize,
    keep: bool,
) -> LatiteStatus {
    guarded(|| Ok(present(session, "session")?.session.keep_on_device(output, keep)?))
}

/// Runs the selected method, and on success fills `outputs`. Both arrays follow its signature.
///
/// An output's `shape` and `data` point into the session, and last until its next use. They must not be an input of that
/// use: copy them, or keep the output on the device. One that is kept there has a null `data`, and an `on_device` that
/// the caller must free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_session_run(
    session: Option<&mut LatiteSession>,
    inputs: *const LatiteTensor,
    input_count: usize,
    outputs: *mut LatiteTensor,
    output_count: usize,
) -> LatiteStatus {
    guarded(|| {
        let LatiteSession { session, arguments, .. } = present(session, "session")?;
        let expected = session.signature().outputs.len();
        if output_count != expected || outputs.is_null() && expected > 0 {
            return Err(usage(format!("`outputs` must have {expected} tensors")));
        }
        arguments.clear();
        // SAFETY: the crate's contract. The arguments are not read after this call.
        unsafe {
            for input in slice(inputs, input_count, "inputs")? {
                arguments.push(input.argument()?);
            }
        }
        let results = session.call(arguments)?;
        for index in 0..expected {
            let output = if results.is_on_device(index) {
                results.on_device(index)?.into()
            } else {
                results.view(index)?.into()
            };
            // SAFETY: the crate's contract, and `index` is below `output_count`.
            unsafe { outputs.add(index).write(output) };
        }
        Ok(())
    })
}

/// Puts every state back as it was when the session began.
#[unsafe(no_mangle)]
pub extern "C" fn latite_session_reset(session: Option<&mut LatiteSession>) -> LatiteStatus {
    guarded(|| Ok(present(session, "session")?.session.reset()?))
}

/// Copies a state to the host. `out` points into the session, and lasts until its next use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_session_state(
    session: Option<&mut LatiteSession>,
    name: *const c_char,
    out: *mut LatiteTensor,
) -> LatiteStatus {
    guarded(|| {
        let (LatiteSession { session, state, .. }, out) =
            (present(session, "session")?, present(std::ptr::NonNull::new(out), "out")?);
        // SAFETY: the crate's contract.
        unsafe { out.write(TensorView::from(&*state.insert(session.state(text(name, "name")?)?)).into()) };
        Ok(())
    })
}

/// Replaces a state with a tensor of the type that `latite_session_state` gives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_session_set_state(
    session: Option<&mut LatiteSession>,
    name: *const c_char,
    tensor: Option<&LatiteTensor>,
) -> LatiteStatus {
    guarded(|| {
        // SAFETY: the crate's contract.
        let (name, tensor) = unsafe { (text(name, "name")?, present(tensor, "tensor")?.to_tensor()?) };
        Ok(present(session, "session")?.session.set_state(name, &tensor)?)
    })
}

/// Waits for a run that timed out. `session` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_session_free(session: *mut LatiteSession) {
    // SAFETY: the crate's contract.
    unsafe { free(session) }
}
