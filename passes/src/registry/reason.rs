use latite_ir::DType;
use latite_schema::Feature;

use super::MAX_ELEMENTS;

/// Why a node is not on Vulkan.
#[derive(Debug, Clone, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    #[error("latite does not know the op {name}")]
    UnknownOp { name: String },
    #[error("the custom op {name} has no GLSL kernel")]
    CpuKernelOnly { name: String },
    #[error("f64 needs {feature}, which target {target} lacks")]
    MissingFeature { feature: Feature, target: String },
    #[error("Vulkan has no {op} kernel for {dtype}")]
    NoKernel { op: &'static str, dtype: DType },
    #[error("it shares a loop with `{node}`, or reads a size from it, and that is on the CPU")]
    Follows { node: String },
    #[error("a tensor has {elements} elements, and shaders index at most {MAX_ELEMENTS}")]
    TooLarge { elements: i64 },
    #[error("its kernel needs {missing} on target {target}")]
    BeyondTarget { target: String, missing: String },
    #[error("kept on the CPU by --keep-on-cpu {pattern}")]
    KeptOnCpu { pattern: String },
    #[error("its island would cost about {reach_micros} µs to reach, and takes about {work_micros} µs on the CPU")]
    CostlyIsland { reach_micros: u64, work_micros: u64 },
}

impl Reason {
    /// A name for this kind of reason that scripts can rely on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::UnknownOp { .. } => "unknown_op",
            Self::CpuKernelOnly { .. } => "cpu_kernel_only",
            Self::MissingFeature { .. } => "missing_feature",
            Self::NoKernel { .. } => "no_kernel",
            Self::Follows { .. } => "follows_cpu_node",
            Self::TooLarge { .. } => "too_large",
            Self::BeyondTarget { .. } => "beyond_target",
            Self::KeptOnCpu { .. } => "kept_on_cpu",
            Self::CostlyIsland { .. } => "costly_island",
        }
    }

    /// Whether the node would be on Vulkan but for another.
    pub fn is_inherited(&self) -> bool {
        matches!(self, Self::Follows { .. })
    }

    /// What the user can change.
    pub fn remedy(&self) -> String {
        match self {
            Self::UnknownOp { .. } => "write it with ops that `latite ops` lists, or register a custom op".into(),
            Self::CpuKernelOnly { .. } => "register a GLSL kernel for it too".into(),
            Self::MissingFeature { feature, .. } => {
                format!("compute in f32 in the model, or choose a --target that has {feature}")
            }
            Self::NoKernel { .. } => "cast its operands to f32 in the model".into(),
            Self::Follows { node } => format!("move `{node}` to Vulkan"),
            Self::TooLarge { .. } => "split the tensor, or lower for smaller sizes with --dim".into(),
            Self::BeyondTarget { .. } => "lower for smaller sizes with --dim, or for a larger --target".into(),
            Self::KeptOnCpu { pattern } => format!("drop --keep-on-cpu {pattern}"),
            Self::CostlyIsland { .. } => "move the nodes around it to Vulkan, or drop --keep-islands-on-cpu".into(),
        }
    }
}
