//! What a driver says of the code that it compiled.

use ash::khr;
use ash::vk::{self, PipelineExecutableStatisticFormatKHR as Format};

use super::{Gpu, Pipeline};
use crate::error::While;
use crate::{Error, Result};

fn named(statistic: &vk::PipelineExecutableStatisticKHR) -> Option<(String, f64)> {
    // SAFETY: the format says which member the driver wrote.
    let value = unsafe {
        match statistic.format {
            Format::BOOL32 => statistic.value.b32.into(),
            Format::INT64 => statistic.value.i64 as f64,
            Format::UINT64 => statistic.value.u64 as f64,
            Format::FLOAT64 => statistic.value.f64,
            _ => return None,
        }
    };
    Some((statistic.name_as_c_str().ok()?.to_string_lossy().into(), value))
}

impl Gpu {
    pub fn executables(&self) -> Result<&khr::pipeline_executable_properties::Device> {
        self.executables.as_ref().ok_or_else(|| {
            let name = &self.physical.info.name;
            Error::Unsupported(format!(
                "{name} offers no statistics: it lacks VK_KHR_pipeline_executable_properties, or was not opened for them"
            ))
        })
    }
}

impl Pipeline {
    /// The figures of each executable. A driver may compile one for each of several subgroup sizes.
    pub fn statistics(&self) -> Result<Vec<Vec<(String, f64)>>> {
        let functions = self.handle.gpu.executables()?;
        let pipeline = vk::PipelineInfoKHR::default().pipeline(self.handle.raw);
        // SAFETY: the feature is enabled, and the pipeline is alive.
        let count =
            unsafe { functions.get_pipeline_executable_properties(&pipeline) }.doing("listing executables")?.len();
        let figures = |index| {
            let executable = vk::PipelineExecutableInfoKHR::default().pipeline(self.handle.raw).executable_index(index);
            // SAFETY: the executable exists, and its pipeline was built to capture statistics.
            let found = unsafe { functions.get_pipeline_executable_statistics(&executable) };
            Ok(found.doing("reading statistics")?.iter().filter_map(named).collect())
        };
        (0..count as u32).map(figures).collect()
    }
}
