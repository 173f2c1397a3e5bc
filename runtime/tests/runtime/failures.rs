//! A driver that fails gives typed errors, leaks nothing, and leaves the runtime usable.

use std::collections::BTreeSet;
use std::time::Duration;

use latite_runtime::ash::vk;
use latite_runtime::{Device, DeviceTensor, Error, Program, Result};
use pretty_assertions::assert_eq;

use crate::driver::{Driver, state};
use crate::kit::*;

/// Does each step twice if need be: whatever failed, the same call must work when tried again.
fn retry<T>(errors: &mut usize, mut step: impl FnMut() -> Result<T>) -> T {
    step().unwrap_or_else(|error| {
        assert!(matches!(error, Error::OutOfMemory(_)), "{error}");
        *errors += 1;
        step().unwrap()
    })
}

/// Fails each call that can fail in turn, until `scenario` makes no more. Gives the functions that failed.
fn fail_each_call(driver: &Driver, scenario: impl Fn(&Device, &mut usize)) -> BTreeSet<&'static str> {
    let folder = tempfile::tempdir().unwrap();
    let mut options = validated();
    (options.direct_output_bytes, options.submission_flops) = (Some(0), Some(1));
    options.pipeline_cache = Some(folder.path().into());
    let device = driver.open(&options).unwrap();
    let mut failed = BTreeSet::new();
    for turn in 0.. {
        let mut errors = 0;
        state().fail_after = Some(turn);
        scenario(&device, &mut errors);
        let Some(function) = state().failed.take() else { break };
        assert_eq!((errors, state().live, device.allocated_bytes()), (1, 0, 0), "call {turn}, to {function}");
        failed.insert(function);
    }
    state().fail_after = None;
    failed
}

#[test]
fn a_failure_at_each_call_is_an_error_and_no_leak() {
    let (buffers, textures) = (lookup(&2.into(), false).file(), textured(16, &2.into()).file());
    let driver = Driver::new(true);
    let mut failed = fail_each_call(&driver, |device, errors| {
        let program = retry(errors, || Program::new(device, buffers.clone()));
        let mut session = retry(errors, || program.session());
        let (inputs, expected) = lookup_case(2, 0);
        let outputs = retry(errors, || session.reset().and_then(|()| session.run(&inputs)));
        assert_eq!((outputs, retry(errors, || session.state("calls"))), (expected, ints([11])));
    });
    drop(driver);
    failed.extend(fail_each_call(&Driver::new(false), |device, errors| {
        let tensor = |values| latite_ir::Tensor::from_values(latite_ir::DType::U32, [8], values).unwrap();
        let mut session = retry(errors, || Program::new(device, textures.clone())?.session());
        session.keep_on_device(0, true).unwrap();
        let input = retry(errors, || DeviceTensor::new(device, &tensor(0..8)));
        assert_eq!(retry(errors, || session.profile(&[(&input).into()])?.1.to_tensors()), [tensor(1..9)]);
    }));
    assert_eq!(failed.len(), 24, "{failed:?}");
}

#[test]
fn a_device_that_cannot_be_opened_is_an_error() {
    let driver = Driver::new(false);
    state().fail_after = Some(0);
    assert!(matches!(driver.open(&validated()), Err(Error::OutOfMemory(_))));
}

#[test]
fn scarce_memory_is_used_to_the_last_and_then_is_an_error() {
    let driver = Driver::new(true);
    let mut session = increment(&size("n", 0, None)).load(&driver.open(&validated()).unwrap()).session().unwrap();
    let mut run = |length| session.run(&[ints(0..length)]).map(|outputs| assert!(outputs == [ints(1..=length)]));
    state().bar_is_full = true;
    state().largest_allocation = Some(1 << 20);
    run(100_000).unwrap();
    // There is room for this, but not for room to grow.
    run(120_000).unwrap();
    assert!(matches!(run(200_000), Err(Error::OutOfMemory(message)) if message.starts_with("allocating 1600")));
    run(10).unwrap();
}

#[test]
fn a_timeout_and_a_lost_device_are_typed_errors() {
    let (driver, mut options) = (Driver::new(false), validated());
    options.timeout = Some(Duration::from_secs(500));
    let (kit, (inputs, expected)) = (lookup(&2.into(), false), lookup_case(2, 0));
    for code in [vk::Result::TIMEOUT, vk::Result::ERROR_DEVICE_LOST] {
        let program = kit.load(&driver.open(&options).unwrap());
        let [mut waits, mut dropped] = [(); 2].map(|()| program.session().unwrap());
        state().fail_all = Some(("vkWaitForFences", code));
        for session in [&mut waits, &mut dropped] {
            match (session.run(&inputs), code) {
                (Err(Error::Timeout(limit)), vk::Result::TIMEOUT) => assert_eq!(Some(limit), options.timeout),
                (other, _) => {
                    assert!(matches!(other, Err(Error::DeviceLost)) && code != vk::Result::TIMEOUT, "{other:?}")
                }
            }
        }
        state().fail_all = None;
        drop(dropped);
        if code == vk::Result::TIMEOUT {
            assert_eq!(waits.run(&inputs).unwrap(), lookup_case(2, 1).1, "the late run still counts");
            assert_eq!(program.session().unwrap().run(&inputs).unwrap(), expected);
        }
        drop((waits, program));
        assert_eq!(state().live, 0);
    }
    assert_eq!(kit.load(&driver.open(&options).unwrap()).session().unwrap().run(&inputs).unwrap(), expected);
}
