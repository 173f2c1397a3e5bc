use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use latite_import::{Outline, Recorder};
use latite_ir::Graph;

use crate::{Error, Event, Options, Result};

/// Something to lower. Paths and graphs convert into it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Model {
    /// A `.pt2` or ONNX file.
    Path(PathBuf),
    /// The contents of such a file. An ONNX model must hold its own weights.
    Bytes(Bytes),
    Graph(Graph),
}

impl Model {
    /// The model as a graph, before any pass.
    pub fn import(self, options: &Options) -> Result<Graph> {
        let settings = self.import_settings(options);
        self.import_with(&settings)
    }

    /// The same, with the nodes and edges that the model's file has. A graph has an empty outline.
    pub(crate) fn import_outlined(self, options: &Options) -> Result<(Graph, Outline)> {
        let mut settings = self.import_settings(options);
        settings.recorder = Recorder::start();
        Ok((self.import_with(&settings)?, settings.recorder.finish()))
    }

    /// Each model takes the size settings that it knows, and each setting must be known to one. A tensor that one model
    /// writes is a state of all that have it.
    pub(crate) fn import_all(models: Vec<Self>, options: &Options) -> Result<Vec<Graph>> {
        if models.len() == 1 {
            return models.into_iter().map(|model| model.import(options)).collect();
        }
        let (mut imports, mut unknown_to) = (Vec::new(), BTreeMap::new());
        // Export writes a shared tensor by just one of its names, which need not be the one that a reader has.
        let state_of = Arc::new(Mutex::new(BTreeMap::<String, String>::new()));
        for model in &models {
            let (mut settings, heard) = (model.import_settings(options), Arc::clone(&state_of));
            settings.on_state = Some(Arc::new(move |state: &str, names: &[&str]| {
                let mut known = heard.lock().unwrap_or_else(PoisonError::into_inner);
                let state = names.iter().find_map(|&name| known.get(name).cloned()).unwrap_or_else(|| state.to_owned());
                known.extend(names.iter().map(|&name| (name.to_owned(), state.clone())));
            }));
            let graph = loop {
                let imported = model.clone().import_with(&settings);
                let Some(name) = imported.as_ref().err().and_then(unknown_dim) else { break imported? };
                let count = unknown_to.entry(name.to_owned()).or_insert(0);
                *count += 1;
                if *count >= models.len() {
                    break imported?;
                }
                settings.dims.retain(|setting| setting.name != name);
            };
            imports.push((graph, settings));
        }
        let states = imports.iter().flat_map(|(graph, _)| &graph.states);
        let states: BTreeSet<String> = states.map(|state| state.name.clone()).collect();
        let state_of = state_of.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let with_all_states = |(model, (graph, mut settings)): (Self, (Graph, latite_import::Options))| {
            if graph.states.len() == states.len() {
                return Ok(graph);
            }
            (settings.states, settings.on_state, settings.on_warning) = (state_of.clone(), None, None);
            model.import_with(&settings)
        };
        models.into_iter().zip(imports).map(with_all_states).collect()
    }

    fn import_settings(&self, options: &Options) -> latite_import::Options {
        let mut settings = latite_import::Options::with_dims(options.dims.clone());
        settings.shape_rules = options.custom_ops.shape_rules();
        settings.on_source = Some(latite_io::sources::protect);
        let (name, options) = (self.name(), options.clone());
        settings.on_warning =
            Some(Arc::new(move |warning| options.tell(Event::Warning(&format!("{name}: {warning}")))));
        settings
    }

    fn import_with(self, settings: &latite_import::Options) -> Result<Graph> {
        match self {
            Self::Path(path) => Ok(latite_import::import(&path, settings)?),
            Self::Bytes(bytes) => Ok(latite_import::import_bytes(bytes, settings)?),
            Self::Graph(_) if !settings.dims.is_empty() => {
                Err(Error::Option("`dims` applies to model files; a graph's symbols carry their own bounds".into()))
            }
            Self::Graph(graph) => {
                graph.verify()?;
                Ok(graph)
            }
        }
    }

    pub(crate) fn name(&self) -> String {
        match self {
            Self::Path(path) => path.display().to_string(),
            Self::Bytes(_) | Self::Graph(_) => "model".into(),
        }
    }
}

fn unknown_dim(error: &Error) -> Option<&str> {
    let Error::Import(error) = error else { return None };
    if let latite_import::Error::UnknownDim { name, .. } = error.cause() { Some(name) } else { None }
}

impl From<Graph> for Model {
    fn from(graph: Graph) -> Self {
        Self::Graph(graph)
    }
}

macro_rules! from_path {
    ($($source:ty),*) => {$(
        impl From<$source> for Model {
            fn from(path: $source) -> Self {
                Self::Path(path.into())
            }
        }
    )*};
}
from_path!(PathBuf, &PathBuf, &Path, &str);
