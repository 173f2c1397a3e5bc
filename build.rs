//! Lets this package's executables find the shared shaderc that they were linked to.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-env-changed=SHADERC_LIB_DIR");
    if let (Ok(folder), Ok(_), Ok(_)) = (var("SHADERC_LIB_DIR"), var("CARGO_FEATURE_SHADERC"), var("CARGO_CFG_UNIX")) {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
}
