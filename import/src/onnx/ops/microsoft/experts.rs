//! Mixtures of experts, in floats and quantized. Every expert is computed for every token, and the router's are kept.

use latite_ir::{Binary, Bounds, Builder, Combine, Dim, Op, Value};

use super::packed::{bits, unpacked};
use crate::compose::activation::{gelu_tanh, relu, silu};
use crate::compose::index::{pick, positions, take_along};
use crate::compose::reduce::{reduce, sum, top_k};
use crate::compose::{axis_of, formula, quant, widen};
use crate::onnx::ops::Import::One;
use crate::onnx::ops::{Node, Table, biased};
use crate::{Error, Result};

pub const OPS: Table = &[("MoE", One(in_floats)), ("QMoE", One(quantized))];

/// `weight[experts, outputs, inputs]` and `bias[experts, outputs]`.
struct Layer {
    weight: Value,
    bias: Option<Value>,
}

impl Layer {
    /// From `[experts or 1, tokens, inputs]` to `[experts, tokens, outputs]`.
    fn apply(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let y = b.transpose(self.weight, 1, 2).and_then(|weight| b.matmul(x, weight))?;
        let bias = self.bias.map(|bias| b.unsqueeze(bias, 1)).transpose()?;
        biased(b, y, bias)
    }
}

#[derive(Clone, Copy)]
enum Activation {
    Plain(fn(&mut Builder, Value) -> latite_ir::Result<Value>),
    Swiglu,
}

fn in_floats(b: &mut Builder, n: &Node) -> Result<Value> {
    let layer = |index| Ok::<_, Error>(Layer { weight: n.shaped::<3>(b, index)?.0, bias: n.optional(index + 1)? });
    let (up, down, third) = (layer(2)?, layer(4)?, n.optional(6)?.map(|_| layer(6)).transpose()?);
    mixture(b, n, [up, down], third, None, n.flag("normalize_routing_weights"))
}

/// Layer `which` of three, whose weights, scales and biases are neighbouring inputs.
fn quantized_layer(b: &mut Builder, n: &Node, which: usize) -> Result<Layer> {
    let (index, common) = (2 + 3 * which, bits(n, "expert_weight_bits", 4)?);
    let bits = bits(n, &format!("fc{}_expert_weight_bits", which + 1), common)?;
    let &[experts, outputs, bytes] = n.constant(b, index)?.shape() else {
        return Err(Error::malformed(format!("input {index} must have rank 3")));
    };
    let inputs = bytes * 8 / bits as usize;
    let block = Some(n.natural("block_size")?).filter(|&block| block > 0).unwrap_or(inputs).max(1);
    let tables = [experts, outputs, inputs.div_ceil(block)];
    let zero = match n.optional(11 + which)? {
        Some(zero) => {
            let zero = unpacked(b, n, 11 + which, bits, &tables[..b.rank(zero).min(3)], false)?;
            Some(b.reshape(zero, &tables.map(Dim::from))?)
        }
        None => None,
    };
    let q = unpacked(b, n, index, bits, &[experts, outputs, inputs], zero.is_none())?;
    let dtype = b.dtype(n.input(0)?);
    let scale = b.reshape(n.input(index + 1)?, &tables.map(Dim::from)).and_then(|scale| b.cast(scale, dtype))?;
    Ok(Layer { weight: quant::dequantize(b, q, scale, zero, &[1, 1, block])?, bias: n.optional(index + 2)? })
}

fn quantized(b: &mut Builder, n: &Node) -> Result<Value> {
    n.choice("quant_type", &[("int", ())])?;
    n.ignore(&["accuracy_level", "fc3_expert_weight_bits"]);
    if n.int("weights_prepacked") == Some(1) {
        return Err(Error::unsupported("weights that are packed for another runtime's kernels are not supported"));
    }
    let layers = [quantized_layer(b, n, 0)?, quantized_layer(b, n, 1)?];
    let third = n.optional(8)?.map(|_| quantized_layer(b, n, 2)).transpose()?;
    let shares = n.optional(14)?;
    mixture(b, n, layers, third, shares, n.flag("normalize_routing_weights") || shares.is_none())
}

