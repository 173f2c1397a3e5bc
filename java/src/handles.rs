//! Java holds numbers, which are never reused, in place of pointers. So nothing that it does can reach freed memory,
//! and an object that is closed during a call lasts until that returns.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jni::objects::JClass;
use jni::{EnvUnowned, jni_mangle};

use crate::failure::{Result, guarded, usage};

static OPEN: Mutex<BTreeMap<i64, Arc<dyn Any + Send + Sync>>> = Mutex::new(BTreeMap::new());

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn register(object: impl Any + Send + Sync) -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(1);
    let handle = NEXT.fetch_add(1, Ordering::Relaxed);
    lock(&OPEN).insert(handle, Arc::new(object));
    handle
}

pub(crate) fn find<T: Any + Send + Sync>(handle: i64, kind: &str) -> Result<Arc<T>> {
    let object = lock(&OPEN).get(&handle).cloned();
    object.and_then(|object| object.downcast().ok()).ok_or_else(|| usage(format!("the {kind} is closed")))
}

#[jni_mangle("latite.Native")]
pub fn close(env: EnvUnowned, _: JClass, handle: i64) {
    guarded(env, |_| {
        // Dropping may wait for the device, so the lock goes first.
        let object = lock(&OPEN).remove(&handle);
        drop(object);
        Ok(())
    })
}
