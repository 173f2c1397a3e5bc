//! Choosing, restricting and borrowing devices.

use latite_runtime::ash::vk;
use latite_runtime::{Capabilities, Device, Error, ExternalDevice, Feature, Program, devices};
use pretty_assertions::assert_eq;

use crate::driver::LOADER;
use crate::kit::*;

#[test]
fn a_device_is_chosen_by_number_or_name() {
    let first = devices().unwrap().remove(0);
    let open = |wanted: &str| {
        let mut options = validated();
        options.device = Some(wanted.into());
        Device::open(&options).map(|device| device.info().clone())
    };
    assert_eq!(open("0").unwrap(), first);
    assert_eq!(open(&first.name[1..6].to_uppercase()).unwrap(), first);
    for wanted in ["9", "no such device"] {
        assert!(matches!(open(wanted), Err(Error::NoDevice(message)) if message.contains(&first.name)));
    }
}

#[test]
fn a_device_can_be_taken_for_another_class() {
    let open = |class: &str| {
        let mut options = validated();
        options.class = Some(class.into());
        Device::open(&options).map(|device| device.info().class)
    };
    assert_eq!(open("phone").unwrap(), "phone");
    assert!(open("toaster").unwrap_err().to_string().contains("toaster is not valid; use discrete or integrated"));
}

#[test]
fn features_work_on_vulkan_1_1_through_extensions() {
    let mut options = validated();
    options.disable = vec![Feature::CooperativeMatrix];
    let held = Device::open(&options).unwrap();
    let mut expected = device().info().capabilities.features.clone();
    expected.retain(|feature| ![Feature::CooperativeMatrix, Feature::CooperativeMatrix2].contains(feature));
    assert_eq!(held.info().capabilities.features, expected);

    let mut kit = increment(&3.into());
    kit.program.shaders[0].requires.subgroup_size = held.info().capabilities.subgroup_sizes.first().copied();
    kit.first_partition().kernels[0].variants.truncate(1);
    assert_eq!(kit.load(&held).session().unwrap().run(&[ints(0..3)]).unwrap(), [ints(1..4)]);
}

#[test]
fn a_program_that_needs_more_is_refused_by_name() {
    let device = Device::open(&routes()[2]).unwrap();
    assert_eq!(device.info().capabilities, Capabilities::minimum());
    let refusal = |change: fn(&mut Kit)| {
        let mut kit = lookup(&1.into(), true);
        change(&mut kit);
        let Err(Error::Unsupported(message)) = Program::new(&device, kit.file()) else { panic!("it was accepted") };
        message.split_once("`node0` (words) needs ").unwrap().1.replace("; lower it for this device", "")
    };
    assert_eq!(refusal(|kit| kit.first_partition().kernels[0].variants.truncate(1)), "bufferDeviceAddress");
    assert_eq!(
        refusal(|kit| kit.program.shaders[1].requires.limits.invocations = 256),
        "maxComputeWorkGroupInvocations of 256 (it is 128)"
    );
    assert_eq!(refusal(|kit| kit.program.shaders[1].requires.subgroup_size = Some(32)), "full subgroups of 32");
    assert_eq!(
        refusal(|kit| kit.first_dispatch(0, 1).bindings[0].pages = 2),
        "maxPerStageDescriptorStorageBuffers of 5 (it is 4)"
    );
}

#[test]
fn a_validation_message_is_an_error() {
    let mut kit = increment(&1.into());
    // A capability that the device was not opened with, and that no instruction uses: `Int64`.
    kit.program.shaders[1].spirv.splice(5..5, [2 << 16 | 17, 11]);
    let mut session = kit.load(&Device::open(&routes()[2]).unwrap()).session().unwrap();
    assert!(matches!(session.run(&[ints([0])]), Err(Error::Validation(message)) if message.contains("Int64")));
}

#[test]
fn pipelines_are_cached_and_a_damaged_or_unwritable_cache_does_no_harm() {
    let (folder, kit) = (tempfile::tempdir().unwrap(), increment(&1.into()));
    let run = |cache: &std::path::Path| {
        let mut options = validated();
        options.pipeline_cache = Some(cache.into());
        assert_eq!(
            kit.load(&Device::open(&options).unwrap()).session().unwrap().run(&[ints([1])]).unwrap(),
            [ints([2])]
        );
    };
    run(folder.path());
    let file = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let intact = std::fs::read(&file).unwrap();
    run(folder.path());
    std::fs::write(&file, [0xff; 100]).unwrap();
    run(folder.path());
    assert_eq!(std::fs::read(&file).unwrap().len(), intact.len());
    run(&file.join("not a folder"));
}

#[test]
#[allow(unsafe_code)]
fn the_app_s_own_device_is_used_and_left_open() {
    let api_version = vk::API_VERSION_1_1;
    let application = vk::ApplicationInfo::default().api_version(api_version);
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    // SAFETY: each object is made from valid descriptions, and destroyed after all that uses it.
    unsafe {
        let instance =
            LOADER.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None).unwrap();
        let physical_device = instance.enumerate_physical_devices().unwrap()[0];
        let own = instance
            .create_device(physical_device, &vk::DeviceCreateInfo::default().queue_create_infos(&queues), None)
            .unwrap();
        let mut external = ExternalDevice {
            get_instance_proc_addr: LOADER.static_fn().get_instance_proc_addr,
            instance: instance.handle(),
            api_version,
            physical_device,
            device: own.handle(),
            queue_family: 0,
            queue_index: 0,
            features: Vec::new(),
            full_subgroups: false,
        };
        for _ in 0..2 {
            let device = Device::from_external(&external, &Default::default()).unwrap();
            assert_eq!(device.info().capabilities.features, []);
            let (inputs, expected) = lookup_case(9, 0);
            assert_eq!(lookup(&9.into(), false).load(&device).session().unwrap().run(&inputs).unwrap(), expected);
        }
        external.queue_family = 99;
        assert!(matches!(Device::from_external(&external, &Default::default()), Err(Error::NoDevice(_))));
        own.device_wait_idle().unwrap();
        own.destroy_device(None);
        instance.destroy_instance(None);
    }
}

/// The layer follows shaders' accesses only on request, as it takes a whole binding to be used, and so raises false alarms
/// where bindings overlap. It reads that request from the environment, so this test runs itself again.
#[test]
fn barriers_satisfy_a_layer_that_follows_shaders() {
    const SETTING: &str = "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC";
    if std::env::var_os(SETTING).is_none() {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.arg("a_layer_that_follows_shaders").env(SETTING, "1").output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains(" 1 passed"), "{printed}");
    }
    for mut options in routes().split_off(2) {
        options.submission_flops = options.direct_input_bytes;
        let (device, mut kit) = (Device::open(&options).unwrap(), lookup(&9.into(), true));
        let mut session = kit.load(&device).session().unwrap();
        for (inputs, expected) in [0, 1].map(|calls| lookup_case(9, calls)) {
            assert_eq!(session.run(&inputs).unwrap(), expected);
        }
        let texels = latite_runtime::Tensor::from_values(latite_runtime::DType::U8, [8], 0..8).unwrap();
        textured(4, &2.into()).load(&device).session().unwrap().run(&[texels]).unwrap();

        // A write that is not declared gets no barrier, and the layer must notice.
        kit.first_dispatch(0, 1).slots[2].written = false;
        let outcome = kit.load(&device).session().unwrap().run(&lookup_case(9, 0).0);
        assert!(
            matches!(&outcome, Err(Error::Validation(message)) if message.contains("READ_AFTER_WRITE")),
            "{outcome:?}"
        );
    }
}
