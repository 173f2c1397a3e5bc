//! Transcribes speech. One method leaves what it heard in a cache on the GPU, and the other reads it for each token.

use std::path::PathBuf;

use anyhow::{Context, Error, Result, ensure};
use clap::Parser;
use latite_runtime::{DType, Device, Program, Tensor};
use tokenizers::Tokenizer;

const SAMPLE_RATE: u32 = 16_000;

#[derive(Parser)]
struct Arguments {
    /// Holds model.ltp, tokenizer.json and settings.json
    folder: PathBuf,
    /// Up to 30 seconds of English, as 16-bit mono WAV at 16 kHz
    sound: PathBuf,
}

#[derive(serde::Deserialize)]
struct Settings {
    prompt: Vec<u32>,
    end: u32,
    most_tokens: usize,
}

fn main() -> Result<()> {
    let Arguments { folder, sound } = Arguments::parse();
    let wav = hound::WavReader::open(&sound).with_context(|| format!("cannot read {}", sound.display()))?;
    let (hound::WavSpec { channels, sample_rate, bits_per_sample, .. }, path) = (wav.spec(), sound.display());
    ensure!(
        (channels, sample_rate, bits_per_sample) == (1, SAMPLE_RATE, 16),
        "{path} is not 16-bit mono at 16 kHz; convert it with `ffmpeg -i {path} -ac 1 -ar {SAMPLE_RATE} speech.wav`"
    );
    let samples = wav.into_samples::<i16>().map(|sample| Ok(f32::from(sample?) / 32768.0));
    let samples = samples.collect::<Result<Vec<_>>>()?;

    let settings = std::fs::read(folder.join("settings.json")).context("cannot read settings.json")?;
    let Settings { prompt: mut tokens, end, most_tokens } = serde_json::from_slice(&settings)?;
    let tokenizer = Tokenizer::from_file(folder.join("tokenizer.json")).map_err(Error::from_boxed)?;
    let mut session = Program::load(&Device::new()?, folder.join("model.ltp"))?.session()?;

    session.select("encode")?;
    session.run(&[Tensor::from_values(DType::F32, [samples.len()], samples)?])?;

    session.select("decode")?;
    let mut cached = 0;
    while tokens.len() < most_tokens && tokens.last() != Some(&end) {
        let new = Tensor::from_values(DType::I64, [tokens.len() - cached], tokens[cached..].iter().copied())?;
        let positions = Tensor::from_values(DType::I64, [new.len()], cached as u64..tokens.len() as u64)?;
        cached = tokens.len();
        tokens.push(session.run(&[new, positions])?[0].as_slice::<i64>()[0].try_into()?);
    }
    println!("{}", tokenizer.decode(&tokens, true).map_err(Error::from_boxed)?.trim());
    Ok(())
}
