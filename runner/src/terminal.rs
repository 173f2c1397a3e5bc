//! What a command prints, and how it ends.

use std::ffi::OsString;
use std::io::{self, Write};

use clap::Parser;
use latite_io::text;

const DONE: u8 = 0;
const REFUSED: u8 = 1;
const WRONG_USAGE: u8 = 2;

/// Why a command stopped.
#[derive(Debug)]
pub enum Failure {
    Refused(String),
    Usage(String),
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Refused(error.to_string())
    }
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// Parses and executes a command line, whose first word is the program's name, and gives the exit status.
pub fn main<C: Parser>(arguments: impl IntoIterator<Item = OsString>, execute: impl FnOnce(C) -> Result<()>) -> u8 {
    let (status, message) = match C::try_parse_from(arguments).map(execute) {
        Ok(Ok(())) => return DONE,
        Ok(Err(Failure::Refused(message))) => (REFUSED, message),
        Ok(Err(Failure::Usage(message))) => (WRONG_USAGE, message),
        Err(message) => {
            let _ = message.print();
            return if message.use_stderr() { WRONG_USAGE } else { DONE };
        }
    };
    note(format_args!("error: {message}"));
    status
}

/// Writes to standard output, ending the line. A reader that has gone, as `head` does, is no failure.
pub fn say(text: impl std::fmt::Display) -> Result<()> {
    match writeln!(io::stdout(), "{}", text::printable(text.to_string().trim_end_matches('\n'))) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::Refused(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

/// Writes to standard error, where a failure could not be reported anyway.
pub fn note(text: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{}", text::printable(text.to_string().trim_end_matches('\n')));
}
