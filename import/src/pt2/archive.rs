//! Finds the graph and the weights in each layout of `.pt2` archive.
//!
//! | PyTorch | graph | weights and constants |
//! |---|---|---|
//! | to 2.7 | `serialized_exported_program.json` | one pickle each |
//! | 2.8 | `models/NAME.json` | one pickle each |
//! | from 2.9 | `models/NAME.json` | raw storages, and a pickle for each tensor subclass |

use std::collections::HashMap;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::pickle;
use super::schema::{Payload, Payloads, Program, SymInt};
use super::weights::{Strided, Weight};
use super::zip::Zip;
use crate::aten::ScalarType;
use crate::file::EXPORT_ADVICE;
use crate::{Error, Result};

const FLAT_PROGRAM: &str = "serialized_exported_program.json";
const SCHEMA_MAJOR: u64 = 8;
const MAX_JSON_BYTES: usize = 2 << 30;

/// The program, and its parameters, buffers and constants by qualified name.
pub fn read(bytes: Bytes) -> Result<(Program, HashMap<String, Weight>)> {
    let mut zip = Zip::open(bytes)?;
    if zip.has(FLAT_PROGRAM) {
        let program = program(&mut zip, FLAT_PROGRAM)?;
        let mut weights = pickled_table(&mut zip, "serialized_state_dict.pt")?;
        weights.extend(pickled_table(&mut zip, "serialized_constants.pt")?);
        return Ok((program, weights));
    }
    let model = model_name(&zip)?;
    require_little_endian(&mut zip)?;
    let program = program(&mut zip, &format!("models/{model}.json"))?;
    let mut weights = HashMap::new();
    for kind in ["weights", "constants"] {
        let index = format!("data/{kind}/{model}_{kind}_config.json");
        if !zip.has(&index) {
            weights.extend(pickled_table(&mut zip, &format!("data/{kind}/{model}.pt"))?);
            continue;
        }
        let mut payloads = Vec::from_iter(json::<Payloads>(&mut zip, &index)?.config);
        payloads.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, payload) in payloads {
            let path = format!("data/{kind}/{}", payload.path_name);
            weights.extend(weight(&mut zip, &path, &payload)?.map(|weight| (name, weight)));
        }
    }
    Ok((program, weights))
}

fn model_name(zip: &Zip) -> Result<String> {
    let models: Vec<&str> =
        zip.paths().filter_map(|path| path.strip_prefix("models/")?.strip_suffix(".json")).collect();
    let (found, advice) = match models[..] {
        [only] => return Ok(only.into()),
        [_, ..] => {
            ("a package of several programs", "save each with `torch.export.save`, and lower them as NAME=MODEL")
        }
        [] if zip.has("constants.pkl") => ("a TorchScript archive", EXPORT_ADVICE),
        [] if zip.has("data.pkl") => ("a `torch.save` checkpoint, which holds no exported graph", EXPORT_ADVICE),
        [] if zip.has("archive_format") => ("a package with no exported graph, such as AOTInductor's", EXPORT_ADVICE),
        [] => ("a zip archive with no exported program", "unpack it, and pass a .pt2 or .onnx file"),
    };
    Err(Error::NotAModel { found, advice })
}

pub fn require_little_endian(zip: &mut Zip) -> Result<()> {
    if zip.has("byteorder") && zip.read("byteorder")? == b"big"[..] {
        return Err(Error::unsupported("the weights are big-endian; export the model on a little-endian machine"));
    }
    Ok(())
}

fn program(zip: &mut Zip, path: &str) -> Result<Program> {
    let program: Program = json(zip, path)?;
    match program.schema_version.major {
        SCHEMA_MAJOR => Ok(program),
        other => Err(Error::unsupported(format!(
            "the export has schema version {other}, and latite reads version {SCHEMA_MAJOR}, which PyTorch writes from \
             2.7 on"
        ))),
    }
}

fn json<T: DeserializeOwned>(zip: &mut Zip, path: &str) -> Result<T> {
    let text = zip.read(path)?;
    if text.len() > MAX_JSON_BYTES {
        return Err(Error::over_limit(format!("the size of `{path}` in bytes"), MAX_JSON_BYTES));
    }
    serde_json::from_slice(&text)
        .map_err(|error| Error::malformed(format!("`{path}` is not as PyTorch 2.7 or later writes it: {error}")))
}

fn pickled_table(zip: &mut Zip, path: &str) -> Result<HashMap<String, Weight>> {
    if zip.read(path)?.is_empty() {
        return Ok(HashMap::new());
    }
    match pickle::load(zip.nested(path)?, path)? {
        Some(Weight::Parts(table)) => Ok(table.into_iter().collect()),
        _ => Err(Error::malformed(format!("`{path}` is not a table of tensors"))),
    }
}

fn weight(zip: &mut Zip, path: &str, payload: &Payload) -> Result<Option<Weight>> {
    let Some(meta) = &payload.tensor_meta else { return Ok(None) };
    if payload.use_pickle {
        return pickle::load(zip.nested(path)?, path);
    }
    let count = |size: &SymInt| size.hint().and_then(|size| usize::try_from(size).ok());
    let counts = |sizes: &[SymInt]| sizes.iter().map(count).collect::<Option<Vec<_>>>();
    let (Some(sizes), Some(strides), Some(offset)) =
        (counts(&meta.sizes), counts(&meta.strides), count(&meta.storage_offset))
    else {
        return Err(Error::malformed(format!("`{path}` has a negative size or stride")));
    };
    let dtype = ScalarType(meta.dtype);
    Ok(Some(Weight::Tensor(Strided { storage: path.into(), bytes: zip.read(path)?, dtype, sizes, strides, offset })))
}
