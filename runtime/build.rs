//! The tests compile their own shaders, and must find shaderc when they run. The library itself never links it.

fn main() {
    println!("cargo::rerun-if-env-changed=SHADERC_LIB_DIR");
    if let (Ok(folder), true) = (std::env::var("SHADERC_LIB_DIR"), std::env::var_os("CARGO_CFG_UNIX").is_some()) {
        println!("cargo::rustc-link-arg-tests=-Wl,-rpath,{folder}");
    }
}
