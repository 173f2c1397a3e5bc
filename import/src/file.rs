//! Maps model files, and tells what a file is.

use std::fs::File;
use std::path::Path;

use bytes::Bytes;

use crate::{Error, Result};

pub(crate) const EXPORT_ADVICE: &str = "load it in PyTorch and save it with \
     `torch.export.save(torch.export.export(model, example_inputs), \"model.pt2\")`";

/// The whole file, mapped. Slices of it keep the mapping alive, so weights are never copied.
#[allow(unsafe_code)]
pub(crate) fn map(path: &Path) -> Result<Bytes> {
    // Checked before opening, since opening a pipe would block.
    let metadata = std::fs::metadata(path).map_err(Error::Unreadable)?;
    if !metadata.is_file() {
        let found = if metadata.is_dir() { "a folder" } else { "not a regular file" };
        return Err(Error::NotAModel { found, advice: "pass the path of a .pt2 or .onnx file" });
    }
    let file = File::open(path).map_err(Error::Unreadable)?;
    // SAFETY: the mapping is read-only. As with any mapped file, another process must not change it while it is read.
    let mapping = unsafe { memmap2::Mmap::map(&file) }.map_err(Error::Unreadable)?;
    Ok(Bytes::from_owner(mapping))
}

pub(crate) enum Format {
    /// A zip archive, which the `.pt2` reader tells apart from PyTorch's other archives.
    Zip,
    /// ONNX has no signature, so this is whatever is not known to be something else.
    Onnx,
}

pub(crate) fn recognise(bytes: &[u8]) -> Result<Format> {
    const GET_AGAIN: &str = "download or export the model again";
    let at = |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    let safetensors_header = bytes.first_chunk().map(|&length| u64::from_le_bytes(length));
    let (found, advice) = match bytes {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => return Ok(Format::Zip),
        [] => ("an empty file", GET_AGAIN),
        _ if at(0, b"version https://git-lfs") => ("a Git LFS pointer", "fetch the model itself with `git lfs pull`"),
        _ if at(0, b"GGUF") => {
            ("a GGUF file, which holds weights and no graph", "export the original model as .pt2 or ONNX")
        }
        _ if at(0, b"LTP\0") => ("a latite program", "it is lowered already: use `latite run` or `latite inspect`"),
        _ if at(4, b"TFL3") => ("a TensorFlow Lite model", "convert it to ONNX first"),
        _ if at(4, b"ET12") => ("an ExecuTorch program", "pass the .pt2 file that it was made from"),
        _ if at(4, b"ORTM") => ("an ONNX Runtime .ort file", "pass the .onnx file that it was made from"),
        _ if at(8, b"{") && safetensors_header.is_some_and(|length| length < 1 << 32) => {
            ("a safetensors file, which holds tensors and no graph", EXPORT_ADVICE)
        }
        [0x80, 2..=5, ..] => ("a pickle, such as an old `torch.save` checkpoint", EXPORT_ADVICE),
        _ if at(1, b"HDF") => ("an HDF5 file, such as a Keras model", "convert it to ONNX first"),
        [0x1f, 0x8b, ..] => ("a gzip archive", "unpack it first"),
        [b'<', ..] => ("a web page or XML file", GET_AGAIN),
        [b'{', ..] => ("a JSON file", "pass a .pt2 or .onnx file"),
        _ => return Ok(Format::Onnx),
    };
    Err(Error::NotAModel { found, advice })
}
