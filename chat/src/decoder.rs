//! Runs the program's two methods, and knows which tokens its cache holds.

use latite_runtime::{Argument, DType, Program, Session, TensorView};

use crate::{Error, Result};

const STEP: &str = "forward";
const SAMPLE: &str = "sample";

pub(crate) struct Decoder {
    session: Session,
    cached: Vec<u32>,
    /// The most tokens that one step takes.
    chunk: usize,
    /// Whether the state sums up the past, and so cannot go back.
    recurrent: bool,
    /// Whether a step failed, and may have changed the state in part.
    spoiled: bool,
}

impl Decoder {
    pub fn new(program: &Program, recurrent: bool) -> Result<Self> {
        let step = program.signatures().iter().find(|signature| signature.name == STEP);
        let chunk = step.and_then(|step| step.inputs.first()?.ty.shape.first()).map(|count| count.range().1.max(1));
        let chunk = chunk.ok_or_else(|| Error::Program(format!("it has no method `{STEP}` that takes tokens")))?;
        Ok(Self { session: program.session()?, cached: Vec::new(), chunk: chunk as usize, recurrent, spoiled: false })
    }

    /// Keeps the part of the cache that `prompt` begins with, and gives its length. The last token always runs again,
    /// for its logits.
    pub fn rewind_for(&mut self, prompt: &[u32]) -> Result<usize> {
        let reusable = &prompt[..prompt.len() - 1];
        let mut shared = self.cached.iter().zip(reusable).take_while(|(cached, wanted)| cached == wanted).count();
        if self.spoiled || self.recurrent && shared < self.cached.len() {
            self.session.reset()?;
            (shared, self.spoiled) = (0, false);
        }
        self.cached.truncate(shared);
        Ok(shared)
    }

    /// Runs the next chunk of `tokens`, which begin with the cached ones. After their last, it gives the token that
    /// follows, drawn by `sampling`.
    pub fn step(&mut self, tokens: &[u32], sampling: impl FnOnce() -> [f32; 4]) -> Result<Option<u32>> {
        let position = self.cached.len();
        let chunk = &tokens[position..tokens.len().min(position + self.chunk)];
        let is_last = position + chunk.len() == tokens.len();
        // Only a token that is used takes a draw, so that a seed's reply does not depend on what was cached.
        let sampling = if is_last { sampling() } else { [1.0; 4] }.map(f32::to_le_bytes);
        let sampling = TensorView { dtype: DType::F32, shape: &[4], bytes: sampling.as_flattened() }.into();
        let ids: Vec<_> = chunk.iter().flat_map(|&token| i64::from(token).to_le_bytes()).collect();
        let (shape, position) = ([chunk.len()], (position as i64).to_le_bytes());
        let ids = TensorView { dtype: DType::I64, shape: &shape, bytes: &ids };
        let position = TensorView { dtype: DType::I64, shape: &[], bytes: &position };

        self.spoiled = true;
        let mut token = self.call(STEP, &[ids.into(), position.into(), sampling])?;
        if is_last && token.is_none() {
            token = Some(self.call(SAMPLE, &[sampling])?.ok_or(Error::NotFinite)?);
        }
        self.spoiled = false;
        self.cached.extend(chunk);
        Ok(token.filter(|_| is_last))
    }

    /// `None` if the method left the token undecided.
    fn call(&mut self, method: &str, inputs: &[Argument]) -> Result<Option<u32>> {
        self.session.select(method)?;
        let outputs = self.session.call(inputs)?;
        let token = outputs.view(0)?.bytes.try_into().map(i32::from_le_bytes);
        Ok(token.map_err(|_| Error::Program(format!("its method `{method}` gives no token")))?.try_into().ok())
    }
}
