//! Right answers by every route.

use std::sync::Arc;

use latite_ir::{Binary, Builder, DType, Dim, Op, Tensor, Type};
use latite_runtime::{Argument, Device, DeviceTensor, Error, HostBuffer, Program, TensorView};
use latite_schema::{Binding, CpuSegment, PAGE_BYTES, Place, Segment, SelfTest, Stored};
use pretty_assertions::assert_eq;

use crate::driver::Driver;
use crate::kit::*;

#[test]
fn every_route_gives_the_same_answers_as_sizes_change() {
    let kits = [false, true].map(|separate_bindings| lookup(&size("n", 0, None), separate_bindings));
    for (discrete, options) in
        [false, true].into_iter().flat_map(|discrete| routes().into_iter().map(move |route| (discrete, route)))
    {
        let driver = Driver::new(discrete);
        let device = driver.open(&options).unwrap();
        for kit in &kits {
            let mut session = kit.load(&device).session().unwrap();
            for (calls, length) in (0..).zip([0, 1, 1, 65, 1024, 1025, 70_000, 3, 0, 70_001]) {
                let (inputs, expected) = lookup_case(length, calls);
                assert_eq!(session.run(&inputs).unwrap(), expected, "{length} by {options:?}");
            }
            assert_eq!(session.activation_bytes(), 3 * 280_064 + 256);
            assert_eq!(session.state("calls").unwrap(), ints([20]));
            session.reset().unwrap();
            assert_eq!(session.state("calls").unwrap(), ints([10]));
            assert!(matches!(session.set_state("calls", &ints([1, 2])), Err(Error::Input(_))));
            session.set_state("calls", &ints([17])).unwrap();
            assert_eq!(session.run(&lookup_case(2, 0).0).unwrap(), lookup_case(2, 7).1);
        }
    }
}

#[test]
fn a_bad_index_is_an_error_and_the_next_run_is_good() {
    let kit = lookup(&3.into(), false);
    for options in routes() {
        let mut session = kit.load(&Device::open(&options).unwrap()).session().unwrap();
        let error = session.run(&[ints([0, 5, -1])]).unwrap_err();
        assert!(matches!(&error, Error::Fault(fault) if fault == "`lookup`: an index is out of range"), "{error}");
        let (inputs, expected) = lookup_case(3, 1);
        assert_eq!(session.run(&inputs).unwrap(), expected);
    }
}

#[test]
fn textures_of_each_format_go_in_and_come_out() {
    let device = device();
    for texel_bytes in [4, 8, 16] {
        let mut session = textured(texel_bytes, &size("n", 0, None)).load(&device).session().unwrap();
        let dtype = session.signature().inputs[0].ty.dtype;
        for texels in [0, 1, 3, 11, 1535, 6] {
            let tensor =
                |add| Tensor::from_values(dtype, [texels * 4], (0..texels as u32 * 4).map(|i| i % 251 + add)).unwrap();
            assert_eq!(session.run(&[tensor(0)]).unwrap(), [tensor(1)]);
            let resident = DeviceTensor::new(&device, &tensor(2)).unwrap();
            assert_eq!(session.call(&[(&resident).into()]).unwrap().to_tensors().unwrap(), [tensor(3)]);
        }
    }
}

#[test]
fn many_megabytes_and_many_groups_arrive_whole() {
    // More than one row of workgroups, one staging buffer of weights, and one thread's share of a copy.
    let (n, weights) = (32768 * 64 + 77, 9_000_000);
    let mut kit = Kit::default();
    let x = kit.input("x", DType::I32, &n.into());
    let (x, (output, y), table) =
        (kit.import(x), kit.export(DType::I32, &n.into()), kit.pool(Some("table"), &ints(0..weights)));
    kit.dispatch(&[x, table], &[y], &n.into(), "C(i) = B(A(i));");
    kit.output(output);
    kit.end_method("forward");
    let mut session = kit.load(&device()).session().unwrap();
    let indices = [ints((0..n).map(|i| weights - 1 - 4 * i))];
    assert!(session.run(&indices).unwrap() == indices);
    assert!(session.state("table").unwrap().bytes() == &kit.blobs[0]);
}

