//! Whether this device reproduces the outputs that a program carries.

use latite_ir::{Scalar, Tensor};
use latite_schema::{SelfTest, Stored};

use crate::{Error, Program, Result};

impl Program {
    /// Runs each method that has sample inputs, in a session of its own, and compares with the outputs that the CPU
    /// gave when the program was made. Gives how many methods passed; [`Error::SelfTest`] names the first difference.
    pub fn self_test(&self) -> Result<usize> {
        let file = self.file();
        let tensor = |stored: &Stored| {
            let shape: Vec<usize> = stored.shape.iter().map(|&extent| extent as usize).collect();
            Tensor::new(stored.dtype, shape, file.blob(stored.blob)).map_err(Error::malformed)
        };
        let mut passed = 0;
        for method in &file.program().methods {
            let Some(test) = &method.self_test else { continue };
            let mut session = self.session()?;
            session.select(&method.name)?;
            let outputs = session.run(&test.inputs.iter().map(tensor).collect::<Result<Vec<_>>>()?)?;
            for ((found, expected), output) in outputs.iter().zip(&test.outputs).zip(&method.outputs) {
                if let Some(difference) = difference(found, &tensor(expected)?, test) {
                    return Err(Error::SelfTest(format!("output `{}` of `{}` {difference}", output.name, method.name)));
                }
            }
            passed += 1;
        }
        if passed == 0 { Err(Error::NoSelfTest) } else { Ok(passed) }
    }
}

fn difference(found: &Tensor, expected: &Tensor, test: &SelfTest) -> Option<String> {
    if (found.dtype(), found.shape()) != (expected.dtype(), expected.shape()) {
        return Some(format!("is {}, not {}", found.ty(), expected.ty()));
    }
    let close = |pair: (Scalar, Scalar)| match pair {
        (Scalar::Float(a), Scalar::Float(b)) if b.is_finite() => {
            (a - b).abs() <= test.absolute_tolerance + test.relative_tolerance * b.abs()
        }
        (Scalar::Float(a), Scalar::Float(b)) if b.is_nan() => a.is_nan(),
        (a, b) => a == b,
    };
    let text = |scalar| match scalar {
        Scalar::Int(value) => value.to_string(),
        Scalar::Float(value) => value.to_string(),
    };
    let (index, (a, b)) = found.values().zip(expected.values()).enumerate().find(|&(_, pair)| !close(pair))?;
    Some(format!("has {} at element {index}, not {}", text(a), text(b)))
}
