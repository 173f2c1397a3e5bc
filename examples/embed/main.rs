//! Ranks sentences by how close each is in meaning to a query.

use std::path::Path;

use anyhow::{Error, Result, bail};
use latite_runtime::{DType, Device, Program, Tensor};
use tokenizers::{Encoding, Tokenizer};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [folder, texts @ ..] = &arguments[..] else { bail!("usage: embed FOLDER QUERY SENTENCE...") };
    if texts.len() < 2 {
        bail!("give a query, and the sentences to compare with it");
    }
    let folder = Path::new(folder);
    let tokenizer = Tokenizer::from_file(folder.join("tokenizer.json")).map_err(Error::from_boxed)?;
    let mut session = Program::load(&Device::new()?, folder.join("model.ltp"))?.session()?;

    // The tokenizer pads each sentence to the longest.
    let batch = tokenizer.encode_batch(texts.to_vec(), true).map_err(Error::from_boxed)?;
    let tensor = |field: fn(&Encoding) -> &[u32]| {
        Tensor::from_values(DType::I64, [batch.len(), batch[0].len()], batch.iter().flat_map(field).copied())
    };
    let outputs = session.run(&[tensor(Encoding::get_ids)?, tensor(Encoding::get_attention_mask)?])?;

    let embeddings = outputs[0].as_slice::<f32>();
    let (query, sentences) = embeddings.split_at(outputs[0].shape()[1]);
    let cosine = |sentence: &[f32]| query.iter().zip(sentence).map(|(a, b)| a * b).sum::<f32>();
    let mut ranked: Vec<(f32, &String)> = sentences.chunks(query.len()).map(cosine).zip(&texts[1..]).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (similarity, sentence) in ranked {
        println!("{similarity:6.3}  {sentence}");
    }
    Ok(())
}
