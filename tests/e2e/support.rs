//! Lowers and runs graphs on Vulkan with the validation layers on, and calls the command.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use latite::ir::{Graph, Tensor};
use latite::runtime::{Device, Session};
use latite::{Model, Options};
use pretty_assertions::assert_eq;

/// Any validation message is an error, unless `LATITE_VALIDATE=0` says that this machine has no layers.
pub fn device_options() -> latite::runtime::Options {
    let mut options = latite::runtime::Options::from_env().unwrap();
    options.validate |= std::env::var_os("LATITE_VALIDATE").is_none();
    options
}

/// One device for all tests.
pub fn device() -> &'static Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| {
        Device::open(&device_options())
            .expect("the tests need Vulkan and its validation layers; scripts/test sets them up")
    });
    &DEVICE
}

#[track_caller]
pub fn graph(text: &str) -> Graph {
    Graph::parse(text).unwrap_or_else(|error| panic!("{error}"))
}

/// The default options after `change`.
pub fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

pub fn strict() -> Options {
    options(|options| options.strict = true)
}

#[track_caller]
pub fn session(model: impl Into<Model>, options: &Options) -> Session {
    let open = || Ok::<_, latite::Error>(latite::lower(model, options)?.load(device())?.session()?);
    open().unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
pub fn run(graph: &Graph, options: &Options, inputs: &[Tensor]) -> Vec<Tensor> {
    session(graph.clone(), options).run(inputs).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
pub fn run_cpu(graph: &Graph, inputs: &[Tensor]) -> Vec<Tensor> {
    latite_cpu::Interpreter::new(graph).run(inputs).unwrap_or_else(|error| panic!("{error}"))
}

/// Floats may differ by `tolerance * (1 + |want|)`, and NaN equals NaN. Other types must match bit for bit.
#[track_caller]
pub fn assert_close(got: &[Tensor], want: &[Tensor], tolerance: f64) {
    let types = |tensors: &[Tensor]| tensors.iter().map(Tensor::ty).collect::<Vec<_>>();
    assert_eq!(types(got), types(want));
    for (output, (got, want)) in got.iter().zip(want).enumerate() {
        for (element, (a, b)) in got.values().zip(want.values()).enumerate() {
            let (x, y) = (a.to_f64(), b.to_f64());
            let near = (x.is_nan() && y.is_nan()) || (y.is_finite() && (x - y).abs() <= tolerance * (1.0 + y.abs()));
            assert!(a == b || (got.dtype().is_float() && near), "output {output}[{element}] is {a:?}, not {b:?}");
        }
    }
}

/// A file of the repository.
pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[derive(Debug)]
pub struct Finished {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Standard output, if the command succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    /// Asserts the exit status, and that the message has each of `words`.
    #[track_caller]
    pub fn fails(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(words.iter().all(|word| self.stderr.contains(word)), "{words:?} are not all in: {}", self.stderr);
    }
}

/// The `latite` command, to be run in `folder`.
pub fn command(folder: &Path, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_latite"));
    command.current_dir(folder).args(arguments).env("LATITE_VALIDATE", "1");
    command
}

/// Runs `latite` in `folder`, with the arguments in `line` split at spaces.
pub fn latite(folder: &Path, line: &str) -> Finished {
    Finished::of(&mut command(folder, line.split_whitespace()))
}
