//! Streams a chat model's answer to each question in turn.

use std::io::{Write, stdout};

use anyhow::{Context, Result};
use latite_chat::Chat;
use latite_runtime::{Device, Program};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().context("usage: generate MODEL.ltp QUESTION...")?;
    let mut chat = Chat::new(&Program::load(&Device::new()?, path)?)?;
    for question in arguments {
        for piece in chat.send(&question)? {
            write!(stdout(), "{}", piece?)?;
            stdout().flush()?;
        }
        writeln!(stdout())?;
    }
    Ok(())
}
