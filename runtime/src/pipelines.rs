//! A program's pipelines, each built when a run first chooses it.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use latite_schema::Shader;

use crate::cache::CacheFile;
use crate::copy::in_parallel;
use crate::vulkan::{Counts, Gpu, Layout, Pipeline, PipelineCache};
use crate::{Error, Result, lock};

/// A shader, and how much its dispatch binds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct PipelineKey {
    pub shader: u32,
    pub counts: Counts,
}

/// A pipeline, or the code with which the driver refused it.
pub(crate) type Built = Result<Arc<Pipeline>, i32>;

#[derive(Default)]
pub(crate) struct Pipelines {
    built: HashMap<PipelineKey, Built>,
    layouts: HashMap<Counts, Arc<Layout>>,
}

impl Pipelines {
    /// The pipeline for each key. Those that are new are built together.
    pub fn get(&mut self, gpu: &Arc<Gpu>, shaders: &[Shader], keys: &[PipelineKey]) -> Result<Vec<Built>> {
        let mut missing: Vec<_> = keys.iter().copied().filter(|key| !self.built.contains_key(key)).collect();
        missing.sort_unstable();
        missing.dedup();
        if !missing.is_empty() {
            self.build(gpu, shaders, missing)?;
        }
        Ok(keys.iter().map(|key| self.built[key].clone()).collect())
    }

    fn build(&mut self, gpu: &Arc<Gpu>, shaders: &[Shader], mut keys: Vec<PipelineKey>) -> Result<()> {
        let _building = gpu.compiler.read().unwrap_or_else(PoisonError::into_inner);
        for key in &keys {
            if let Entry::Vacant(entry) = self.layouts.entry(key.counts) {
                entry.insert(Layout::new(gpu, key.counts)?.into());
            }
        }
        let file = gpu.pipeline_cache.as_ref().map(|folder| CacheFile::new(folder, &gpu.physical.identity(), shaders));
        let saved = file.as_ref().and_then(CacheFile::read).unwrap_or_default();
        let cache = file.is_some().then(|| PipelineCache::new(gpu, &saved)).transpose()?;

        // The longest go first, so that the threads finish together.
        keys.sort_by_key(|key| std::cmp::Reverse(shaders[key.shader as usize].spirv.len()));
        let results = Mutex::new(Vec::new());
        in_parallel(keys.len(), keys.iter(), |&key| {
            let layout = self.layouts[&key.counts].clone();
            let built = Pipeline::new(&shaders[key.shader as usize], layout, cache.as_ref());
            lock(&results).push((key, built));
        });
        gpu.instance.check()?;
        for (key, built) in lock(&results).drain(..) {
            let built = match built {
                Err(Error::Vulkan { code, .. }) => Err(code),
                // Memory may come free, and so is asked for again.
                other => Ok(other?.into()),
            };
            self.built.insert(key, built);
        }
        if let (Some(file), Some(Ok(data))) = (file, cache.as_ref().map(PipelineCache::data))
            && data != saved
        {
            file.write(&data);
        }
        Ok(())
    }
}
