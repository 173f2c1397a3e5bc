use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use latite_import::{Outline, Recorder};
use latite_ir::Graph;

use crate::{DimSetting, Error, Options, Result};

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
        self.import_with(&options.dims, options, Recorder::default())
    }

    /// The same, with the nodes and edges that the model's file has. A graph has an empty outline.
    pub(crate) fn import_outlined(self, options: &Options) -> Result<(Graph, Outline)> {
        let recorder = Recorder::start();
        Ok((self.import_with(&options.dims, options, recorder.clone())?, recorder.finish()))
    }

    /// Each model takes the size settings that it knows, and each setting must be known to one.
    pub(crate) fn import_all(models: Vec<Self>, options: &Options) -> Result<Vec<Graph>> {
        if options.dims.is_empty() {
            return models.into_iter().map(|model| model.import(options)).collect();
        }
        let (mut graphs, mut unknown_to) = (Vec::new(), BTreeMap::new());
        for model in &models {
            let mut dims = options.dims.clone();
            graphs.push(loop {
                let imported = model.clone().import_with(&dims, options, Recorder::default());
                let Some(name) = imported.as_ref().err().and_then(unknown_dim) else { break imported? };
                let count = unknown_to.entry(name.to_owned()).or_insert(0);
                *count += 1;
                if *count >= models.len() {
                    break imported?;
                }
                dims.retain(|setting| setting.name != name);
            });
        }
        Ok(graphs)
    }

    fn import_with(self, dims: &[DimSetting], options: &Options, recorder: Recorder) -> Result<Graph> {
        let mut settings = latite_import::Options::with_dims(dims.into());
        settings.shape_rules = options.custom_ops.shape_rules();
        settings.on_source = Some(latite_io::sources::protect);
        settings.recorder = recorder;
        match self {
            Self::Path(path) => Ok(latite_import::import(&path, &settings)?),
            Self::Bytes(bytes) => Ok(latite_import::import_bytes(bytes, &settings)?),
            Self::Graph(_) if !dims.is_empty() => {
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
