//! Files of named tensors: safetensors, and NumPy's `.npz` and `.npy`.

mod numpy;
mod safetensors;

use std::io::Write;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use latite_ir::{Input, Tensor};

use crate::output::{WriteError, write_atomically};

pub type Named = Vec<(String, Tensor)>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error(transparent)]
    Write(#[from] WriteError),
}

type Result<T> = std::result::Result<T, Error>;

fn about<E: ToString>(path: &Path) -> impl Fn(E) -> Error {
    move |problem| Error::File { path: path.into(), problem: problem.to_string() }
}

/// The format is told by the contents. The one array of a `.npy` file takes the file's name.
pub fn read(path: &Path) -> Result<Named> {
    parse(path, std::fs::read(path).map_err(about(path))?.into())
}

/// Like [`read`], for a file whose contents are in memory.
pub fn parse(path: &Path, bytes: Bytes) -> Result<Named> {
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
    write_atomically(path, |file| file.write_all(&contents))?;
    Ok(())
}
