//! The devices that a target stands for. Each gets its own variants of a kernel.

use latite_schema::{Capabilities, Feature, Limits, MatrixShape};

use crate::{Character, Class, MatrixUnit, Offer, Target};

const MATRIX_FEATURES: [Feature; 3] = [Feature::CooperativeMatrix, Feature::Float16, Feature::Subgroups];

/// A device to write variants for: what it can do, and what it is like.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    pub capabilities: Capabilities,
    pub character: Character,
    /// The classes to mark its variants for, its own first. Empty if they are for every device.
    pub classes: Vec<String>,
    /// A profile with matrix cores is for the kernels that use them. One without always comes later.
    pub matrix: Option<MatrixUnit>,
    /// See [`Offer::rounds_halves`].
    pub rounds_halves: bool,
    /// See [`Offer::tunable`].
    pub tunable: bool,
}

impl Profile {
    pub fn has(&self, feature: Feature) -> bool {
        self.capabilities.has(feature)
    }

    fn new(class: &Class, capabilities: Capabilities, matrix: Option<MatrixUnit>) -> Self {
        let borrowers = Class::all().iter().filter(|other| other.borrows.contains(&class.name));
        let classes = [class].into_iter().chain(borrowers).map(|class| class.name.into()).collect();
        Self {
            capabilities,
            character: class.character,
            classes,
            matrix,
            rounds_halves: matrix.is_some(),
            tunable: true,
        }
    }

    fn for_every_class(self) -> Self {
        Self { classes: Vec::new(), ..self }
    }
}

impl Target {
    /// In order of preference. The last has only the target's own promises, no matrix cores and no class.
    pub fn profiles(&self) -> Vec<Profile> {
        let own = |class, matrix| Profile::new(class, self.capabilities.clone(), matrix);
        let mut classes: Vec<&Class> = Class::all().iter().collect();
        // A class's own variants must come before those that it borrows.
        classes.sort_by_key(|class| class.borrows.is_empty());
        let mut profiles = Vec::new();
        for class in classes {
            if self.open {
                profiles.extend(class.offers.iter().flat_map(|offer| self.offered(class, offer)));
            } else if class != Class::plainest() && class.offers.iter().any(|offer| self.reaches(offer)) {
                profiles.push(own(class, None));
            }
        }
        if let Some(unit) = self.matrix_unit().filter(|_| !self.open) {
            profiles.push(own(nearest_unit(unit.shape, unit.subgroup).0, Some(unit)).for_every_class());
        }
        profiles.sort_by_key(|profile| profile.matrix.is_none());
        let mut plainest = own(Class::plainest(), None).for_every_class();
        // Kernels need their subgroups full, which a target that names no size does not promise.
        if self.has(Feature::Subgroups) && self.capabilities.subgroup_sizes.is_empty() {
            profiles.push(plainest.clone());
            plainest.capabilities.features.retain(|&feature| feature != Feature::Subgroups);
        }
        profiles.push(plainest);
        profiles
    }

    /// The matrix cores that every device of this target has.
    pub fn matrix_unit(&self) -> Option<MatrixUnit> {
        let capabilities = &self.capabilities;
        let usable = |shape: &&MatrixShape| [shape.m, shape.n, shape.k].iter().all(|side| [8, 16].contains(side));
        let shapes = capabilities.matrix_shapes.iter().filter(usable);
        let shape = *shapes.max_by_key(|shape| shape.m * shape.n * shape.k)?;
        let sizes = capabilities.subgroup_sizes.iter().filter(|&&size| (shape.m..=64).contains(&size));
        let subgroup = *sizes.min_by_key(|size| size.abs_diff(shape.n))?;
        let unit = MatrixUnit { shape, subgroup, ..nearest_unit(shape, subgroup).1 };
        MATRIX_FEATURES.iter().all(|&feature| self.has(feature)).then_some(unit)
    }

    /// The profiles of the devices of this target that also have `offer`.
    fn offered(&self, class: &Class, offer: &Offer) -> Vec<Profile> {
        let profile = |matrix: Option<MatrixUnit>| {
            let mut capabilities = self.capabilities.clone();
            let Capabilities { features, limits, matrix_shapes, subgroup_sizes } = &mut capabilities;
            features.extend(offer.features.iter().chain(matrix.iter().flat_map(|_| &MATRIX_FEATURES)));
            features.sort_unstable();
            features.dedup();
            *limits = Limits { invocations: offer.invocations, shared_bytes: offer.shared_bytes, ..*limits };
            matrix_shapes.extend(matrix.map(|unit| unit.shape));
            subgroup_sizes.extend(matrix.map(|unit| unit.subgroup));
            Profile {
                rounds_halves: offer.rounds_halves || matrix.is_some(),
                tunable: offer.tunable,
                ..Profile::new(class, capabilities, matrix)
            }
        };
        match offer.matrix_units {
            [] => vec![profile(None)],
            units => units.iter().map(|&unit| profile(Some(unit))).collect(),
        }
    }

    /// Whether this target's limits are those of a device that makes `offer`, and so may be of its class.
    fn reaches(&self, offer: &Offer) -> bool {
        let limits = &self.capabilities.limits;
        offer.matrix_units.is_empty()
            && limits.invocations >= offer.invocations
            && limits.shared_bytes >= offer.shared_bytes
    }
}

/// The matrix cores that are most like these, and their class: the same, the narrowest that are as wide, or the widest.
fn nearest_unit(shape: MatrixShape, subgroup: u32) -> (&'static Class, MatrixUnit) {
    let units = Class::all()
        .iter()
        .flat_map(|class| class.offers.iter().flat_map(|offer| offer.matrix_units).map(move |&known| (class, known)));
    let distance =
        |known: MatrixUnit| (known.subgroup < subgroup, known.subgroup.abs_diff(subgroup), known.shape != shape);
    units.min_by_key(|&(_, known)| distance(known)).expect("some class has matrix cores")
}
