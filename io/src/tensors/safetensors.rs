use bytes::Bytes;
use latite_ir::{DType, Tensor};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::Named;

fn stored_as(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::I8 => Dtype::I8,
        DType::U8 => Dtype::U8,
        DType::I16 => Dtype::I16,
        DType::U16 => Dtype::U16,
        DType::I32 => Dtype::I32,
        DType::U32 => Dtype::U32,
        DType::I64 => Dtype::I64,
        DType::U64 => Dtype::U64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
    }
}

pub fn read(bytes: &Bytes) -> Result<Named, String> {
    let file = SafeTensors::deserialize(bytes)
        .map_err(|error| format!("this is not a whole safetensors, .npz or .npy file ({error})"))?;
    let mut views = file.tensors();
    views.sort_by(|a, b| a.0.cmp(&b.0));
    let convert = |(name, view): (String, TensorView)| {
        let dtype = DType::ALL.iter().find(|&&dtype| stored_as(dtype) == view.dtype());
        let dtype = dtype.ok_or_else(|| format!("`{name}` is {}, a type that latite does not have", view.dtype()))?;
        let tensor = Tensor::new(*dtype, view.shape(), bytes.slice_ref(view.data()));
        Ok((name, tensor.map_err(|error| error.to_string())?))
    };
    views.into_iter().map(convert).collect()
}

pub fn write(tensors: &Named) -> Result<Vec<u8>, String> {
    let views = tensors.iter().map(|(name, tensor)| {
        TensorView::new(stored_as(tensor.dtype()), tensor.shape().into(), tensor.bytes()).map(|view| (name, view))
    });
    let views: Result<Vec<_>, _> = views.collect();
    views.and_then(|views| safetensors::serialize(views, None)).map_err(|error| error.to_string())
}
