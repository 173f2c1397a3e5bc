//! The `.pt2` importer.
#![no_main]

libfuzzer_sys::fuzz_target!(|model: &[u8]| latite_fuzz::import(model));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    latite_fuzz::mutate_archive(data, size, max_size, seed)
});
