//! What a device offers and what a shader needs, in the same terms.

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
    /// Subgroup arithmetic, vote and shuffle in compute shaders.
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

/// A subgroup-scoped cooperative-matrix product of f16 operands with f32 sums.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MatrixShape {
    pub m: u32,
    pub n: u32,
    pub k: u32,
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

/// What a shader needs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Requirements {
    pub features: Vec<Feature>,
    pub limits: Limits,
    pub matrix_shape: Option<MatrixShape>,
    /// The pipeline must run in full subgroups of this size.
    pub subgroup_size: Option<u32>,
}