/// Each expert's share of each token, and whether the router chose it, both `[experts, tokens, 1]`.
fn routing(b: &mut Builder, n: &Node, given: Option<Value>, normalised: bool) -> Result<(Value, Value)> {
    let (logits, [_, experts]) = n.shaped(b, 1)?;
    let logits = widen(b, logits)?;
    let all = match given {
        Some(shares) => widen(b, shares)?,
        None => b.add(Op::Softmax { log: false, axis: 1 }, &[logits])?,
    };
    let best = top_k(b, logits, 1, &n.count("k", Some(1))?.into(), true)?.1;
    let mut shares = all;
    if normalised {
        let total = take_along(b, all, best, 1, Bounds::Ignore).and_then(|kept| sum(b, kept, &[1]))?;
        shares = formula(b, [all, total], |[all, total]| (all / total).unless(total.eq(0.0), 0.0))?;
    }
    let matches = positions(b, &experts, 0, 3).and_then(|expert| b.binary(Binary::Eq, expert, best))?;
    let chosen = reduce(b, matches, Combine::Max, &[2])?;
    Ok((b.transpose(shares, 0, 1).and_then(|shares| b.unsqueeze(shares, 2))?, chosen))
}

/// The gate and what it scales, from a layer that computes both: in pairs (1) or one after the other (2).
fn unfused(b: &mut Builder, both: Value, fusion: usize) -> Result<[Value; 2]> {
    let mut shape = b.shape(both).to_vec();
    let axis = if fusion == 2 { 2 } else { 3 };
    shape[2] = shape[2].floor_div(&2.into());
    shape.insert(axis, 2.into());
    let split = b.reshape(both, &shape)?;
    Ok([pick(b, split, axis, 0)?, pick(b, split, axis, 1)?])
}

fn mixture(
    b: &mut Builder,
    n: &Node,
    [up, down]: [Layer; 2],
    third: Option<Layer>,
    shares: Option<Value>,
    normalised: bool,
) -> Result<Value> {
    use Activation::{Plain, Swiglu};
    n.forbid(&["use_sparse_mixer", "swiglu_limit_after_activation"])?;
    let plain = [("relu", Plain(relu)), ("gelu", Plain(gelu_tanh)), ("silu", Plain(silu))];
    let activation =
        n.choice("activation_type", &[&plain[..], &[("identity", Plain(|_, x| Ok(x))), ("swiglu", Swiglu)]].concat())?;
    let (alpha, beta) = (n.float("activation_alpha", 1.0), n.float("activation_beta", 0.0));
    let (limit, fusion) = (n.float("swiglu_limit", f64::INFINITY), n.natural("swiglu_fusion")?);

    let (x, shape) = (n.input(0)?, b.shape(n.input(0)?).to_vec());
    let last = axis_of(-1, shape.len())?;
    let tokens: Dim = shape[..last].iter().product();
    let rows = b.reshape(x, &[1.into(), tokens.clone(), shape[last].clone()])?;
    let (first, third) = (up.apply(b, rows)?, third.map(|layer| layer.apply(b, rows)).transpose()?);
    let hidden = match activation {
        Plain(apply) => apply(b, first).and_then(|gate| third.map_or(Ok(gate), |other| b.times(gate, other)))?,
        Swiglu => {
            let operands = third.map_or_else(|| unfused(b, first, fusion), |other| Ok([first, other]))?;
            formula(b, operands, |[gate, other]| {
                let gate = gate.min(limit);
                gate * (gate * alpha).sigmoid() * (other.clamp(-limit, limit) + beta)
            })?
        }
    };
    let (each, (shares, chosen)) = (down.apply(b, hidden)?, routing(b, n, shares, normalised)?);
    let (shares, chosen) = (b.assume_extent(shares, 1, &tokens)?, b.assume_extent(chosen, 1, &tokens)?);
    let y = formula(b, [each, shares, chosen], |[each, shares, chosen]| {
        (each * shares).when(chosen, 0.0).then(|b, terms| sum(b, terms, &[0]))
    })?;
    Ok(b.reshape(y, &shape)?)
}
