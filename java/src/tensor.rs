//! Reading and writing `latite.Tensor`, whose direct buffer has exactly its bytes.

use jni::objects::{JByteBuffer, JIntArray, JObject, JString};
use jni::{Env, jni_sig, jni_str};
use latite_runtime::{DType, Error, TensorView};

use crate::failure::{Result, usage};

pub(crate) fn int_array<'l>(env: &mut Env<'l>, extents: impl Iterator<Item = i64>) -> Result<JIntArray<'l>> {
    let narrow =
        |extent| i32::try_from(extent).map_err(|_| Error::TooLarge(format!("an extent of {extent} is no int")));
    let extents = extents.map(narrow).collect::<latite_runtime::Result<Vec<_>>>()?;
    let array = JIntArray::new(env, extents.len())?;
    array.set_region(env, 0, &extents)?;
    Ok(array)
}

/// Where a tensor's bytes are. They stay there for as long as the tensor is reachable.
fn memory(env: &mut Env, tensor: &JObject) -> Result<*mut [u8]> {
    let buffer = env.get_field(tensor, jni_str!("data"), jni_sig!("Ljava/nio/ByteBuffer;"))?.l()?;
    let buffer = env.cast_local::<JByteBuffer>(buffer)?;
    Ok(match env.get_direct_buffer_capacity(&buffer)? {
        // An empty buffer may have no address.
        0 => std::ptr::slice_from_raw_parts_mut(std::ptr::dangling_mut(), 0),
        length => std::ptr::slice_from_raw_parts_mut(env.get_direct_buffer_address(&buffer)?, length),
    })
}

/// A Java tensor that is being read.
pub(crate) struct Given {
    dtype: DType,
    shape: Vec<usize>,
    bytes: *const [u8],
}

impl Given {
    pub fn new(env: &mut Env, tensor: &JObject) -> Result<Self> {
        if tensor.is_null() {
            return Err(usage("a tensor is null"));
        }
        let name = env.get_field(tensor, jni_str!("typeName"), jni_sig!("Ljava/lang/String;"))?.l()?;
        let name = env.cast_local::<JString>(name)?.try_to_string(env)?;
        let dtype = DType::from_name(&name).ok_or_else(|| usage(format!("no type is named {name}")))?;
        let array = env.get_field(tensor, jni_str!("shape"), jni_sig!("[I"))?.l()?;
        let array = env.cast_local::<JIntArray>(array)?;
        let mut shape = vec![0; array.len(env)?];
        array.get_region(env, 0, &mut shape)?;
        Ok(Self {
            dtype,
            shape: shape.into_iter().map(|extent| extent as usize).collect(),
            bytes: memory(env, tensor)?,
        })
    }

    /// # Safety
    /// The tensor stays reachable, and nothing writes to it, while the view is used.
    pub unsafe fn view(&self) -> TensorView<'_> {
        // SAFETY: the caller's duty.
        TensorView { dtype: self.dtype, shape: &self.shape, bytes: unsafe { &*self.bytes } }
    }
}

/// A Java tensor with a copy of `view`: `spare`, which may be null, if that suits, and else a new one.
pub(crate) fn to_java<'l>(env: &mut Env<'l>, view: TensorView, spare: &JObject) -> Result<JObject<'l>> {
    let dtype = JString::new(env, view.dtype.name())?;
    let shape = int_array(env, view.shape.iter().map(|&extent| extent as i64))?;
    let (takes, arguments) = (
        jni_sig!("(Llatite/Tensor;Ljava/lang/String;[I)Llatite/Tensor;"),
        [spare.into(), (&dtype).into(), (&shape).into()],
    );
    let tensor = env.call_static_method(jni_str!("latite/Tensor"), jni_str!("roomFor"), takes, &arguments)?.l()?;
    let bytes = memory(env, &tensor)?;
    // SAFETY: `roomFor` gives a writable buffer, which `tensor` keeps reachable, and no view of it is in use.
    unsafe { &mut *bytes }.copy_from_slice(view.bytes);
    Ok(tensor)
}
