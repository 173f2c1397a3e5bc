//! The distinct shaders of a program, as text until the program is written.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use indexmap::IndexMap;
use latite_schema::{Feature, Requirements, Shader};

use crate::{Error, Result, emit, spirv};

#[derive(PartialEq, Eq, Hash)]
pub struct Source {
    /// Extensions, bindings and accessors.
    pub header: String,
    /// Sizes, readers and the epilogue.
    pub generated: String,
    pub templates: &'static [&'static str],
    pub requires: Requirements,
}

impl Source {
    fn text(&self) -> String {
        let body = [&*self.generated, &self.templates.concat(), emit::MAIN].concat();
        format!("{}{}{body}", self.header, emit::library_for(&body))
    }
}

#[derive(Default)]
pub struct Sources {
    /// Each with the first node that it serves.
    known: IndexMap<Source, String>,
}

impl Sources {
    pub fn add(&mut self, source: Source, node: &str) -> u32 {
        let entry = self.known.entry(source);
        let number = entry.index() as u32;
        entry.or_insert_with(|| node.to_owned());
        number
    }

    pub fn count(&self) -> usize {
        self.known.len()
    }

    /// Forgets all but the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.known.truncate(count);
    }

    pub fn compile(self, mut progress: impl FnMut(usize, usize)) -> Result<Vec<Shader>> {
        let sources: Vec<_> = self.known.into_iter().zip(0..).collect();
        let mut shaders = vec![Shader::default(); sources.len()];
        let (next, (sender, results)) = (AtomicUsize::new(0), mpsc::channel());
        std::thread::scope(|scope| {
            for _ in 0..std::thread::available_parallelism().map_or(1, usize::from).min(sources.len()) {
                let (sender, next, sources) = (sender.clone(), &next, &sources);
                scope.spawn(move || {
                    while let Some(((source, node), number)) = sources.get(next.fetch_add(1, Ordering::Relaxed)) {
                        if sender.send((*number, compile(source, *number, node))).is_err() {
                            break;
                        }
                    }
                });
            }
            drop(sender);
            for (done, (number, shader)) in results.into_iter().enumerate() {
                shaders[number as usize] = shader?;
                progress(done + 1, sources.len());
            }
            Ok(shaders)
        })
    }
}

fn compile(source: &Source, number: u32, node: &str) -> Result<Shader> {
    let text = source.text();
    let failed = |log: String| Error::Glsl { node: node.to_owned(), log };
    if let Some(folder) = std::env::var_os("LATITE_DUMP_GLSL") {
        let path = std::path::Path::new(&folder).join(format!("{number}.comp"));
        std::fs::write(&path, &text).map_err(|error| failed(format!("{}: {error}", path.display())))?;
    }
    let spirv =
        spirv::compile(&text, source.requires.features.contains(&Feature::CooperativeMatrix)).map_err(failed)?;
    let mut shader = Shader { spirv, requires: source.requires.clone() };
    // The registry has let f64 through, and a custom op may use it unannounced.
    if shader.uses(Feature::Float64) {
        shader.requires.features.push(Feature::Float64);
    }
    Ok(shader)
}
