//! What a run costs, counted in calls and allocations, and that memory stays flat.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use latite_ir::DType;
use latite_runtime::{Argument, Device, DeviceTensor, Options, Program};
use pretty_assertions::assert_eq;

use crate::driver::{Driver, state};
use crate::kit::*;

thread_local! {
    /// This thread's allocations, and the bytes that it has allocated and not freed.
    static HEAP: Cell<(usize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

// SAFETY: it hands every request to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.with(|heap| heap.set((heap.get().0 + 1, heap.get().1 + layout.size() as isize)));
        // SAFETY: the caller's duties are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.with(|heap| heap.set((heap.get().0, heap.get().1 - layout.size() as isize)));
        // SAFETY: the caller's duties are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_hundred_thousand_runs_allocate_nothing() {
    let device = Device::open(&Options::default()).unwrap();
    let mut session = increment(&size("n", 0, None)).load(&device).session().unwrap();
    let (inputs, expected) = ([ints(0..3), ints(5..7)], [ints(1..4), ints(6..8)]);
    let mut run = |turn: usize| {
        let outputs = session.call(&[Argument::from(&inputs[turn / 3 % 2])]).unwrap();
        assert!(outputs.view(0).unwrap() == (&expected[turn / 3 % 2]).into());
    };
    (0..6).for_each(&mut run);
    let before = (HEAP.get(), device.allocated_bytes());
    (0..100_000).for_each(&mut run);
    assert_eq!((HEAP.get(), device.allocated_bytes()), before);
}

#[test]
fn a_thousand_loads_leave_nothing_behind() {
    let driver = Driver::new(false);
    let device = driver.open(&Options::default()).unwrap();
    let bytes = increment(&2.into()).try_bytes().unwrap();
    let cycle = || {
        let program = Program::new(&device, latite_runtime::ProgramFile::from_bytes(bytes.clone()).unwrap()).unwrap();
        assert_eq!(program.session().unwrap().run(&[ints(0..2)]).unwrap(), [ints(1..3)]);
    };
    cycle();
    let before = HEAP.get().1;
    (0..1000).for_each(|_| cycle());
    assert_eq!((HEAP.get().1, device.allocated_bytes(), state().live), (before, 0, 0));
}

/// Also counts what the driver allocates. The process must be doing nothing else.
#[test]
#[ignore = "measures the whole process, so run it alone"]
#[cfg(target_os = "linux")]
fn resident_memory_is_flat() {
    let resident_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap().parse::<i64>().unwrap()
    };
    let (device, file) = (Device::open(&Options::default()).unwrap(), increment(&2.into()).file());
    let cycles = |loads, runs| {
        for _ in 0..loads {
            let mut session = Program::new(&device, file.clone()).unwrap().session().unwrap();
            (0..runs).for_each(|_| assert_eq!(session.run(&[ints(0..2)]).unwrap(), [ints(1..3)]));
        }
        resident_kib()
    };
    let [warm, after_runs, after_loads] = [cycles(100, 10), cycles(1, 100_000), cycles(1000, 1)];
    println!("resident KiB: {warm}, {after_runs} after the runs, {after_loads} after the loads");
    assert!(after_runs - warm < 1024 && after_loads - warm < 1024);
}

#[test]
fn a_size_that_creeps_up_seldom_records() {
    let kit = lookup(&size("n", 0, None), false);
    for options in routes() {
        let driver = Driver::new(true);
        let mut session = kit.load(&driver.open(&options).unwrap()).session().unwrap();
        let mut run = |step: i32| {
            let (inputs, expected) = lookup_case(step as usize * 50, step);
            assert_eq!(session.run(&inputs).unwrap(), expected);
        };
        run(0);
        let names = ["vkBeginCommandBuffer", "vkAllocateMemory", "vkQueueSubmit"];
        run(1);
        assert_eq!(driver.count(names, || (2..=20).for_each(&mut run)), [0, 0, 19], "within the first capacity");
        // From 4 KiB to 40, doubling.
        assert_eq!(driver.count(["vkCmdDispatch"], || (21..=200).for_each(&mut run)), [4]);
    }
}

#[test]
fn a_tensor_that_is_fed_back_needs_two_buffers() {
    let driver = Driver::new(true);
    let device = driver.open(&validated()).unwrap();
    let mut session = increment(&4.into()).load(&device).session().unwrap();
    session.keep_on_device(0, true).unwrap();
    let mut tensor = DeviceTensor::new(&device, &ints(0..4)).unwrap();
    let mut step = |_| tensor = session.call(&[(&tensor).into()]).unwrap().on_device(0).unwrap();
    (0..2).for_each(&mut step);
    assert_eq!(driver.count(["vkAllocateMemory"], || (0..8).for_each(&mut step)), [0]);
    assert_eq!(tensor.to_tensor().unwrap(), ints(10..14));
}

#[test]
fn on_a_discrete_gpu_only_large_tensors_are_copied() {
    let driver = Driver::new(true);
    let device = driver.open(&validated()).unwrap();
    for (length, copies) in [(1000, 0), (100_000, 1), (300_000, 1), (1_100_000, 2)] {
        let mut session = lookup(&length.into(), false).load(&device).session().unwrap();
        let (inputs, expected) = lookup_case(length, 0);
        let names = [
            "vkCmdCopyBuffer",
            "vkQueueSubmit",
            "vkCmdBindDescriptorSets",
            "vkCmdWriteTimestamp",
            "vkCreateComputePipelines",
        ];
        assert_eq!(driver.count(names, || assert!(session.run(&inputs).unwrap() == expected)), [copies, 1, 1, 0, 3]);
    }
}

#[test]
fn barriers_come_only_between_dispatches_that_conflict_and_long_work_is_split() {
    let n = 100.into();
    let mut kit = Kit::default();
    let x = kit.input("x", DType::I32, &n);
    let (x, status) = (kit.import(x), kit.status("never"));
    let [a, b, c] = [(); 3].map(|()| kit.scratch(400.into()));
    let (output, y) = kit.export(DType::I32, &n);
    for (tensor, factor) in [(a, 1), (b, 10), (c, 100)] {
        kit.dispatch(&[x], &[tensor, status], &n, &format!("B(i) = A(i) * {factor};"));
    }
    kit.dispatch(&[a, b, c], &[y], &n, "D(i) = A(i) + B(i) + C(i);");
    kit.dispatch(&[], &[y], &0.into(), "A(i) = 0;");
    kit.output(output);
    kit.end_method("forward");
    for (flops, submissions) in [(None, 1), (Some(250), 2), (Some(1), 5)] {
        let (driver, mut options) = (Driver::new(false), validated());
        options.submission_flops = flops;
        let mut session = kit.load(&driver.open(&options).unwrap()).session().unwrap();
        let run = || assert_eq!(session.run(&[ints(0..100)]).unwrap(), [ints((0..100).map(|i| i * 111))]);
        // One barrier is before the sum, and the other is for the host.
        assert_eq!(driver.count(["vkCmdDispatch", "vkCmdPipelineBarrier", "vkQueueSubmit"], run), [4, 2, submissions]);
    }
}
