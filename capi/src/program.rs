use std::ffi::{CString, c_char, c_int, c_void};

use latite_ir::Input;
use latite_runtime::{Error, Program, ProgramFile};

use crate::device::LatiteDevice;
use crate::pointers::{c_string, create, free, present, slice, text};
use crate::status::{LatiteStatus, Result, guarded};
use crate::tensor::dtype_number;

/// An input or an output of a method.
#[repr(C)]
pub struct LatitePort {
    name: *const c_char,
    /// For people, such as "f32[batch, 1000]".
    description: *const c_char,
    /// A LatiteDtype.
    dtype: u32,
    rank: usize,
    /// -1 for an extent that varies.
    shape: *const i64,
}

/// What a method takes and gives.
#[repr(C)]
pub struct LatiteSignature {
    name: *const c_char,
    input_count: usize,
    inputs: *const LatitePort,
    output_count: usize,
    outputs: *const LatitePort,
}

/// Owns what signatures point to. Moving a vector does not move its items.
#[derive(Default)]
struct Descriptions {
    texts: Vec<CString>,
    shapes: Vec<Vec<i64>>,
    ports: Vec<Vec<LatitePort>>,
}

impl Descriptions {
    fn text(&mut self, text: &str) -> *const c_char {
        self.texts.push(c_string(text));
        self.texts[self.texts.len() - 1].as_ptr()
    }

    fn ports(&mut self, ports: &[Input]) -> *const LatitePort {
        let port = |Input { name, ty }: &Input| {
            self.shapes.push(ty.shape.iter().map(|extent| extent.as_const().unwrap_or(-1)).collect());
            let (dtype, shape) = (dtype_number(ty.dtype), self.shapes[self.shapes.len() - 1].as_ptr());
            LatitePort { name: self.text(name), description: self.text(&ty.to_string()), dtype, rank: ty.rank(), shape }
        };
        let described = ports.iter().map(port).collect();
        self.ports.push(described);
        self.ports[self.ports.len() - 1].as_ptr()
    }
}

/// A program with its weights on a device.
pub struct LatiteProgram {
    pub(crate) program: Program,
    signatures: Vec<LatiteSignature>,
    _descriptions: Descriptions,
}

fn load(
    device: Option<&LatiteDevice>,
    file: std::result::Result<ProgramFile, impl Into<Error>>,
) -> Result<LatiteProgram> {
    let program = Program::new(&present(device, "device")?.device, file.map_err(Into::into)?)?;
    let mut descriptions = Descriptions::default();
    let signatures = program.signatures().iter().map(|signature| LatiteSignature {
        name: descriptions.text(&signature.name),
        input_count: signature.inputs.len(),
        inputs: descriptions.ports(&signature.inputs),
        output_count: signature.outputs.len(),
        outputs: descriptions.ports(&signature.outputs),
    });
    Ok(LatiteProgram { signatures: signatures.collect(), program, _descriptions: descriptions })
}

/// Maps, verifies and uploads a .ltp file. It must not be changed in place while the program or a session of it lives.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_program_load(
    device: Option<&LatiteDevice>,
    path: *const c_char,
    out: *mut *mut LatiteProgram,
) -> LatiteStatus {
    // SAFETY: the crate's contract.
    unsafe { create(out, || load(device, ProgramFile::open(text(path, "path")?))) }
}

/// Loads a copy of a program that is in memory. The copy stays, beside the weights on the device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_program_load_bytes(
    device: Option<&LatiteDevice>,
    data: *const c_void,
    bytes: usize,
    out: *mut *mut LatiteProgram,
) -> LatiteStatus {
    // SAFETY: the crate's contract.
    unsafe { create(out, || load(device, ProgramFile::from_bytes(slice(data.cast::<u8>(), bytes, "data")?.to_vec()))) }
}

/// Loads a program that is in memory, with no copy. The bytes must stay valid and unchanged until the program and all
/// its sessions are freed. They need no alignment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_program_load_in_place(
    device: Option<&LatiteDevice>,
    data: *const c_void,
    bytes: usize,
    out: *mut *mut LatiteProgram,
) -> LatiteStatus {
    // SAFETY: the crate's contract, and the caller's promise that the bytes outlive all that reads them.
    unsafe { create(out, || load(device, ProgramFile::from_bytes(slice::<u8>(data.cast(), bytes, "data")?))) }
}

/// Maps a program that lies inside a larger file, as `AAsset_openFileDescriptor64` describes one. The caller may close
/// `fd` afterwards. On Windows this is LATITE_STATUS_UNSUPPORTED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_program_load_fd(
    device: Option<&LatiteDevice>,
    fd: c_int,
    offset: u64,
    bytes: u64,
    out: *mut *mut LatiteProgram,
) -> LatiteStatus {
    // SAFETY: the crate's contract, by which `fd` is open.
    unsafe { create(out, || load(device, ProgramFile::open_range(&duplicate(fd)?, offset, bytes))) }
}

/// # Safety
/// `fd` is negative or open.
#[cfg(unix)]
unsafe fn duplicate(fd: c_int) -> Result<std::fs::File> {
    // SAFETY: the caller's duty.
    let borrowed = (fd >= 0).then(|| unsafe { std::os::fd::BorrowedFd::borrow_raw(fd) });
    let owned = borrowed.and_then(|fd| fd.try_clone_to_owned().ok());
    owned.map(Into::into).ok_or_else(|| crate::status::usage(format!("cannot use the file descriptor {fd}")))
}

#[cfg(not(unix))]
unsafe fn duplicate(_: c_int) -> Result<std::fs::File> {
    Err(Error::Unsupported("this system has no file descriptors".into()).into())
}

/// The signature of a method, or null past the last. There is always a method 0. It lasts as long as `program`.
#[unsafe(no_mangle)]
pub extern "C" fn latite_program_signature(program: Option<&LatiteProgram>, method: usize) -> *const LatiteSignature {
    program.and_then(|program| program.signatures.get(method)).map_or(std::ptr::null(), std::ptr::from_ref)
}

/// Says whether this device reproduces the sample outputs that the program carries.
#[unsafe(no_mangle)]
pub extern "C" fn latite_program_self_test(program: Option<&LatiteProgram>) -> LatiteStatus {
    guarded(|| Ok(present(program, "program")?.program.self_test().map(drop)?))
}

/// `program` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn latite_program_free(program: *mut LatiteProgram) {
    // SAFETY: the crate's contract.
    unsafe { free(program) }
}
