//! Speaks a sentence with a Piper voice. The length of the sound comes from the model's own data.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use latite_runtime::{DType, Device, Program, Tensor};
use serde::Deserialize;

#[derive(Parser)]
struct Arguments {
    /// Holds model.ltp and voice.json
    folder: PathBuf,
    text: String,
    /// The WAV file to write
    sound: PathBuf,
}

#[derive(Deserialize)]
struct Voice {
    audio: Audio,
    espeak: Espeak,
    inference: Inference,
    phoneme_id_map: HashMap<char, Vec<i64>>,
}

#[derive(Deserialize)]
struct Audio {
    sample_rate: u32,
}

#[derive(Deserialize)]
struct Espeak {
    voice: String,
}

#[derive(Deserialize)]
struct Inference {
    noise_scale: f32,
    length_scale: f32,
    noise_w: f32,
}

impl Voice {
    /// Piper wants a start mark, a pad after each phoneme, and an end mark.
    fn phoneme_ids(&self, text: &str) -> Result<Vec<i64>> {
        let espeak = Command::new("espeak-ng").args(["-q", "--ipa", "-v", &self.espeak.voice, "--", text]).output();
        let espeak = espeak.context("cannot start espeak-ng, which spells the text in phonemes")?;
        ensure!(espeak.status.success(), "espeak-ng failed: {}", String::from_utf8_lossy(&espeak.stderr));
        let clauses = String::from_utf8(espeak.stdout)?.trim().replace('\n', ", ");
        let phonemes = clauses.chars().filter(|phoneme| self.phoneme_id_map.contains_key(phoneme));
        let marks = ['^'].into_iter().chain(phonemes).flat_map(|mark| [mark, '_']).chain(['.', '_', '$']);
        Ok(marks.filter_map(|mark| self.phoneme_id_map.get(&mark)).flatten().copied().collect())
    }
}

fn main() -> Result<()> {
    let Arguments { folder, text, sound } = Arguments::parse();
    let voice: Voice =
        serde_json::from_slice(&std::fs::read(folder.join("voice.json")).context("cannot read voice.json")?)?;
    let (ids, Inference { noise_scale, length_scale, noise_w }) = (voice.phoneme_ids(&text)?, &voice.inference);

    let mut session = Program::load(&Device::new()?, folder.join("model.ltp"))?.session()?;
    let outputs = session.run(&[
        Tensor::from_values(DType::I64, [1, ids.len()], ids.iter().copied())?,
        Tensor::from_values(DType::I64, [1], [ids.len() as i64])?,
        Tensor::from_values(DType::F32, [3], [*noise_scale, *length_scale, *noise_w])?,
    ])?;

    let (sample_rate, sample_format) = (voice.audio.sample_rate, hound::SampleFormat::Int);
    let format = hound::WavSpec { channels: 1, sample_rate, bits_per_sample: 16, sample_format };
    let mut wav =
        hound::WavWriter::create(&sound, format).with_context(|| format!("cannot write {}", sound.display()))?;
    outputs[0].as_slice::<f32>().iter().try_for_each(|sample| wav.write_sample((sample * 32767.0) as i16))?;
    Ok(wav.finalize()?)
}
