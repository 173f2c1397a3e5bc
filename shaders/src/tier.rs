//! The classes of device that a target stands for. Each gets its own variants of every kernel.

use latite_passes::Target;
use latite_schema::{Feature, Limits, MatrixShape};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MatrixUnit {
    pub shape: MatrixShape,
    pub subgroup: u32,
}

impl MatrixUnit {
    /// Subgroups this narrow are a CPU's vector lanes. Such a driver spells out each matrix op, and takes many seconds
    /// to compile a large tile.
    pub fn is_emulated(self) -> bool {
        self.subgroup < 16
    }
}

#[derive(Debug, Clone, Default)]
pub struct Tier {
    pub addresses: bool,
    /// Bytes and halves can be stored alone, rather than by atomics on their word.
    pub narrow_stores: bool,
    pub subgroups: bool,
    pub preserves_nan: bool,
    pub integer_dot: bool,
    pub limits: Limits,
    pub matrix: Option<MatrixUnit>,
}

/// What an open target expects to meet: the units of NVIDIA and AMD, and of Mesa's software driver.
const COMMON_UNITS: [MatrixUnit; 2] = [
    MatrixUnit { shape: MatrixShape { m: 16, n: 16, k: 16 }, subgroup: 32 },
    MatrixUnit { shape: MatrixShape { m: 8, n: 8, k: 8 }, subgroup: 8 },
];

/// From the most demanding to the target's own promises, which come last.
pub fn tiers(target: &Target) -> Vec<Tier> {
    let limits = target.capabilities.limits;
    let promised = Tier {
        addresses: target.has(Feature::BufferAddress),
        narrow_stores: target.has(Feature::Storage8) && target.has(Feature::Storage16),
        subgroups: target.has(Feature::Subgroups),
        preserves_nan: target.has(Feature::PreserveNan),
        integer_dot: target.has(Feature::IntegerDot),
        limits,
        matrix: None,
    };
    if !target.open {
        let with_matrices = matrix_unit(target).map(|unit| Tier { matrix: Some(unit), ..promised.clone() });
        return with_matrices.into_iter().chain([promised]).collect();
    }
    let modern = |shared_bytes: u32, matrix| Tier {
        addresses: true,
        narrow_stores: true,
        subgroups: true,
        preserves_nan: true,
        integer_dot: true,
        limits: Limits { invocations: 1024, shared_bytes, ..limits },
        matrix,
    };
    let with_matrices = COMMON_UNITS.map(|unit| modern(if unit.is_emulated() { 32768 } else { 49152 }, Some(unit)));
    with_matrices.into_iter().chain([modern(32768, None), promised]).collect()
}

pub fn matrix_unit(target: &Target) -> Option<MatrixUnit> {
    let capabilities = &target.capabilities;
    let usable = |shape: &&MatrixShape| [shape.m, shape.n, shape.k].iter().all(|side| [8, 16].contains(side));
    let shape = *capabilities.matrix_shapes.iter().filter(usable).max_by_key(|shape| shape.m * shape.n * shape.k)?;
    let sizes = capabilities.subgroup_sizes.iter().filter(|&&size| (shape.m..=64).contains(&size));
    let subgroup = *sizes.min_by_key(|size| size.abs_diff(2 * shape.n))?;
    let features = [Feature::CooperativeMatrix, Feature::Float16, Feature::Subgroups];
    features.iter().all(|&feature| target.has(feature)).then_some(MatrixUnit { shape, subgroup })
}
