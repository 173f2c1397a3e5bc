//! Sparing a battery, a user interface and a small memory.

use latite_ir::DType;
use latite_runtime::ash::vk::{self, PhysicalDeviceType as Kind};
use latite_runtime::{Device, Program};
use latite_schema::Place;
use pretty_assertions::assert_eq;

use crate::driver::{Driver, state};
use crate::kit::*;

const ARM: u32 = 0x13b5;
const INTEL: u32 = 0x8086;

#[test]
fn only_a_discrete_gpu_is_polled_and_a_phone_s_submissions_are_short() {
    let (mut kit, (inputs, expected)) = (lookup(&2.into(), false), lookup_case(2, 0));
    for (kind, vendor, low_priority, flops, polls, submissions) in [
        (Kind::DISCRETE_GPU, INTEL, false, 15_000_000_000_i64, true, 1),
        (Kind::DISCRETE_GPU, INTEL, true, 15_000_000_000, false, 3),
        (Kind::INTEGRATED_GPU, INTEL, false, 700_000_000, false, 1),
        (Kind::INTEGRATED_GPU, INTEL, true, 700_000_000, false, 3),
        (Kind::INTEGRATED_GPU, ARM, false, 700_000_000, false, 3),
    ] {
        let (driver, mut options) = (Driver::new(false), validated());
        (state().identity, options.low_priority) = (Some((kind, vendor)), low_priority);
        kit.first_partition().kernels.iter_mut().for_each(|kernel| kernel.flops = flops.into());
        let mut session = kit.load(&driver.open(&options).unwrap()).session().unwrap();
        let run = || assert_eq!(session.run(&inputs).unwrap(), expected);
        let [polled, submitted] = driver.count(["vkGetFenceStatus", "vkQueueSubmit"], run);
        assert_eq!((polled > 0, submitted), (polls, submissions), "{kind:?} {vendor:#x} {low_priority}");
    }
}

#[test]
fn a_low_priority_is_asked_for_on_request_and_may_be_denied() {
    let (granted, low) = (Some(vk::Result::SUCCESS), Some(vk::QueueGlobalPriorityKHR::LOW));
    for (wanted, answer, priority) in [
        (true, granted, low),
        (false, granted, None),
        (true, None, None),
        (true, Some(vk::Result::ERROR_NOT_PERMITTED_KHR), None),
        (true, Some(vk::Result::ERROR_INITIALIZATION_FAILED), None),
    ] {
        let (driver, mut options) = (Driver::new(false), validated());
        (state().priorities, options.low_priority) = (answer, wanted);
        let device = driver.open(&options).unwrap();
        let opened_with = state().priority;
        assert_eq!((opened_with, device.has_low_priority()), (priority, priority.is_some()));
    }
}

/// Gives every `stride`th word of a pool. Its weights are `count` blobs of `words`, each 64 words after the last, and
/// are listed backwards. Word `i` of blob `b` is `b + 1 + i`.
fn sampler(count: i32, words: i32, stride: i32) -> (Kit, Vec<i32>) {
    let (mut kit, pitch) = (Kit::default(), words + 64);
    let mut pool = latite_schema::Pool { bytes: 4 * (count * pitch) as u64, ..Default::default() };
    let numbers: Vec<i32> = (1..count + words).collect();
    for blob in (0..count).rev() {
        let contents = bytemuck::cast_slice(&numbers[blob as usize..][..words as usize]);
        pool.contents.push((4 * (blob * pitch) as u64, kit.blob(contents)));
    }
    let weights = kit.tensor((pool.bytes as usize).into(), Place::Pool { pool: 0, offset: 0 });
    kit.program.pools.push(pool);
    let word = |at: i32| if at % pitch < words { at / pitch + 1 + at % pitch } else { 0 };
    let expected: Vec<_> = (0..count * pitch).step_by(stride as usize).map(word).collect();
    let (output, samples) = kit.export(DType::I32, &expected.len().into());
    kit.dispatch(&[weights], &[samples], &expected.len().into(), &format!("B(i) = A(i * {stride});"));
    kit.output(output);
    kit.end_method("forward");
    (kit, expected)
}

#[test]
fn on_unified_memory_weights_go_straight_to_where_shaders_read_them() {
    let (kit, expected) = sampler(3, 100, 1);
    for (discrete, calls) in [(false, [1, 0]), (true, [2, 1])] {
        let driver = Driver::new(discrete);
        let (device, mut program) = (driver.open(&validated()).unwrap(), None);
        assert_eq!(driver.count(["vkAllocateMemory", "vkQueueSubmit"], || program = Some(kit.load(&device))), calls);
        assert_eq!(program.unwrap().session().unwrap().run(&[]).unwrap(), [ints(expected.clone())]);
    }
}

/// It measures a whole process, so it runs itself again. `LATITE_TEST_WEIGHT_MB` sets the program's size.
#[test]
#[cfg(target_os = "linux")]
fn loading_holds_the_weights_once() {
    const PROGRAM: &str = "LATITE_TEST_PROGRAM";
    let Some(path) = std::env::var_os(PROGRAM) else {
        let megabytes = std::env::var("LATITE_TEST_WEIGHT_MB").map_or(240, |text| text.parse().unwrap());
        let (folder, (kit, expected)) = (tempfile::tempdir().unwrap(), sampler(megabytes / 40, 10_000_000, 99_991));
        let path = folder.path().join("large.ltp");
        let file = std::fs::File::create(&path).unwrap();
        latite_schema::write(&kit.program, file, |blob| Ok::<_, latite_schema::Error>(&kit.blobs[blob as usize]))
            .unwrap();
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.args(["loading_holds_the_weights_once", "--nocapture"]).env(PROGRAM, path).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        println!("{}", printed.lines().find(|line| line.contains("peak")).unwrap_or_default());
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        return assert!(printed.contains(&format!("{:?}", ints(expected).bytes())));
    };
    let peak = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        1024 * status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap()
    };
    let device = Device::open(&Default::default()).unwrap();
    let (before, program) = (peak(), Program::load(&device, path).unwrap());
    let (after, length) = (peak(), program.file().len());
    println!("a program of {length} bytes took the peak from {before} to {after}");
    assert!(after - before < length + (80 << 20));
    println!("{:?}", program.session().unwrap().run(&[]).unwrap()[0].bytes());
}
