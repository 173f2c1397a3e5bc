//! The ONNX importer.
#![no_main]

libfuzzer_sys::fuzz_target!(|model: &[u8]| latite_fuzz::import(model));