#[test]
fn a_binding_is_bound_in_pages_and_refused_when_they_cannot_cover_it() {
    let gap = size("gap", 0, None);
    let mut kit = Kit::default();
    let x = kit.input("x", DType::I32, &1.into());
    kit.method.input_values.push(latite_ir::InputValue {
        symbol: gap.as_symbol().unwrap().clone(),
        input: 0,
        element: 0,
    });
    let (x, _, (output, y)) = (kit.import(x), kit.scratch(gap), kit.export(DType::I32, &1.into()));
    let pages = "layout(binding = 1) buffer P { int p[]; }; layout(binding = 2) buffer Q { int q[]; };";
    let body = "uint at = slots[1].x / 4; if (at < 1 << 25) p[at] = -p[0]; else q[at - (1 << 25)] = -p[0];";
    let mut variant = kit.variant("paged", &[], &1.into(), pages, body);
    variant.dispatches[0].bindings = vec![Binding { slots: vec![0, 1], pages: 2 }];
    kit.push(&[x], &[y], &1.into(), vec![variant]);
    kit.output(output);
    kit.end_method("forward");
    let mut session = kit.load(&Device::open(&routes()[2]).unwrap()).session().unwrap();
    let page = PAGE_BYTES as i32;
    // The fourth fits only without room to grow.
    for gap in [1, page - 256, page + 1, 2 * page - 512] {
        assert_eq!(session.run(&[ints([gap])]).unwrap(), [ints([-gap])]);
    }
    assert!(matches!(session.run(&[ints([2 * page])]), Err(Error::TooLarge(message)) if message.contains("`node0`")));
    assert_eq!(session.run(&[ints([5])]).unwrap(), [ints([-5])]);
}

#[test]
fn true_is_one_whatever_byte_the_caller_used() {
    let mut kit = Kit::default();
    let flags = kit.input("flags", DType::Bool, &4.into());
    let (x, (output, y)) = (kit.import(flags), kit.export(DType::U8, &4.into()));
    kit.dispatch(&[x], &[y], &1.into(), "B(0) = A(0);");
    [output, flags].into_iter().for_each(|value| kit.output(value));
    kit.end_method("forward");
    let mut session = kit.load(&device()).session().unwrap();
    let outputs =
        session.call(&[TensorView { dtype: DType::Bool, shape: &[4], bytes: &[0, 255, 1, 2] }.into()]).unwrap();
    assert_eq!([0, 1].map(|index| outputs.view(index).unwrap().bytes), [[0, 1, 1, 1]; 2]);
}

#[test]
fn outputs_stay_on_the_device_and_are_fed_back() {
    let n = size("n", 0, None);
    let mut kit = Kit::default();
    let past = kit.input("past", DType::I32, &n);
    let (x, (present, y)) = (kit.import(past), kit.export(DType::I32, &(&n + 1)));
    kit.dispatch(&[x], &[y], &(&n + 1), "B(i) = i == 0 ? 0 : A(i - 1) + 1;");
    [present, present, past].into_iter().for_each(|value| kit.output(value));
    kit.end_method("forward");
    for options in routes() {
        let driver = Driver::new(true);
        let device = driver.open(&options).unwrap();
        let mut session = kit.load(&device).session().unwrap();
        session.keep_on_device(0, true).unwrap();
        let mut cache = DeviceTensor::new(&device, &ints([])).unwrap();
        let mut held = None;
        for length in 1..12 {
            let outputs = session.call(&[Argument::Device(&cache)]).unwrap();
            assert!(outputs.view(0).is_err() && outputs.on_device(1).is_err() && outputs.view(3).is_err());
            assert_eq!(outputs.to_tensors().unwrap(), [ints(0..length), ints(0..length), ints(0..length - 1)]);
            cache = outputs.on_device(0).unwrap();
            held = held.or((length == 3).then(|| cache.clone()));
        }
        assert_eq!(held.unwrap().to_tensor().unwrap(), ints(0..3), "later runs leave it alone");
        let elsewhere = DeviceTensor::new(&driver.open(&options).unwrap(), &ints([1])).unwrap();
        assert_eq!(session.call(&[(&elsewhere).into()]).unwrap_err().to_string(), "input `past` is on another device");
    }
}

