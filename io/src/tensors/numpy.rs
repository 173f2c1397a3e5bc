use std::io::{Cursor, Read, Write};

use bytes::Bytes;
use latite_ir::{DType, MAX_RANK, Op, Tensor};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::Named;

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// The most that the arrays of one `.npz` file may hold together.
const MAX_ARCHIVE_BYTES: u64 = 8 << 30;

/// NumPy's name for a type, without the byte order.
fn code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::BF16 => return None,
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed_int() => 'i',
        _ => 'u',
    };
    Some(format!("{kind}{}", dtype.size()))
}

struct Header<'a> {
    descriptor: &'a str,
    column_major: bool,
    shape: Vec<usize>,
    data_start: usize,
}

/// A header is a Python dictionary of three literals.
fn parse_header(bytes: &[u8]) -> Option<Header<'_>> {
    let start = if *bytes.strip_prefix(MAGIC)?.first()? == 1 { 10 } else { 12 };
    let length = bytes.get(8..start)?.iter().rfold(0, |length, &byte| length << 8 | usize::from(byte));
    let text = str::from_utf8(bytes[start..].get(..length)?).ok()?;
    let after = |key: &str| Some(text.split_once(key)?.1.split_once(':')?.1.trim_start());
    let extents = after("shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
    Some(Header {
        descriptor: after("descr")?.split(['\'', '"']).nth(1)?,
        column_major: after("fortran_order")?.starts_with("True"),
        shape: extents.filter(|extent| !extent.is_empty()).map(|extent| extent.parse().ok()).collect::<Option<_>>()?,
        data_start: start + length,
    })
}

pub fn read_array(bytes: Bytes) -> Result<Tensor, String> {
    let header = parse_header(&bytes).filter(|header| header.shape.len() <= MAX_RANK);
    let Header { descriptor, column_major, mut shape, data_start } = header.ok_or("this is not a NumPy array")?;
    let named = |dtype: &&DType| code(**dtype).as_deref() == Some(descriptor.trim_start_matches(['<', '>', '|', '=']));
    let dtype = *DType::ALL.iter().find(named).ok_or(format!("latite has no type for NumPy's `{descriptor}`"))?;
    let mut data = bytes.slice(data_start..);
    if descriptor.starts_with('>') {
        data = data.chunks(dtype.size()).flat_map(|element| element.iter().rev().copied()).collect();
    }
    if column_major {
        shape.reverse();
    }
    let stored = Tensor::new(dtype, shape, data).map_err(|error| error.to_string())?;
    if !column_major {
        return Ok(stored);
    }
    let reverse_axes = Op::Permute((0..stored.shape().len()).rev().collect());
    latite_cpu::evaluate(&reverse_axes, &[&stored], &mut Default::default()).map_err(|error| error.to_string())
}

pub fn write_array(tensor: &Tensor) -> Result<Vec<u8>, String> {
    let code = code(tensor.dtype()).ok_or("NumPy has no bf16; write safetensors")?;
    let shape: String = tensor.shape().iter().map(|extent| format!("{extent}, ")).collect();
    let header = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({shape})}}");
    // With the ten bytes before it and a newline, the header ends on a multiple of 64.
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    let header = format!("{header:width$}\n");
    Ok([MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), tensor.bytes()].concat())
}

pub fn read_archive(bytes: &[u8]) -> Result<Named, String> {
    let damaged = |error: &dyn std::fmt::Display| format!("this .npz file is damaged ({error})");
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(|error| damaged(&error))?;
    let (count, mut room) = (archive.len(), MAX_ARCHIVE_BYTES);
    let mut read_entry = |index| {
        let entry = archive.by_index(index).map_err(|error| damaged(&error))?;
        let (file_name, size) = (String::from_utf8_lossy(entry.name_raw()).into_owned(), entry.size());
        let name = file_name.strip_suffix(".npy").ok_or_else(|| {
            format!("`{file_name}` is not a NumPy array; save tensors with safetensors or `numpy.savez`")
        })?;
        room = room.checked_sub(size).ok_or("its arrays are over the limit of 8 GiB; use safetensors")?;
        let mut contents = Vec::new();
        entry.take(size).read_to_end(&mut contents).map_err(|error| damaged(&error))?;
        Ok((name.to_owned(), read_array(contents.into()).map_err(|problem| format!("`{name}`: {problem}"))?))
    };
    (0..count).map(&mut read_entry).collect()
}

pub fn write_archive(tensors: &Named) -> Result<Vec<u8>, String> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    for (name, tensor) in tensors {
        archive.start_file(format!("{name}.npy"), options).map_err(|error| error.to_string())?;
        archive.write_all(&write_array(tensor)?).map_err(|error| error.to_string())?;
    }
    archive.finish().map(Cursor::into_inner).map_err(|error| error.to_string())
}
