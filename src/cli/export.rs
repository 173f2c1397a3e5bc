//! `latite export`: from a language model's name to a program that chats. Only Python can trace the model.

use std::path::{Path, PathBuf};

use clap::Args;
use latite_io::output::check_destination;
use latite_runner::{Failure, Result, note};

use super::arguments::OptionArguments;
use super::lower::lower_to;
use crate::ir::{DType, Tensor};
use crate::{Model, Options, SelfTest};

/// What the Python package lends to the command.
#[doc(hidden)]
pub trait Exporter {
    /// Writes the parts of a chat program into `folder`.
    fn trace(&self, model: &str, folder: &Path, how: &Tracing) -> Result<Traced, String>;
    /// Where the export of a model with some options is kept, unless the cache is off.
    fn cache_path(&self, model: &str, options: &str) -> Result<Option<PathBuf>, String>;
}

/// Files, each with its name in the program.
#[doc(hidden)]
pub struct Traced {
    pub methods: Vec<(String, PathBuf)>,
    pub attachments: Vec<(String, PathBuf)>,
    /// Inputs to calibrate with.
    pub samples: Vec<PathBuf>,
}

pub fn require(exporter: Option<&dyn Exporter>) -> Result<&dyn Exporter> {
    let advice = "exporting a model needs PyTorch and transformers, so it is part of the Python package: \
                  run `pip install '.[export]'` in latite's source, and use the `latite` command that this installs";
    exporter.ok_or_else(|| Failure::Refused(advice.into()))
}

#[derive(Args)]
pub struct Export {
    /// A causal language model's name on Hugging Face, or its folder
    #[arg(value_name = "NAME|FOLDER")]
    model: String,
    /// The program to write
    #[arg(short, long, value_name = "OUT.ltp")]
    output: PathBuf,
    /// Store a prompt and the CPU's next token for `latite run --self-test`
    #[arg(long)]
    self_test: bool,
    /// Print the IR as imported and as optimised
    #[arg(long)]
    dump_ir: bool,
    /// Print each partition's kernel plan
    #[arg(long)]
    dump_plan: bool,
    #[command(flatten)]
    arguments: ExportArguments,
}

impl Export {
    pub fn execute(self, exporter: Option<&dyn Exporter>) -> Result<()> {
        let exporter = require(exporter)?;
        // Python reads a checkpoint's files, so no importer hears of them. An earlier export may lie among them.
        let files = std::fs::read_dir(&self.model).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in files.filter(|path| path.is_file() && latite_runner::open_program(path).is_err()) {
            latite_io::sources::protect(&path);
        }
        let (methods, mut options) = self.arguments.trace(&self.model, &self.output, exporter)?;
        options.dump_plan = self.dump_plan;
        if self.self_test {
            options.self_test = SelfTest::Given(vec![
                ("tokens".into(), Tensor::from_values(DType::I64, [4], [1, 2, 3, 4])?),
                ("position".into(), Tensor::from_values(DType::I64, [], [0])?),
                ("sampling".into(), Tensor::from_values(DType::F32, [4], [1.0, 1.0, 1.0, 0.0])?),
            ]);
        }
        lower_to(&self.output, methods, options, self.dump_ir)
    }
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Exporting")]
pub struct ExportArguments {
    #[command(flatten)]
    tracing: Tracing,
    #[command(flatten)]
    options: OptionArguments,
}

#[doc(hidden)]
#[derive(Args, Debug)]
pub struct Tracing {
    /// The most tokens in a conversation [default: 4096, or the model's limit if that is less]
    #[arg(long, value_name = "N")]
    pub capacity: Option<usize>,
    /// Keep keys and values in 8 bits
    #[arg(long)]
    pub quantize_cache: bool,
    /// Calibrate on the text in this file
    #[arg(long, value_name = "FILE")]
    pub calibrate_text: Option<PathBuf>,
}

impl ExportArguments {
    /// Gives the program's methods, and the options to lower them with.
    fn trace(self, model: &str, output: &Path, exporter: &dyn Exporter) -> Result<(Vec<(String, Model)>, Options)> {
        self.tracing.calibrate_text.iter().for_each(|path| latite_io::sources::protect(path));
        let mut options = self.options.resolve()?;
        check_destination(output)?;
        // The graphs map their weights, so the folder can go before the long work that an interrupt may end.
        let folder = tempfile::tempdir()?;
        let traced = exporter.trace(model, folder.path(), &self.tracing).map_err(Failure::Refused)?;
        for (name, path) in traced.attachments {
            options.attachments.insert(name, std::fs::read(path)?.into());
        }
        for path in traced.samples {
            options.calibration.push(latite_io::tensors::read(&path)?);
        }
        let mut methods = Vec::new();
        for (name, path) in traced.methods {
            methods.push((name, Model::from(path).import(&options)?.into()));
            // Only the first method has a dynamic size.
            options.dims.clear();
        }
        Ok((methods, options))
    }

    /// The path of the model's program, which is exported unless the cache has it. `scratch` serves with no cache.
    pub fn cached(self, model: &str, scratch: &Path, exporter: &dyn Exporter) -> Result<PathBuf> {
        let files = self.options.files().into_iter().chain(self.tracing.calibrate_text.clone());
        let stamps = Vec::from_iter(files.map(|path| path.metadata().ok().map(|it| (it.len(), it.modified().ok()))));
        let path = exporter.cache_path(model, &format!("{self:?} {stamps:?}")).map_err(Failure::Refused)?;
        let path = path.unwrap_or_else(|| scratch.join("model.ltp"));
        if latite_runner::open_program(&path).is_err() {
            note(format_args!("exporting {model}"));
            let folder = path.parent().unwrap_or(scratch);
            std::fs::create_dir_all(folder).map_err(latite_runner::about(folder))?;
            let (methods, options) = self.trace(model, &path, exporter)?;
            lower_to(&path, methods, options, false)?;
        }
        Ok(path)
    }

    pub fn are_defaults(&self) -> bool {
        let none_given = Self::augment_args(clap::Command::new("")).get_matches_from([""]);
        <Self as clap::FromArgMatches>::from_arg_matches(&none_given)
            .is_ok_and(|defaults| format!("{defaults:?}") == format!("{self:?}"))
    }
}
