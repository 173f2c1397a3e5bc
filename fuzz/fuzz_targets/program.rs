//! The program loader: whatever it accepts has all its blobs.
#![no_main]

use latite_schema::ProgramFile;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(file) = ProgramFile::from_bytes(bytes.to_vec()) {
        assert!((0..).zip(&file.program().blobs).all(|(index, &length)| file.blob(index).len() as u64 == length));
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, _max_size: usize, _seed: u32| {
    latite_fuzz::mutate_program(data, size)
});
