use std::fs::File;
use std::sync::Arc;

use jni::objects::{JClass, JObject, JString};
use jni::{Env, EnvUnowned, jni_mangle, jni_sig, jni_str};
use latite_ir::Input;
use latite_runtime::{Error, Program, ProgramFile};

use crate::device::device;
use crate::failure::{Result, guarded, text, usage};
use crate::handles::{find, register};
use crate::tensor::int_array;

pub(crate) fn program(handle: i64) -> Result<Arc<Program>> {
    find(handle, "program")
}

#[jni_mangle("latite.Native")]
pub fn load_file(env: EnvUnowned, _: JClass, on: i64, path: JString) -> i64 {
    guarded(env, |env| Ok(register(Program::load(&*device(on)?, text(env, &path, "path")?)?)))
}

#[jni_mangle("latite.Native")]
pub fn load_range(env: EnvUnowned, _: JClass, on: i64, descriptor: i32, offset: i64, length: i64) -> i64 {
    guarded(env, |_| {
        let (Ok(offset), Ok(length)) = (offset.try_into(), length.try_into()) else {
            return Err(usage(format!("the offset, {offset}, and the length, {length}, must not be negative")));
        };
        let file =
            duplicate(descriptor).ok_or_else(|| usage(format!("cannot use the file descriptor {descriptor}")))?;
        Ok(register(Program::new(&*device(on)?, ProgramFile::open_range(&file, offset, length).map_err(Error::from)?)?))
    })
}

#[cfg(unix)]
fn duplicate(descriptor: i32) -> Option<File> {
    // SAFETY: it is not -1, and the caller keeps it open during the call. Duplicating one that is not open only fails.
    let borrowed = (descriptor >= 0).then(|| unsafe { std::os::fd::BorrowedFd::borrow_raw(descriptor) })?;
    borrowed.try_clone_to_owned().ok().map(Into::into)
}

#[cfg(not(unix))]
fn duplicate(_: i32) -> Option<File> {
    None
}

/// Tells a `Signature.Collector` of each method's inputs and outputs, and then of the method.
#[jni_mangle("latite.Native")]
pub fn describe(env: EnvUnowned, _: JClass, handle: i64, collector: JObject) {
    let port = |env: &mut Env, is_input: bool, Input { name, ty }: &Input| -> Result<()> {
        let (name, dtype) = (JString::new(env, name)?, JString::new(env, ty.dtype.name())?);
        let shape = int_array(env, ty.shape.iter().map(|extent| extent.as_const().unwrap_or(-1)))?;
        let arguments = [is_input.into(), (&name).into(), (&dtype).into(), (&shape).into()];
        env.call_method(
            &collector,
            jni_str!("port"),
            jni_sig!("(ZLjava/lang/String;Ljava/lang/String;[I)V"),
            &arguments,
        )?;
        Ok(())
    };
    guarded(env, |env| {
        for signature in program(handle)?.signatures() {
            for (is_input, ports) in [(true, &signature.inputs), (false, &signature.outputs)] {
                ports.iter().try_for_each(|it| env.with_local_frame(8, |env| port(env, is_input, it)))?;
            }
            env.with_local_frame(8, |env| {
                let name = JString::new(env, &signature.name)?;
                env.call_method(&collector, jni_str!("method"), jni_sig!("(Ljava/lang/String;)V"), &[(&name).into()])
                    .map(drop)
            })?;
        }
        Ok(())
    })
}

#[jni_mangle("latite.Native")]
pub fn self_test(env: EnvUnowned, _: JClass, handle: i64) {
    guarded(env, |_| Ok(program(handle)?.self_test().map(drop)?))
}
