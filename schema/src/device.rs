//! What a device offers and what a shader needs, in the same terms.

use std::fmt;

/// Kernels shuffle within clusters of this many invocations.
pub const LEAST_SUBGROUP: u32 = 8;

/// An optional ability of a Vulkan 1.1 device.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Feature {
    /// `bufferDeviceAddress`.
    BufferAddress,
    /// `storageBuffer8BitAccess`.
    Storage8,
    /// `storageBuffer16BitAccess`.
    Storage16,
    /// `shaderFloat16`.
    Float16,
    /// `shaderFloat64`.
    Float64,
    /// Subgroup arithmetic, vote and shuffle in compute shaders, with full subgroups of at least 8.
    Subgroups,
    /// `shaderSignedZeroInfNanPreserveFloat32`.
    PreserveNan,
    /// `shaderIntegerDotProduct`.
    IntegerDot,
    /// `cooperativeMatrix` and `vulkanMemoryModel` (with device scope), on Vulkan 1.3.
    CooperativeMatrix,
    /// `VK_NV_cooperative_matrix2`, with all of its features.
    CooperativeMatrix2,
}

impl Feature {
    /// Every feature. A feature's place here is its number in a program file, so new ones go last.
    pub const ALL: [Self; 10] = [
        Self::BufferAddress,
        Self::Storage8,
        Self::Storage16,
        Self::Float16,
        Self::Float64,
        Self::Subgroups,
        Self::PreserveNan,
        Self::IntegerDot,
        Self::CooperativeMatrix,
        Self::CooperativeMatrix2,
    ];

    /// The name in target files and messages: Vulkan's own, where one word of Vulkan's says it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::BufferAddress => "bufferDeviceAddress",
            Self::Storage8 => "storageBuffer8BitAccess",
            Self::Storage16 => "storageBuffer16BitAccess",
            Self::Float16 => "shaderFloat16",
            Self::Float64 => "shaderFloat64",
            Self::Subgroups => "subgroupOperations",
            Self::PreserveNan => "shaderSignedZeroInfNanPreserveFloat32",
            Self::IntegerDot => "shaderIntegerDotProduct",
            Self::CooperativeMatrix => "cooperativeMatrix",
            Self::CooperativeMatrix2 => "cooperativeMatrix2",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|feature| feature.name() == name)
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The limits that a shader can run into.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Limits {
    pub storage_buffers: u32,
    pub storage_images: u32,
    pub storage_buffer_range: u64,
    pub image_extent: u32,
    /// In a workgroup, all along x.
    pub invocations: u32,
    pub shared_bytes: u32,
}

impl Limits {
    /// What every Vulkan 1.1 device has.
    pub const MINIMUM: Self = Self {
        storage_buffers: 4,
        storage_images: 4,
        storage_buffer_range: 1 << 27,
        image_extent: 256,
        invocations: 128,
        shared_bytes: 16384,
    };

    /// Each limit under its Vulkan name.
    pub fn named(&self) -> [(&'static str, u64); 6] {
        [
            ("maxPerStageDescriptorStorageBuffers", self.storage_buffers.into()),
            ("maxPerStageDescriptorStorageImages", self.storage_images.into()),
            ("maxStorageBufferRange", self.storage_buffer_range),
            ("maxImageDimension3D", self.image_extent.into()),
            ("maxComputeWorkGroupInvocations", self.invocations.into()),
            ("maxComputeSharedMemorySize", self.shared_bytes.into()),
        ]
    }

    /// The lesser of each limit.
    pub fn least(&self, other: &Self) -> Self {
        Self {
            storage_buffers: self.storage_buffers.min(other.storage_buffers),
            storage_images: self.storage_images.min(other.storage_images),
            storage_buffer_range: self.storage_buffer_range.min(other.storage_buffer_range),
            image_extent: self.image_extent.min(other.image_extent),
            invocations: self.invocations.min(other.invocations),
            shared_bytes: self.shared_bytes.min(other.shared_bytes),
        }
    }
}

/// A subgroup-scoped cooperative-matrix product of f16 operands with f32 sums.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MatrixShape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
}

impl fmt::Display for MatrixShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}x{}", self.m, self.n, self.k)
    }
}

/// What a device offers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Capabilities {
    pub features: Vec<Feature>,
    pub limits: Limits,
    pub matrix_shapes: Vec<MatrixShape>,
    /// The sizes of full subgroups that a compute pipeline can be made to use. Empty if none can be promised.
    pub subgroup_sizes: Vec<u32>,
}

impl Capabilities {
    /// What every Vulkan 1.1 device offers.
    pub fn minimum() -> Self {
        Self { limits: Limits::MINIMUM, ..Self::default() }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    /// Names everything in `needed` that is lacking, or gives `None` if nothing is.
    pub fn missing(&self, needed: &Requirements) -> Option<String> {
        let mut lacking: Vec<String> =
            needed.features.iter().filter(|&&feature| !self.has(feature)).map(Feature::to_string).collect();
        for ((name, wanted), (_, offered)) in needed.limits.named().into_iter().zip(self.limits.named()) {
            if wanted > offered {
                lacking.push(format!("{name} of {wanted} (it is {offered})"));
            }
        }
        if let Some(shape) = needed.matrix_shape.filter(|shape| !self.matrix_shapes.contains(shape)) {
            lacking.push(format!("{shape} cooperative matrices"));
        }
        if let Some(size) = needed.subgroup_size.filter(|size| !self.subgroup_sizes.contains(size)) {
            lacking.push(format!("full subgroups of {size}"));
        }
        (!lacking.is_empty()).then(|| lacking.join(", "))
    }

    /// What both offer.
    pub fn intersection(&self, other: &Self) -> Self {
        fn common<T: Copy + PartialEq>(ours: &[T], theirs: &[T]) -> Vec<T> {
            ours.iter().copied().filter(|item| theirs.contains(item)).collect()
        }
        Self {
            features: common(&self.features, &other.features),
            limits: self.limits.least(&other.limits),
            matrix_shapes: common(&self.matrix_shapes, &other.matrix_shapes),
            subgroup_sizes: common(&self.subgroup_sizes, &other.subgroup_sizes),
        }
    }
}

/// What a shader needs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Requirements {
    pub features: Vec<Feature>,
    pub limits: Limits,
    pub matrix_shape: Option<MatrixShape>,
    /// The pipeline must run in full subgroups of this size.
    pub subgroup_size: Option<u32>,
}
