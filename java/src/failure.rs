//! Errors and panics, turned into exceptions at the boundary.

use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::JString;
use jni::{Env, EnvUnowned, jni_sig, jni_str};
use latite_runtime::Error;

pub(crate) enum Failure {
    /// The name of a `LatiteException.Kind`, and a message.
    Latite(&'static str, String),
    Java(jni::errors::Error),
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

pub(crate) fn usage(message: impl Into<String>) -> Failure {
    Failure::Latite("USAGE", message.into())
}

impl From<jni::errors::Error> for Failure {
    fn from(error: jni::errors::Error) -> Self {
        Self::Java(error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Setting { .. } => "USAGE",
            Error::Program(_) | Error::NoSelfTest => "PROGRAM",
            Error::NoDevice(_) => "NO_DEVICE",
            Error::Unsupported(_) => "UNSUPPORTED",
            Error::Input(_) | Error::UnknownName { .. } | Error::TooLarge(_) => "INPUT",
            Error::Fault(_) | Error::Cpu(_) => "FAULT",
            Error::OutOfMemory(_) => "OUT_OF_MEMORY",
            Error::DeviceLost => "DEVICE_LOST",
            Error::Timeout(_) => "TIMEOUT",
            Error::SelfTest(_) => "SELF_TEST",
            _ => "VULKAN",
        };
        Self::Latite(kind, error.to_string())
    }
}

/// Runs the body of a native method. If it fails or panics, the method throws.
pub(crate) fn guarded<'l, T: Default>(mut env: EnvUnowned<'l>, body: impl FnOnce(&mut Env<'l>) -> Result<T>) -> T {
    let outcome = env.with_env(|env| match body(env) {
        Ok(value) => Ok(value),
        Err(Failure::Java(error)) => Err(error),
        Err(Failure::Latite(kind, message)) => {
            let (kind, message) = (JString::new(env, kind)?, JString::new(env, message)?);
            let (class, takes) =
                (jni_str!("latite/LatiteException"), jni_sig!("(Ljava/lang/String;Ljava/lang/String;)V"));
            env.call_static_method(class, jni_str!("raise"), takes, &[(&kind).into(), (&message).into()])?;
            Ok(T::default())
        }
    });
    outcome.resolve::<ThrowRuntimeExAndDefault>()
}

/// `name` is the parameter's, for the message.
pub(crate) fn text(env: &Env, text: &JString, name: &str) -> Result<String> {
    optional_text(env, text)?.ok_or_else(|| usage(format!("`{name}` is null")))
}

pub(crate) fn optional_text(env: &Env, text: &JString) -> Result<Option<String>> {
    Ok((!text.is_null()).then(|| text.try_to_string(env)).transpose()?)
}