#[test]
fn the_caller_fills_inputs_and_reads_outputs_in_place() {
    let n = size("n", 0, None);
    let mut kit = Kit::default();
    let x = kit.input("x", DType::I32, &n);
    let (x, (output, y)) = (kit.import(x), kit.export(DType::I32, &n));
    kit.dispatch(&[x], &[y], &n, "B(i) = A(i) + 1000;");
    kit.output(output);
    kit.end_method("forward");
    for options in routes() {
        let driver = Driver::new(true);
        let device = driver.open(&options).unwrap();
        let mut session = kit.load(&device).session().unwrap();
        session.keep_mapped(0, true).unwrap();
        let (mut buffer, mut held) = (HostBuffer::new(&device, 800).unwrap(), Vec::new());
        assert_eq!(*buffer, [0; 800]);
        // The third starts where no copy can, and so goes the ordinary way.
        for (first, range, is_fetched) in [(7, 0..200, true), (-9, 64..130, true), (50, 1..40, false), (3, 0..9, true)]
        {
            buffer.copy_from_slice(ints(first..first + 200).bytes());
            let (shape, bytes) = ([range.len()], &buffer[4 * range.start as usize..4 * range.end as usize]);
            let run = || {
                let outputs = session.call(&[TensorView { dtype: DType::I32, shape: &shape, bytes }.into()]).unwrap();
                held.push((outputs.on_device(0).unwrap(), ints(range.clone().map(|index| first + index + 1000))));
            };
            // The inbox, the staging memory and the output are flushed by every run.
            let [flushes] = driver.count(["vkFlushMappedMemoryRanges"], run);
            assert_eq!(flushes, 3 + usize::from(is_fetched));
        }
        drop((buffer, session));
        held.iter().for_each(|(tensor, expected)| assert_eq!(tensor.view(), Some(expected.into())));
        assert_eq!(DeviceTensor::new(&device, &ints([1])).unwrap().view(), None);
    }
}

#[test]
fn shaders_read_a_large_input_where_it_lies_if_memory_is_unified() {
    const LENGTH: i32 = 70_000;
    let kit = increment(&size("n", 0, None));
    for (discrete, copies) in [(false, 0), (true, 1)] {
        let driver = Driver::new(discrete);
        let device = driver.open(&routes()[0]).unwrap();
        let mut session = kit.load(&device).session().unwrap();
        // Each buffer is gone before the next run, which must not touch it.
        for (first, skipped, length) in [(5, 0, LENGTH), (-7, 64, LENGTH), (9, 128, LENGTH - 1), (3, 0, 3 * LENGTH)] {
            let mut buffer = HostBuffer::new(&device, 4 * (skipped + length) as usize).unwrap();
            buffer.copy_from_slice(ints(first - skipped..first + length).bytes());
            let input =
                TensorView { dtype: DType::I32, shape: &[length as usize], bytes: &buffer[4 * skipped as usize..] };
            let expected = ints(first + 1..=first + length);
            let run = || assert!(session.call(&[input.into()]).unwrap().view(0).unwrap() == (&expected).into());
            assert_eq!(driver.count(["vkCmdCopyBuffer"], run), [copies]);
            drop(buffer);
            assert!(session.run(&[ints(0..length)]).unwrap() == [ints(1..=length)]);
        }
    }
}

#[test]
fn an_input_that_shares_a_binding_is_copied_and_needs_no_recording_for_its_address() {
    const LENGTH: usize = 70_000;
    let driver = Driver::new(false);
    let device = driver.open(&routes()[2]).unwrap();
    let mut session = increment(&LENGTH.into()).load(&device).session().unwrap();
    let mut buffer = HostBuffer::new(&device, 4 * (LENGTH + 64)).unwrap();
    buffer.copy_from_slice(ints(0..LENGTH as i32 + 64).bytes());
    for (first, dispatches) in [(0, 1), (64, 0)] {
        let input = TensorView { dtype: DType::I32, shape: &[LENGTH], bytes: &buffer[4 * first..][..4 * LENGTH] };
        let expected = ints((first as i32 + 1..).take(LENGTH));
        let run = || assert!(session.call(&[input.into()]).unwrap().view(0).unwrap() == (&expected).into());
        assert_eq!(driver.count(["vkCmdDispatch"], run), [dispatches]);
    }
}

#[test]
fn methods_share_state_and_an_arena_and_sessions_share_neither() {
    let n = size("n", 1, None);
    let mut kit = lookup(&n, false);
    let x = kit.input("x", DType::I32, &n);
    let (x, calls) = (kit.import(x), kit.tensor(4.into(), Place::Pool { pool: 1, offset: 512 }));
    kit.dispatch(&[x], &[calls], &1.into(), "B(0) = A(0);");
    kit.end_method("set");
    let program = kit.load(&Device::open(&routes()[3]).unwrap());
    let [mut first, mut second] = [(); 2].map(|()| program.session().unwrap());
    assert_eq!(first.run(&lookup_case(4, 0).0).unwrap(), lookup_case(4, 0).1);
    first.select("set").unwrap();
    assert_eq!(first.run(&[ints(60..90_000)]).unwrap(), []);
    first.select("forward").unwrap();
    assert_eq!(first.run(&lookup_case(4, 0).0).unwrap(), lookup_case(4, 50).1);
    assert_eq!(second.run(&lookup_case(4, 0).0).unwrap(), lookup_case(4, 0).1);
    assert_eq!(
        first.select("back").unwrap_err().to_string(),
        "there is no method named `back`; the methods are: forward, set"
    );
}

