//! The `latite` command, as a function, so that the Python package can install it too.

mod arguments;
mod bench;
mod data;
mod demo;
mod devices;
mod inspect;
mod lower;
mod profile;
mod run;
pub(crate) mod text;
mod tune;

use std::ffi::OsString;
use std::io::{self, Write};

use clap::{CommandFactory, Parser};

use crate::{Error, Options, operators};
use arguments::OptionArguments;

const DONE: u8 = 0;
const REFUSED: u8 = 1;
const WRONG_USAGE: u8 = 2;

/// Lowers PyTorch and ONNX models to one Vulkan partition, and runs them.
#[derive(Parser)]
#[command(name = "latite", version, max_term_width = 110)]
enum Command {
    /// Compile a model to a program
    Lower(lower::Lower),
    /// Say how a model partitions, and what to change if it splits; needs no GPU
    Report(lower::Report),
    /// Run a program on tensors from files
    Run(run::Run),
    /// Time a program, from inputs on the host to outputs on the host
    Bench(bench::Bench),
    /// Run a model on the GPU and on the CPU, and name the first node that differs
    Check(lower::Check),
    /// Time each kernel's variants on this device, and rewrite the program to prefer the fastest
    Tune(tune::Tune),
    /// Show a program's methods, tensors and dispatches
    Inspect(inspect::Inspect),
    /// List the Vulkan devices
    Devices(devices::Devices),
    /// List the operators that latite knows
    Ops {
        /// Print the page docs/operators.md
        #[arg(long)]
        markdown: bool,
    },
    /// Lower and run a small masked Llama, with and without OR on the GPU
    Demo(demo::Demo),
    /// Print a script that completes latite's commands in a shell
    Completions { shell: clap_complete::Shell },
}

/// Why a command stopped.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Library(Error),
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Usage(String),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Library(error.into())
    }
}

type Result<T, E = Failure> = std::result::Result<T, E>;

/// Runs a command line, whose first word is the program's name, and gives the exit status: 0 if done, 1 if the model,
/// program or data was refused or a check failed, and 2 for wrong usage.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match Command::try_parse_from(arguments) {
        Ok(command) => command.execute(),
        Err(message) => {
            let _ = message.print();
            return if message.use_stderr() { WRONG_USAGE } else { DONE };
        }
    };
    let Err(failure) = outcome else { return DONE };
    note(format_args!("error: {failure}"));
    if matches!(failure, Failure::Usage(_)) { WRONG_USAGE } else { REFUSED }
}

/// Reads options in the spelling of `latite lower`, such as `--precision=f16`.
pub fn parse_options(words: impl IntoIterator<Item = String>) -> crate::Result<Options> {
    #[derive(Parser)]
    #[command(no_binary_name = true, disable_help_flag = true)]
    struct Words {
        #[command(flatten)]
        options: OptionArguments,
    }

    let summary = |error: clap::Error| {
        let message = error.to_string();
        let paragraph = message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
        Error::Option(paragraph.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    Words::try_parse_from(words).map_err(summary)?.options.resolve()
}

impl Command {
    fn execute(self) -> Result<()> {
        match self {
            Self::Lower(command) => command.execute(),
            Self::Report(command) => command.execute(),
            Self::Run(command) => command.execute(),
            Self::Bench(command) => command.execute(),
            Self::Check(command) => command.execute(),
            Self::Tune(command) => command.execute(),
            Self::Inspect(command) => command.execute(),
            Self::Devices(command) => command.execute(),
            Self::Ops { markdown } => say(if markdown { operators::markdown() } else { operators::table() }),
            Self::Demo(command) => command.execute(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "latite", &mut script);
                say(String::from_utf8_lossy(&script))
            }
        }
    }
}

/// Writes to standard output, ending the line. A reader that has gone, as `head` does, is no failure.
fn say(text: impl std::fmt::Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", text::printable(text.to_string().trim_end_matches('\n'))) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Refused(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Writes to standard error, where a failure could not be reported anyway.
fn note(text: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", text::printable(text.to_string().trim_end_matches('\n')));
}
