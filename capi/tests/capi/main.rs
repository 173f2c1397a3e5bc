//! The header, and C programs built against the installed libraries.
#![cfg(unix)]

use std::path::Path;
use std::process::Command;

use pretty_assertions::assert_eq;
use tempfile::TempDir;

const CAPI: &str = env!("CARGO_MANIFEST_DIR");
const EXAMPLE_OUTPUT: &str = "total 22 23.5 25 26.5; 2 large ids\ntotal 44 47 50 53; 2 large ids\n";

/// Installs the libraries that cargo built beside this test.
fn install() -> TempDir {
    let prefix = TempDir::new().unwrap();
    let built = std::env::current_exe().unwrap().with_file_name("");
    assert!(Command::new(format!("{CAPI}/install")).arg(prefix.path()).arg(built).status().unwrap().success());
    prefix
}

/// Runs a script in the prefix, and gives what it printed.
fn shell(prefix: &TempDir, script: &str) -> String {
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(prefix)
        .envs([("CAPI", CAPI), ("PKG_CONFIG_PATH", "lib/pkgconfig")])
        .envs([("LATITE_VALIDATE", "1"), ("LATITE_PIPELINE_CACHE", "off")])
        .env("SAMPLE", format!("{CAPI}/../runtime/tests/format1/sample.ltp"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_header_is_up_to_date() {
    let config = cbindgen::Config::from_file(format!("{CAPI}/cbindgen.toml")).unwrap();
    let mut header = Vec::new();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(format!("{CAPI}/src/lib.rs"))
        .generate()
        .unwrap()
        .write(&mut header);
    let path = Path::new(CAPI).join("include/latite.h");
    if std::env::var_os("LATITE_BLESS").is_some() {
        std::fs::write(&path, &header).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), String::from_utf8(header).unwrap());
}

#[test]
fn the_example_runs_with_the_shared_library_found_by_pkg_config() {
    let script = r#"pkg-config --modversion latite
        cc -std=c99 -Wall -Wextra -pedantic -Werror "$CAPI/examples/run.c" $(pkg-config --cflags --libs latite) -o run
        LD_LIBRARY_PATH="lib:$LD_LIBRARY_PATH" ./run "$SAMPLE" >printed
        tail -n 2 printed"#;
    assert_eq!(shell(&install(), script), format!("{}\n{EXAMPLE_OUTPUT}", env!("CARGO_PKG_VERSION")));
}

#[test]
fn every_function_works_from_the_static_library() {
    let script = r#"rm -f lib/*.so lib/*.dylib
        cc -std=c99 -Wall -Wextra -Werror "$CAPI/tests/capi/api.c" $(pkg-config --static --cflags --libs latite) -o api
        ./api "$SAMPLE""#;
    assert_eq!(shell(&install(), script), "done\n");
}

#[test]
fn a_program_built_against_the_released_header_runs_with_this_library() {
    let script = r#"cc -std=c99 -DRELEASED -I "$CAPI/../tests/released" "$CAPI/tests/capi/api.c" -Llib -llatite_c -o api
        LD_LIBRARY_PATH="lib:$LD_LIBRARY_PATH" ./api "$SAMPLE""#;
    assert_eq!(shell(&install(), script), "done\n");
}

/// Each prototype, whole struct and enumerator, since a layout or a number can change with no client noticing.
#[test]
fn the_released_declarations_stand() {
    let code = |path: &str| {
        let header = std::fs::read_to_string(Path::new(CAPI).join(path)).unwrap();
        let lines = header.lines().map(str::trim).filter(|line| !line.starts_with(['/', '#']));
        lines.map(|line| if line.is_empty() { "\n" } else { line }).collect::<String>()
    };
    let (released, current) = (code("../tests/released/latite.h"), code("include/latite.h"));
    let declarations = released.lines().flat_map(|text| match text.starts_with("typedef enum") {
        true => text.split_inclusive(['{', ',']).collect(),
        false => vec![text],
    });
    assert_eq!(Vec::from_iter(declarations.filter(|text| !current.contains(text))), [""; 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn the_shared_library_needs_only_the_c_runtime() {
    let needed = shell(&install(), r"readelf -d lib/liblatite_c.so | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'");
    let kin = ["libc.", "libm.", "libdl.", "libpthread.", "libgcc_s.", "ld-linux"];
    assert!(
        needed.contains("libc.") && needed.lines().all(|name| kin.iter().any(|start| name.starts_with(start))),
        "{needed}"
    );
}

#[test]
#[ignore = "needs cmake"]
fn the_example_builds_with_cmake() {
    let script = r#"cmake -S "$CAPI/examples" -B build -DCMAKE_PREFIX_PATH="$PWD" >&2
        cmake --build build >&2
        for example in run run_static; do "build/$example" "$SAMPLE" | tail -n 2; done"#;
    assert_eq!(shell(&install(), script), EXAMPLE_OUTPUT.repeat(2));
}
