//! The `latite` command, as a function, so that the Python package can install it too.

mod arguments;
mod chat;
mod demo;
mod export;
mod inspect;
mod lower;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};
use latite_runner::{Result, say};

use crate::{Error, Options, operators};
use arguments::OptionArguments;
#[doc(hidden)]
pub use export::{Exporter, Traced, Tracing};

/// Lowers PyTorch and ONNX models to one Vulkan partition, and runs them.
#[derive(Parser)]
#[command(name = "latite", version, max_term_width = 110)]
enum Command {
    /// Compile a model to a program
    Lower(lower::Lower),
    /// Say how a model partitions, and what to change if it splits; needs no GPU
    Report(lower::Report),
    /// Run a model on the GPU and on the CPU, and name the first node that differs
    Check(lower::Check),
    /// Compile a language model of transformers to a program that chats; needs the Python package
    Export(export::Export),
    /// Hold a conversation with a language model
    Chat(chat::Chat),
    #[command(flatten)]
    Runner(latite_runner::Command),
    /// Show a program's methods, tensors and dispatches
    Inspect(inspect::Inspect),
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

/// Runs a command line, whose first word is the program's name, and gives the exit status: 0 if done, 1 if the model,
/// program or data was refused or a check failed, and 2 for wrong usage.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    main_with(arguments, None)
}

#[doc(hidden)]
pub fn main_with(arguments: impl IntoIterator<Item = OsString>, exporter: Option<&dyn Exporter>) -> u8 {
    latite_runner::main(arguments, |command: Command| command.execute(exporter))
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
    fn execute(self, exporter: Option<&dyn Exporter>) -> Result<()> {
        match self {
            Self::Lower(command) => command.execute(),
            Self::Report(command) => command.execute(),
            Self::Runner(command) => command.execute(),
            Self::Check(command) => command.execute(),
            Self::Export(command) => command.execute(exporter),
            Self::Chat(command) => command.execute(exporter),
            Self::Inspect(command) => command.execute(),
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
