//! A program written in format 2, which every later release must run.

use std::path::Path;

use latite_runtime::{DType, Device, Program};
use latite_schema::{Place, Segment};
use pretty_assertions::assert_eq;

use crate::format1::vector;
use crate::kit::routes;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format2/sample.ltp");

#[test]
fn the_sample_gives_what_pytorch_gave_on_each_class_of_device() {
    for (mut options, class) in routes().into_iter().zip(["discrete", "phone", "integrated", "software"]) {
        options.class = Some(class.into());
        let program = Program::load(&Device::open(&options).unwrap(), SAMPLE).unwrap();
        assert_eq!((program.file().format(), program.self_test().unwrap()), (2, 1));
        let (mut session, mut variants) = (program.session().unwrap(), Vec::new());
        for line in include_str!("../format2/expected.txt").lines().skip(1) {
            let [ids, repeats, total, large, sums] = line.split(['*', '|']).collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let ids = vector(DType::I64, &ids.repeat(repeats.trim().parse().unwrap()));
            let (steps, outputs) = session.profile(&[(&ids).into()]).unwrap();
            let expected = [vector(DType::F32, total), vector(DType::I64, large), vector(DType::I64, sums)];
            assert_eq!(outputs.to_tensors().unwrap(), expected);
            variants.extend(steps.into_iter().map(|step| step.variant));
        }
        let has_staged_variant_that_ran = |segment: &Segment| {
            let Segment::Vulkan(partition) = segment else { return false };
            let mut all = partition.kernels.iter().flat_map(|kernel| &kernel.variants);
            all.any(|variant| variant.dispatches.len() > 1 && variants.contains(&variant.name))
        };
        assert!(program.file().program().methods[0].plans[0].segments.iter().any(has_staged_variant_that_ran));
    }
}

#[test]
fn the_sample_in_textures_passes_its_self_test() {
    let program =
        Program::load(&Device::open(&routes()[0]).unwrap(), Path::new(SAMPLE).with_file_name("textures.ltp")).unwrap();
    assert_eq!((program.file().format(), program.self_test().unwrap()), (2, 1));
    let Segment::Vulkan(partition) = &program.file().program().methods[0].plans[0].segments[0] else { panic!() };
    let places = || partition.tensors.iter().map(|tensor| &tensor.place);
    assert!(places().any(|place| matches!(place, Place::Texture { shares: Some(_), .. })));
    assert!(places().any(|place| matches!(place, Place::Texture { contents: Some(_), .. })));
}
