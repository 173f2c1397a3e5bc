//! Files of named tensors: safetensors, and NumPy's `.npz` and `.npy`.

mod numpy;
mod safetensors;

use std::path::Path;

use bytes::Bytes;
use latite_ir::{Input, Tensor};

use super::arguments::about;
use super::{Failure, Result};
use crate::output::write_atomically;

pub type Named = Vec<(String, Tensor)>;

/// The format is told by the contents. The one array of a `.npy` file takes the file's name.
pub fn read(path: &Path) -> Result<Named> {
    let bytes = Bytes::from(std::fs::read(path).map_err(about(path))?);
    let tensors = if bytes.starts_with(numpy::MAGIC) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        numpy::read_array(bytes).map(|tensor| vec![(name, tensor)])
    } else if bytes.starts_with(b"PK\x03\x04") && bytes.get(8) != Some(&b'{') {
        numpy::read_archive(&bytes)
    } else {
        safetensors::read(&bytes)
    };
    tensors.map_err(about(path))
}

/// Like [`read`], but a `.npy` file may have any name if there is only one input.
pub fn read_inputs(path: &Path, inputs: &[Input]) -> Result<Named> {
    let mut tensors = read(path)?;
    if let ([(name, _)], [input], Format::Npy) = (&mut tensors[..], inputs, Format::of(path)) {
        name.clone_from(&input.name);
    }
    Ok(tensors)
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Safetensors,
    Npz,
    Npy,
}

impl Format {
    fn of(path: &Path) -> Self {
        match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "npz" => Self::Npz,
            Some(extension) if extension == "npy" => Self::Npy,
            _ => Self::Safetensors,
        }
    }
}

/// The format is told by the extension, and is safetensors for any but `.npz` and `.npy`.
pub fn write(path: &Path, tensors: &Named) -> Result<()> {
    let contents = match (Format::of(path), &tensors[..]) {
        (Format::Safetensors, _) => safetensors::write(tensors),
        (Format::Npz, _) => numpy::write_archive(tensors),
        (Format::Npy, [(_, tensor)]) => numpy::write_array(tensor),
        (Format::Npy, _) => Err(format!("a .npy file holds one tensor, not {}; use .npz", tensors.len())),
    };
    let contents = contents.map_err(about(path))?;
    write_atomically(path, |file| Ok(std::io::Write::write_all(file, &contents)?)).map(drop).map_err(Failure::from)
}

/// Reads a safetensors file that is in memory.
pub fn read_embedded(contents: &'static [u8]) -> Result<Named> {
    safetensors::read(&Bytes::from_static(contents)).map_err(Failure::Refused)
}
