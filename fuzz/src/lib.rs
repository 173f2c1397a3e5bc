//! What the targets share. The mutators keep checksums and offsets right, so that inputs get past the first check and
//! every finding is a real file.

use std::io::{Cursor, Read, Write};

use latite_ir::Graph;
use libfuzzer_sys::fuzzer_mutate;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

/// Whatever an importer accepts must be a well-formed graph.
pub fn import(model: &[u8]) {
    if let Ok(graph) = latite_import::import_bytes(model.to_vec(), &Default::default()) {
        Graph::verify(&graph).expect("an importer made a broken graph");
    }
}

/// Mutates a program without changing its length, and corrects its checksum.
pub fn mutate_program(data: &mut [u8], size: usize) -> usize {
    if size < 32 {
        return fuzzer_mutate(data, size, data.len());
    }
    fuzzer_mutate(&mut data[8..size], size - 8, size - 8);
    let checksum = xxhash_rust::xxh3::xxh3_64(&[&data[..24], &data[32..size]].concat());
    data[24..32].copy_from_slice(&checksum.to_le_bytes());
    size
}

/// Mutates one JSON file of a zip archive, or now and then the archive itself.
pub fn mutate_archive(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let rebuilt = (!seed.is_multiple_of(8)).then(|| mutate_entry(&data[..size], seed / 8)).flatten();
    match rebuilt.filter(|archive| archive.len() <= max_size) {
        Some(archive) => {
            data[..archive.len()].copy_from_slice(&archive);
            archive.len()
        }
        None => fuzzer_mutate(data, size, max_size),
    }
}

fn mutate_entry(archive: &[u8], seed: u32) -> Option<Vec<u8>> {
    let mut archive = ZipArchive::new(Cursor::new(archive)).ok()?;
    let ending = if seed.is_multiple_of(4) { "config.json" } else { "model.json" };
    let mut rebuilt = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..archive.len() {
        let (mut entry, mut contents) = (archive.by_index(index).ok()?, Vec::new());
        entry.read_to_end(&mut contents).ok()?;
        let name = entry.name().ok()?;
        if name.ends_with(ending) {
            mutate_json(&mut contents, seed / 4);
        }
        rebuilt.start_file(name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).ok()?;
        rebuilt.write_all(&contents).ok()?;
    }
    Some(rebuilt.finish().ok()?.into_inner())
}

/// Mostly swaps one number for an awkward one, or one string for another of the file's, which keeps the syntax.
fn mutate_json(json: &mut Vec<u8>, seed: u32) {
    const NUMBERS: [&str; 10] =
        ["0", "1", "-1", "2", "-3", "7", "33", "2147483648", "9223372036854775807", "-9223372036854775808"];
    let pick =
        |salt: u64, count: usize| xxhash_rust::xxh3::xxh3_64_with_seed(&seed.to_le_bytes(), salt) as usize % count;
    let mut tokens = Vec::new();
    for start in (2..json.len()).filter(|&at| matches!(&json[at - 2..at], b": " | b", " | b" [")) {
        let length = match json[start] {
            b'"' => json[start + 1..].iter().position(|&byte| byte == b'"').map(|inside| inside + 2),
            _ => json[start..].iter().position(|byte| !b"-0123456789".contains(byte)),
        };
        let is_value = |&length: &usize| length > 0 && json.get(start + length) != Some(&b':');
        tokens.extend(length.filter(is_value).map(|length| start..start + length));
    }
    if tokens.is_empty() || pick(0, 8) == 0 {
        let size = json.len();
        json.resize(size + 64, 0);
        let size = fuzzer_mutate(json, size, size + 64);
        return json.truncate(size);
    }
    let token = tokens[pick(1, tokens.len())].clone();
    let is_text = |token: &std::ops::Range<usize>| json[token.start] == b'"';
    let replacement = if is_text(&token) {
        tokens.retain(is_text);
        json[tokens[pick(2, tokens.len())].clone()].to_vec()
    } else {
        NUMBERS[pick(2, NUMBERS.len())].into()
    };
    json.splice(token, replacement);
}
