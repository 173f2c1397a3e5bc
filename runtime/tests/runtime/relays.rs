//! Stages that relays join are one submission.

use latite_runtime::{DType, Program, Tensor};
use latite_schema::ProgramFile;
use pretty_assertions::assert_eq;

use crate::driver::{Driver, state};
use crate::format1::vector;
use crate::kit::validated;

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format2/relays.ltp");

fn cases() -> impl Iterator<Item = (Tensor, Tensor)> {
    let lines = include_str!("../format2/relays.txt").lines().skip(1);
    lines.map(|line| line.split_once('|').unwrap()).map(|(x, y)| (vector(DType::I64, x), vector(DType::I64, y)))
}

#[test]
fn a_run_is_one_submission_and_a_profile_waits_at_each_stage() {
    for (discrete, kept) in [(false, false), (true, false), (true, true)] {
        let driver = Driver::new(discrete);
        let program = Program::load(&driver.open(&validated()).unwrap(), SAMPLE).unwrap();
        let mut session = program.session().unwrap();
        session.keep_on_device(0, kept).unwrap();
        for (x, y) in cases() {
            for turn in 0..2 {
                let mut outputs = None;
                let counts = driver.count(["vkQueueSubmit", "vkBeginCommandBuffer"], || {
                    outputs = Some(session.call(&[(&x).into()]).unwrap());
                });
                assert_eq!(outputs.unwrap().to_tensors().unwrap(), std::slice::from_ref(&y));
                assert!(counts[0] == 1 && (turn == 0 || counts[1] == 0), "{counts:?}");
            }
            let [submissions] = driver.count(["vkQueueSubmit"], || {
                assert_eq!(session.profile(&[(&x).into()]).unwrap().1.to_tensors().unwrap(), [y]);
            });
            assert!(submissions >= 4);
        }
    }
}

#[test]
fn the_host_waits_where_the_device_has_no_room_for_the_bounds() {
    let driver = Driver::new(false);
    let program = Program::load(&driver.open(&validated()).unwrap(), SAMPLE).unwrap();
    // The padding is never picked, and changes neither the condition nor the greatest element.
    let (x, y) = (vector(DType::I64, &format!("1 6 4 9 -2{}", " 0".repeat(20_000))), cases().next().unwrap().1);
    let serves_a_profile = |bytes: &u64| {
        state().largest_allocation = Some(*bytes);
        program.session().unwrap().profile(&[(&x).into()]).is_ok()
    };
    (1..100).map(|step| step << 15).find(serves_a_profile).unwrap();
    let mut session = program.session().unwrap();
    let [submissions] = driver.count(["vkQueueSubmit"], || assert_eq!(session.run(&[x]).unwrap(), [y]));
    assert!(submissions > 1);
}

#[test]
fn a_relay_that_would_be_read_past_its_table_is_refused() {
    let file = ProgramFile::open(SAMPLE).unwrap();
    for (commands, problem) in [(0, "none of its commands"), (1000, "too small")] {
        let mut program = file.program().clone();
        let latite_schema::Segment::Vulkan(partition) = &mut program.methods[0].plans[0].segments[0] else { panic!() };
        partition.stages[0].relay.as_mut().unwrap().commands = commands;
        let mut bytes = std::io::Cursor::new(Vec::new());
        let written = latite_schema::write(&program, &mut bytes, |blob| Ok::<_, latite_schema::Error>(file.blob(blob)));
        let error = written.and_then(|_| ProgramFile::from_bytes(bytes.into_inner())).err().unwrap();
        assert!(error.to_string().contains(problem), "{error}");
    }
}
