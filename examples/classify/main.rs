//! Names what is in a picture. The program takes the decoded bytes, and resizes and normalises them on the GPU.

use std::path::Path;

use anyhow::{Context, Result, bail};
use latite_runtime::{DType, Device, Program, Tensor};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [folder, path] = &arguments[..] else { bail!("usage: classify FOLDER PICTURE") };
    let folder = Path::new(folder);
    let classes = std::fs::read_to_string(folder.join("classes.txt")).context("cannot read classes.txt")?;
    let mut session = Program::load(&Device::new()?, folder.join("model.ltp"))?.session()?;

    let picture = image::open(path).with_context(|| format!("cannot read {path}"))?;
    let side = picture.width().min(picture.height());
    let square = picture.crop_imm((picture.width() - side) / 2, (picture.height() - side) / 2, side, side);
    let pixels = Tensor::new(DType::U8, [side as usize, side as usize, 3], square.into_rgb8().into_raw())?;

    let outputs = session.run(&[pixels])?;
    for (probability, &class) in outputs[0].as_slice::<f32>().iter().zip(outputs[1].as_slice::<i64>().iter()) {
        let name = classes.lines().nth(class as usize).context("classes.txt is too short")?;
        println!("{:5.1}%  {name}", probability * 100.0);
    }
    Ok(())
}
