use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use jni::objects::{JClass, JObject, JObjectArray, JString};
use jni::{Env, EnvUnowned, jni_mangle};
use latite_runtime::{Argument, DeviceTensor, Error, Session};

use crate::failure::{Result, guarded, text};
use crate::handles::{find, lock, register};
use crate::program::program;
use crate::tensor::{Given, to_java};

struct State {
    session: Session,
    /// For a method and the number of an output, the inputs that it becomes.
    feeds: BTreeMap<(String, usize), BTreeSet<String>>,
    /// Outputs that stayed on the device, under the names of those inputs.
    fed: BTreeMap<String, DeviceTensor>,
}

fn with_session<'l, T: Default>(
    env: EnvUnowned<'l>,
    handle: i64,
    body: impl FnOnce(&mut Env<'l>, &mut State) -> Result<T>,
) -> T {
    guarded(env, |env| body(env, &mut lock(&*find::<Mutex<State>>(handle, "session")?)))
}

#[jni_mangle("latite.Native")]
pub fn create_session(env: EnvUnowned, _: JClass, of: i64) -> i64 {
    let state = |session| Mutex::new(State { session, feeds: BTreeMap::new(), fed: BTreeMap::new() });
    guarded(env, |_| Ok(register(state(program(of)?.session()?))))
}

#[jni_mangle("latite.Native")]
pub fn select(env: EnvUnowned, _: JClass, handle: i64, method: JString) {
    with_session(env, handle, |env, state| Ok(state.session.select(&text(env, &method, "method")?)?))
}

#[jni_mangle("latite.Native")]
pub fn feed(env: EnvUnowned, _: JClass, handle: i64, output: JString, input: JString) {
    with_session(env, handle, |env, State { session, feeds, .. }| {
        let position = |kind, name: &str, ports: Vec<&latite_ir::Input>| {
            let known: Vec<_> = ports.into_iter().map(|port| port.name.clone()).collect();
            known.iter().position(|it| it == name).ok_or(Error::UnknownName { kind, name: name.into(), known })
        };
        let (output, input) = (text(env, &output, "output")?, text(env, &input, "input")?);
        let output = position("output", &output, session.signature().outputs.iter().collect())?;
        position("input", &input, session.program().signatures().iter().flat_map(|it| &it.inputs).collect())?;
        session.keep_on_device(output, true)?;
        feeds.entry((session.signature().name.clone(), output)).or_default().insert(input);
        Ok(())
    })
}

/// `outputs` has a place for each of the method's, which holds null or a tensor to reuse. One that is fed gets null.
#[jni_mangle("latite.Native")]
pub fn run<'l>(
    env: EnvUnowned<'l>,
    _: JClass,
    handle: i64,
    names: JObjectArray<'l, JString<'l>>,
    inputs: JObjectArray<'l>,
    outputs: JObjectArray<'l>,
) {
    with_session(env, handle, |env, State { session, feeds, fed }| {
        let read = |env: &mut Env, index| -> Result<_> {
            let (name, tensor) = (names.get_element(env, index)?, inputs.get_element(env, index)?);
            Ok((text(env, &name, "an input's name")?, Given::new(env, &tensor)?))
        };
        let given = (0..names.len(env)?).map(|index| env.with_local_frame(16, |env| read(env, index)));
        let given = given.collect::<Result<BTreeMap<_, _>>>()?;
        let (signature, method) = (session.signature(), session.signature().name.clone());
        // SAFETY: `inputs` keeps the tensors reachable, and the caller leaves them alone during a run.
        let from_host = given.iter().map(|(name, tensor)| (name, Argument::Host(unsafe { tensor.view() })));
        let left_out = signature.inputs.iter().filter(|input| !given.contains_key(&input.name));
        let from_device = left_out.filter_map(|input| Some((&input.name, Argument::Device(fed.get(&input.name)?))));
        let arguments = signature.arrange(from_host.chain(from_device))?;

        let results = session.call(&arguments)?;
        for index in 0..results.len() {
            env.with_local_frame(16, |env| -> Result<()> {
                let Some(inputs) = feeds.get(&(method.clone(), index)) else {
                    let spare = outputs.get_element(env, index)?;
                    let tensor = to_java(env, results.view(index)?, &spare)?;
                    return Ok(outputs.set_element(env, index, tensor)?);
                };
                let tensor = results.on_device(index)?;
                fed.extend(inputs.iter().map(|input| (input.clone(), tensor.clone())));
                Ok(outputs.set_element(env, index, JObject::null())?)
            })?;
        }
        Ok(())
    })
}

#[jni_mangle("latite.Native")]
pub fn reset(env: EnvUnowned, _: JClass, handle: i64) {
    with_session(env, handle, |_, state| {
        state.fed.clear();
        Ok(state.session.reset()?)
    })
}

#[jni_mangle("latite.Native")]
pub fn state<'l>(env: EnvUnowned<'l>, _: JClass, handle: i64, name: JString) -> JObject<'l> {
    with_session(env, handle, |env, state| {
        let tensor = state.session.state(&text(env, &name, "name")?)?;
        to_java(env, (&tensor).into(), &JObject::null())
    })
}

#[jni_mangle("latite.Native")]
pub fn set_state(env: EnvUnowned, _: JClass, handle: i64, name: JString, tensor: JObject) {
    with_session(env, handle, |env, state| {
        // SAFETY: `tensor` is reachable, and the caller leaves it alone during the call.
        let tensor = unsafe { Given::new(env, &tensor)?.view().to_tensor() }?;
        Ok(state.session.set_state(&text(env, &name, "name")?, &tensor)?)
    })
}
