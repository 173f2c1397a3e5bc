//! Streams a chat model's answer. The cache stays on the GPU and the GPU chooses each token, so a step moves a few bytes.

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Error, Result};
use clap::Parser;
use latite_runtime::{DType, Device, Program, Session, Tensor};
use tokenizers::Tokenizer;

#[derive(Parser)]
struct Arguments {
    /// Holds model.ltp, tokenizer.json and chat.json
    folder: PathBuf,
    prompt: String,
    /// Stop after this many tokens
    #[arg(long, default_value_t = 256)]
    tokens: usize,
    /// Print token numbers, not text
    #[arg(long)]
    ids: bool,
}

#[derive(serde::Deserialize)]
struct Chat {
    template: String,
    stop: u32,
    capacity: usize,
}

/// Adds tokens to the cache from `position` on, and gives the likeliest token after them.
fn step(session: &mut Session, tokens: &[u32], position: usize) -> Result<u32> {
    let positions = Tensor::from_values(DType::I64, [tokens.len()], (position as u64..).take(tokens.len()))?;
    let tokens = Tensor::from_values(DType::I64, [tokens.len()], tokens.iter().copied())?;
    Ok(session.run(&[tokens, positions])?[0].as_slice::<i64>()[0].try_into()?)
}

fn main() -> Result<()> {
    let Arguments { folder, prompt, tokens, ids } = Arguments::parse();
    let chat = std::fs::read(folder.join("chat.json")).context("cannot read chat.json")?;
    let chat: Chat = serde_json::from_slice(&chat)?;
    let tokenizer = Tokenizer::from_file(folder.join("tokenizer.json")).map_err(Error::from_boxed)?;
    let mut session = Program::load(&Device::new()?, folder.join("model.ltp"))?.session()?;

    let prompt = tokenizer.encode(chat.template.replace("{prompt}", &prompt), false).map_err(Error::from_boxed)?;
    let started = Instant::now();
    let mut token = step(&mut session, prompt.get_ids(), 0)?;
    let (prefill, started) = (started.elapsed(), Instant::now());

    let (mut text, mut steps) = (tokenizer.decode_stream(true), 0);
    for position in (prompt.len()..chat.capacity).take(tokens) {
        if token == chat.stop {
            break;
        }
        let piece = if ids { Some(format!("{token} ")) } else { text.step(token).map_err(Error::from_boxed)? };
        write!(std::io::stdout(), "{}", piece.unwrap_or_default()).and_then(|()| std::io::stdout().flush())?;
        token = step(&mut session, &[token], position)?;
        steps += 1;
    }
    println!();
    let rate = f64::from(steps) / started.elapsed().as_secs_f64();
    eprintln!("prompt: {} tokens in {prefill:.1?}; answer: {steps} tokens, {rate:.1} tokens/s", prompt.len());
    Ok(())
}
