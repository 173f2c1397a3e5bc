//! The command is compiled again here, outside the library, so that it can use only what is public.

use latite::*;

#[expect(dead_code, unused_imports, reason = "some of it is for the library's users")]
mod cli;

fn main() -> std::process::ExitCode {
    cli::main(std::env::args_os()).into()
}
