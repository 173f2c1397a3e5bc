//! The Java API on this machine's JVM, which checks each call across JNI.

use std::process::Command;

fn succeed(command: &mut Command) -> String {
    let output = command.output().expect("a JDK is installed");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{printed}");
    printed
}

#[test]
#[cfg(target_os = "linux")]
fn every_method_works_and_every_misuse_is_an_exception() {
    let (root, classes) = (env!("CARGO_MANIFEST_DIR"), tempfile::tempdir().unwrap());
    let sources = std::fs::read_dir(format!("{root}/latite")).unwrap().map(|entry| entry.unwrap().path());
    // Android has Java 8's library.
    let mut javac = Command::new("javac");
    javac.args(["--release", "8", "-Xlint:all,-options,-try", "-Werror", "-d"]).arg(classes.path());
    succeed(javac.args(sources).arg(format!("{root}/tests/Api.java")));

    let built = std::env::current_exe().unwrap().with_file_name("");
    let mut java = Command::new("java");
    java.args(["-Xcheck:jni", "-cp"]).arg(classes.path()).arg(format!("-Djava.library.path={}", built.display()));
    java.arg("Api").arg(format!("{root}/../runtime/tests/format1")).arg(classes.path());
    let printed = succeed(java.env("LATITE_PIPELINE_CACHE", "off"));
    assert!(printed.ends_with("done\n") || printed.starts_with("done\n"), "{printed}");
    assert!(!printed.contains("WARNING in native") && !printed.contains("JNI local refs"), "{printed}");
}
