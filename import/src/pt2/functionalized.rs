//! `auto_functionalized_v2`: an op that writes to its operands, called so that it gives their new values instead.

use super::nodes::{Binding, Importer, Scope};
use super::schema::{Argument, Node};
use crate::aten::{Arg, Args, MUTATING, Target};
use crate::{Error, Result};

impl<'a> Importer<'a> {
    /// The op's result, and then the new value of each *base*: a tensor that a written operand is a view of.
    pub fn functionalized(&mut self, scope: &Scope<'a>, node: &'a Node) -> Result<Vec<Binding>> {
        let Some((Argument::Text(op), operands)) = node.inputs.split_first().map(|(op, rest)| (&op.arg, rest)) else {
            return Err(Error::malformed("the first argument must be an op"));
        };
        let target = Target::parse(op);
        let (_, written, rule) = MUTATING.iter().find(|(name, ..)| *name == target.name).ok_or_else(|| {
            Error::unsupported(format!("latite does not know `{}`, which writes to its operands", target.name))
        })?;
        let mut args = Args::new(&target, false);
        for operand in operands {
            args.set(&operand.name, self.argument(scope, &operand.arg)?);
        }
        let bases = args.tensors("_all_bases")?;
        for (index, (&name, &base)) in written.iter().zip(&bases).enumerate() {
            let is_view = ["size", "slice_dim"].iter().any(|mark| args.has(&format!("_{name}_{mark}")));
            if is_view || bases.len() != written.len() || args.int(&format!("_{name}_base_index"))? != index as i64 {
                return Err(Error::unsupported(format!("`{name}` must be a tensor of its own, not a view of another")));
            }
            args.set(name, Arg::Tensor(base));
        }
        let values = rule(&mut self.b, &args)?;
        Ok(values.into_iter().map(|value| Binding::Tensor(self.memory.allocate(value, None))).collect())
    }
}
