use std::sync::Arc;
use std::time::Duration;

use jni::objects::{JClass, JString};
use jni::{EnvUnowned, jni_mangle};
use latite_runtime::{Device, Feature, Options};

use crate::failure::{Result, guarded, optional_text, text, usage};
use crate::handles::{find, register};

pub(crate) fn device(handle: i64) -> Result<Arc<Device>> {
    find(handle, "device")
}

#[jni_mangle("latite.Native")]
pub fn open_from_environment(env: EnvUnowned, _: JClass) -> i64 {
    guarded(env, |_| Ok(register(Device::new()?)))
}

#[jni_mangle("latite.Native")]
pub fn open(
    env: EnvUnowned,
    _: JClass,
    name: JString,
    pipeline_cache: JString,
    disable: JString,
    timeout_ms: i64,
    validate: bool,
    low_priority: bool,
) -> i64 {
    guarded(env, |env| {
        let feature = |name| Feature::from_name(name).ok_or_else(|| usage(format!("no feature is named `{name}`")));
        let (mut options, disable) = (Options::default(), text(env, &disable, "disable")?);
        options.device = optional_text(env, &name)?;
        options.pipeline_cache = optional_text(env, &pipeline_cache)?.map(Into::into);
        options.disable = disable.split_terminator(',').map(feature).collect::<Result<_>>()?;
        options.timeout = (timeout_ms > 0).then(|| Duration::from_millis(timeout_ms as u64));
        (options.validate, options.low_priority) = (validate, low_priority);
        Ok(register(Device::open(&options)?))
    })
}

#[jni_mangle("latite.Native")]
pub fn device_name<'l>(env: EnvUnowned<'l>, _: JClass, handle: i64) -> JString<'l> {
    guarded(env, |env| Ok(JString::new(env, &device(handle)?.info().name)?))
}

#[jni_mangle("latite.Native")]
pub fn has_low_priority(env: EnvUnowned, _: JClass, handle: i64) -> bool {
    guarded(env, |_| Ok(device(handle)?.has_low_priority()))
}

#[jni_mangle("latite.Native")]
pub fn allocated_bytes(env: EnvUnowned, _: JClass, handle: i64) -> i64 {
    guarded(env, |_| Ok(device(handle)?.allocated_bytes() as i64))
}
