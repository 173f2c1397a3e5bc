use latite_devices::{DeviceDescription, Target};
use latite_schema::{Feature, Limits, MatrixShape};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

/// What `vulkaninfo --json` wrote for lavapipe 26.2, cut down to the members that matter.
const VULKANINFO: &str = include_str!("vulkaninfo.json");

fn read(contents: impl AsRef<[u8]>) -> Result<Target, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    Target::from_file(file.path()).map_err(|error| error.to_string())
}

fn described(target: &Target) -> Value {
    serde_json::to_value(DeviceDescription::new(&target.name, &target.capabilities)).unwrap()
}

fn desktop() -> Target {
    Target::built_in("desktop").unwrap()
}

#[test]
fn names_resolve_and_only_the_default_is_open() {
    let resolve = |name| Target::resolve(name, || Err("no device".into())).map_err(|error| error.to_string());
    for name in Target::built_in_names() {
        assert_eq!(resolve(name).map(|target| (target.name, target.open)), Ok((name.into(), name == "default")));
    }
    assert_eq!(resolve("host"), Err("target `host`: no device".into()));
    assert!(resolve("android").unwrap_err().contains("default, vulkan-1.1-minimum, android-2022, desktop"));
    assert!(resolve("absent.json").unwrap_err().starts_with("target `absent.json`: "));
}

#[test]
fn a_description_reads_back_alone_or_from_a_list() {
    let mut target = desktop();
    target.capabilities.matrix_shapes.push(MatrixShape { m: 16, n: 8, k: 32 });
    target.capabilities.subgroup_sizes.push(32);
    let (mut chosen, other) = (described(&target), described(&Target::default()));
    assert_eq!(read(chosen.to_string()).as_ref(), Ok(&target));
    assert_eq!(read(json!([chosen, other]).to_string()).as_ref(), Ok(&target));
    chosen["default"] = true.into();
    assert_eq!(read(json!([other, chosen]).to_string()), Ok(target));
}

#[test]
fn files_from_windows_read_the_same() {
    let text = format!("\u{feff}{:#}", described(&desktop())).replace('\n', "\r\n");
    assert_eq!(read(&text), Ok(desktop()));
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(read(text.encode_utf16().flat_map(to_bytes).collect::<Vec<u8>>()), Ok(desktop()));
    }
}

#[test]
fn a_vulkan_profile_gives_everything_but_matrices() {
    let capabilities = read(VULKANINFO).unwrap().capabilities;
    assert_eq!(capabilities.features, Feature::ALL[..8]);
    assert_eq!((capabilities.limits.invocations, capabilities.limits.shared_bytes), (1024, 32768));
    assert_eq!(capabilities.subgroup_sizes, [8]);

    let lesser = VULKANINFO.replace("\"shaderFloat64\": true", "\"shaderFloat64\": false").replace("ARITHMETIC", "");
    let lesser = read(lesser).unwrap();
    assert!(!lesser.has(Feature::Float64) && !lesser.has(Feature::Subgroups) && lesser.has(Feature::Float16));
}

#[test]
fn the_older_flat_form_has_numbers_for_flags() {
    let mut limits = described(&desktop())["limits"].take();
    limits["maxComputeWorkGroupSize"] = json!([256, 256, 64]);
    let flat = json!({
        "VkPhysicalDeviceProperties": { "deviceName": "old", "limits": limits },
        "VkPhysicalDeviceFeatures": { "shaderFloat64": 1 },
        "VkPhysicalDeviceSubgroupProperties": { "supportedStages": 32, "supportedOperations": 255 },
    });
    let capabilities = read(flat.to_string()).unwrap().capabilities;
    assert_eq!(capabilities.features, [Feature::Float64], "it cannot promise full subgroups");
    assert_eq!(capabilities.limits, Limits { invocations: 256, ..desktop().capabilities.limits });
}

#[test]
fn bad_files_say_what_is_wrong() {
    let changed = |pointer: &str, value: Value| {
        let mut device = described(&desktop());
        *device.pointer_mut(pointer).unwrap() = value;
        device.to_string()
    };
    let cases = [
        (String::new(), "it is not JSON"),
        ("[".repeat(100_000), "it is not JSON"),
        ("[]".into(), "it lists no device"),
        ("{}".into(), "missing field `name`"),
        (changed("/features/0", json!("shaderFloat65")), "feature \"shaderFloat65\" is not one of"),
        (changed("/limits", json!({})), "no number for maxPerStageDescriptorStorageBuffers"),
        (changed("/limits/maxImageDimension3D", json!(0)), "guarantees: maxImageDimension3D of 256 (it is 0)"),
        (changed("/subgroup_sizes", json!([0])), "subgroup size 0"),
        (changed("/matrix_shapes", json!([[16, 0, 16]])), "matrix side 0"),
        (VULKANINFO.replace("4211042", "4194304"), "the device has Vulkan 1.0"),
    ];
    for (contents, expected) in cases {
        let message = read(contents).unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}
