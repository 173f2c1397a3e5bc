//! The driver's own figures for the code of each dispatch.

use crate::program::Work;
use crate::{Program, Result, lock};

/// What the driver says of one dispatch.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Statistics {
    /// Kernels are numbered through the whole program.
    pub number: usize,
    /// The kind of kernel, such as `matmul`.
    pub kernel: String,
    pub variant: String,
    /// Such as registers, spills and occupancy, by the driver's names. Empty if it refused the shader.
    pub figures: Vec<(String, f64)>,
}

impl Program {
    /// Compiles the variants that this device would choose at some size, and gives an entry for each executable of
    /// each dispatch. The device must have been opened with [`Options::statistics`](crate::Options::statistics).
    pub fn statistics(&self) -> Result<Vec<Statistics>> {
        let (loaded, program) = (&self.0, self.file().program());
        loaded.gpu.executables()?;
        let prepared = loaded
            .work
            .iter()
            .flatten()
            .flatten()
            .filter_map(|work| if let Work::Vulkan(it) = work { Some(it) } else { None });
        let partitions =
            program.partitions().zip(prepared).map(|(it, prepared)| it.kernels.iter().zip(prepared.first_choices()));
        let (mut entries, mut keys) = (Vec::new(), Vec::new());
        for (number, (kernel, choices)) in partitions.flatten().enumerate() {
            for (variant, key) in choices {
                let (kernel, variant) = (kernel.kind.clone(), kernel.variants[variant].name.clone());
                entries.push(Statistics { number, kernel, variant, figures: Vec::new() });
                keys.push(key);
            }
        }
        let built = lock(&loaded.pipelines).get(&loaded.gpu, &program.shaders, &keys)?;
        let mut all = Vec::new();
        for (entry, pipeline) in entries.into_iter().zip(built) {
            let executables = pipeline.map_or(Ok(vec![Vec::new()]), |pipeline| pipeline.statistics())?;
            all.extend(executables.into_iter().map(|figures| Statistics { figures, ..entry.clone() }));
        }
        loaded.gpu.instance.check()?;
        Ok(all)
    }
}
