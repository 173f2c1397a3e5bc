use latite_devices::{Class, Fault, Target};
use latite_schema::{Feature, MatrixShape};
use pretty_assertions::assert_eq;

/// The cores and matrix rows of each profile that a device of `class` takes, in order.
fn taken(target: &Target, class: &str) -> Vec<(u32, Option<u32>)> {
    let profiles = target.profiles().into_iter();
    let own = profiles.filter(|profile| profile.classes.is_empty() || profile.classes.iter().any(|name| name == class));
    own.map(|profile| (profile.character.cores, profile.matrix.map(|unit| unit.shape.m))).collect()
}

fn cores(class: &str) -> u32 {
    Class::named(class).unwrap().character.cores
}

#[test]
fn a_device_s_class_follows_from_its_vendor_or_else_its_kind() {
    let (nvidia, amd, intel, qualcomm, mesa) = (0x10de, 0x1002, 0x8086, 0x5143, 0x10005);
    let devices =
        [("discrete", nvidia), ("integrated", amd), ("discrete", intel), ("integrated", qualcomm), ("cpu", mesa)];
    let classes = devices.map(|(kind, vendor)| Class::of(kind, vendor).name);
    assert_eq!(classes, ["discrete", "integrated", "intel", "phone", "software"]);
}

#[test]
fn a_class_borrows_only_from_one_that_does_not() {
    for name in Class::all().iter().flat_map(|class| class.borrows) {
        assert!(Class::named(name).is_some_and(|lender| lender.borrows.is_empty()), "{name}");
    }
}

#[test]
fn each_class_takes_matrix_cores_then_its_own_profile_then_the_target_s() {
    let [large, laptop, phone, software] = ["discrete", "integrated", "phone", "software"].map(cores);
    let target = Target::default();
    assert_eq!(
        taken(&target, "discrete"),
        [(large, Some(16)), (large, Some(16)), (large, None), (large, None), (phone, None)]
    );
    assert_eq!(
        taken(&target, "integrated"),
        [
            (laptop, Some(8)),
            (large, Some(16)),
            (large, Some(16)),
            (laptop, None),
            (large, None),
            (large, None),
            (phone, None)
        ]
    );
    assert_eq!(taken(&target, "phone"), [(phone, None); 3]);
    assert_eq!(taken(&target, "software")[0], (software, Some(8)));
    assert_eq!(target.profiles().pop().unwrap().capabilities, target.capabilities);
}

#[test]
fn a_closed_target_s_profiles_use_only_what_it_has() {
    for target in Target::built_in_names().filter_map(Target::built_in).filter(|target| !target.open) {
        let mut profiles = target.profiles();
        let (last, mut rest) = (profiles.pop().unwrap(), target.capabilities.clone());
        assert!(profiles.iter().all(|profile| profile.capabilities == target.capabilities));
        rest.features
            .retain(|&feature| feature != Feature::Subgroups || !target.capabilities.subgroup_sizes.is_empty());
        assert_eq!(last.capabilities, rest, "without a size, no full subgroup is promised");
    }
    assert_eq!(Target::built_in("android-2022").unwrap().profiles().len(), 1);
    for (side, subgroup, emulated) in [(8, 8, true), (16, 16, false), (16, 64, false)] {
        let mut target = Target::built_in("desktop").unwrap();
        target.capabilities.features.push(Feature::CooperativeMatrix);
        target.capabilities.matrix_shapes.push(MatrixShape { m: side, n: side, k: side });
        target.capabilities.subgroup_sizes.push(subgroup);
        assert_eq!(target.profiles()[0].character.has(Fault::EmulatesMatrices), emulated);
        assert!(target.profiles().iter().all(|profile| profile.capabilities == target.capabilities));
        assert_eq!(taken(&target, "discrete")[1], (cores("discrete"), None));
    }
}