/// Vulkan, then a CPU segment that finds a size `k` and calls a custom op, then Vulkan at that size.
fn split_by_the_cpu() -> Kit {
    let (one, k) = (Dim::from(1), size("k", 0, Some(9)));
    let mut kit = Kit::default();
    let x = kit.input("x", DType::I32, &one);
    let (x, (count, y)) = (kit.import(x), kit.export(DType::I32, &one));
    kit.dispatch(&[x], &[y], &one, "B(0) = A(0) + 1;");
    kit.end_partition();

    let mut b = Builder::default();
    let input = b.input("count", Type::new(DType::I32, [1]));
    let scalar = b.reshape(input, &[]).unwrap();
    b.add(Op::Item(k.as_symbol().unwrap().clone()), &[scalar]).unwrap();
    let doubled = b.add(Op::Binary(Binary::Add), &[input, input]).unwrap();
    let custom =
        latite_ir::Foreign { name: "custom".into(), result: 0, attributes: Vec::new(), ty: Type::new(DType::I32, [1]) };
    let result = b.add(Op::Foreign(Arc::new(custom)), &[doubled]).unwrap();
    b.output("result", result);
    let base = kit.value(DType::I32, &one);
    let graph = b.finish().to_string();
    kit.specialization.segments.push(Segment::Cpu(CpuSegment {
        graph,
        inputs: vec![count],
        outputs: vec![base],
        nodes: vec!["item".into()],
    }));

    let (x, (output, y)) = (kit.import(base), kit.export(DType::I32, &k));
    kit.dispatch(&[x], &[y], &k, "B(i) = A(0) + i;");
    [output, count].into_iter().for_each(|value| kit.output(value));
    kit.end_method("forward");
    kit
}

#[test]
fn a_cpu_segment_gives_sizes_to_the_partitions_after_it() {
    let mut session = split_by_the_cpu().load(&device()).session().unwrap();
    assert!(
        matches!(session.run(&[ints([2])]), Err(Error::Cpu(message)) if message.contains("no kernel is registered"))
    );
    session.register_kernel("custom", Arc::new(|_, operands| Ok(operands[0].clone())));
    for k in [3, 0, 9, 9] {
        assert_eq!(session.run(&[ints([k - 1])]).unwrap(), [ints(2 * k..3 * k), ints([k])]);
    }
    assert!(matches!(session.run(&[ints([9])]), Err(Error::Input(message)) if message.contains("`k` is 10")));
    let (steps, _) = session.profile(&[(&ints([4])).into()]).unwrap();
    let steps: Vec<_> =
        steps.iter().map(|step| (step.nodes[0].as_str(), step.variant.as_str(), step.on_cpu, step.flops)).collect();
    assert_eq!(steps, [("node0", "address", false, 1), ("item", "", true, 0), ("node0", "address", false, 5)]);
}

#[test]
fn the_self_test_tells_right_from_wrong() {
    let device = device();
    let mut kit = increment(&2.into());
    assert!(matches!(kit.load(&device).self_test(), Err(Error::NoSelfTest)));
    let mut verdict = |expected: [i32; 2]| {
        let [inputs, outputs] = [[1, 2], expected]
            .map(|values| vec![Stored { dtype: DType::I32, shape: vec![2], blob: kit.blob(ints(values).bytes()) }]);
        kit.program.methods[0].self_test =
            Some(SelfTest { inputs, outputs, relative_tolerance: 0.5, absolute_tolerance: 2.0 });
        Program::self_test(&kit.load(&device)).map_err(|error| error.to_string())
    };
    assert_eq!(verdict([2, 3]), Ok(1));
    assert_eq!(
        verdict([2, 4]),
        Err("self-test failed: output `output0` of `forward` has 3 at element 1, not 4".into())
    );
}

#[test]
fn eight_threads_give_the_answers_of_one() {
    let program = lookup(&size("n", 0, None), false).load(&device());
    std::thread::scope(|scope| {
        for thread in 0..8 {
            let program = &program;
            scope.spawn(move || {
                let mut session = program.session().unwrap();
                for calls in 0..40 {
                    let (inputs, expected) = lookup_case(thread * 300 + calls as usize * 7, calls);
                    assert_eq!(session.run(&inputs).unwrap(), expected);
                }
            });
        }
    });
}
