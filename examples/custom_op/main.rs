//! Teaches latite an op, so that a model which has it lowers to one partition: `cargo run --example custom_op`.

use latite::ir::{DType, Dim, Tensor, Type};
use latite::runtime::Device;
use latite::{CustomOp, Options};

const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/custom_op/model.onnx");

/// The length of each pair along the last axis, times the node's attribute `gain`.
fn magnitude() -> CustomOp {
    let shape_rule = |operands: &[Type], _attributes: &_| {
        let [pairs] = operands else { return Err("it takes one operand".into()) };
        let mut result = pairs.clone();
        let last = result.shape.last_mut().ok_or("its operand needs an axis")?;
        *last = last.floor_div(&Dim::from(2));
        Ok(vec![result])
    };
    CustomOp::new(shape_rule)
        .with_glsl("T compute(uint i) { return ATTR_gain * length(vec2(load0(2 * i), load0(2 * i + 1))); }")
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut options = Options::default();
    println!("Without the op:\n{}\n", latite::report(MODEL, &options)?.summary());

    options.custom_ops.register("com.example.Magnitude", magnitude());
    println!("With it:\n{}\n", latite::report(MODEL, &options)?.summary());

    let mut session = latite::lower(MODEL, &options)?.load(&Device::new()?)?.session()?;
    let spectrum = session.run(&[Tensor::from_values(DType::F32, [1, 4], [4.0, 5.0, 1.0, 1.0])?])?;
    // The bins are 11 and 3 - 4i.
    println!("spectrum {:?}, expected {:?}", spectrum[0].as_slice::<f32>(), [5.5f32.ln(), 2.5f32.ln()]);
    Ok(())
}
