//! Primitives beyond [`Op`]'s own variants, which are a closed list. As in StableHLO, each is a node of the open kind
//! with a reserved name, and [`Op::composite`] is the one typed view of its attributes.

use std::sync::Arc;

use crate::{Control, Float, Foreign, Op, Type};

const PREFIX: &str = "latite.composite.";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Composite {
    /// `re[..., N]` and an optional `im` give `[..., bins, 2]`: the first bins of the discrete Fourier transform, as
    /// real and imaginary parts, with no scaling. The first and middle bins of a real signal are exactly real.
    Fourier {
        inverse: bool,
    },
    /// [`Op::Attention`] with a soft cap and sinks. Its mask is always given, and a fifth operand broadcasts to
    /// `[B, H, L, 1]`: one more score for each query, which takes its share of the softmax and has no value.
    Attention {
        scale: Float,
        /// Unless it is 0, a score is `scale * tanh(slope * product)`.
        slope: Float,
        empty_is_nan: bool,
    },
    Control(Control),
}

impl Composite {
    /// The name in the text form, the registry and `--keep-on-cpu`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fourier { .. } => "fourier",
            Self::Attention { .. } => "capped_attention",
            Self::Control(control) => control.name(),
        }
    }

    fn attributes(self) -> Vec<(&'static str, f64)> {
        match self {
            Self::Fourier { inverse } => vec![("inverse", inverse.into())],
            Self::Attention { scale, slope, empty_is_nan } => {
                vec![("scale", scale.0), ("slope", slope.0), ("empty_is_nan", empty_is_nan.into())]
            }
            Self::Control(control) => control.attributes().into_iter().map(|(key, it)| (key, it as f64)).collect(),
        }
    }

    /// An attribute that is not given is 0.
    pub(crate) fn named(name: &str, attribute: impl Fn(&str) -> Option<f64>) -> Option<Self> {
        let value = |key: &str| attribute(key).unwrap_or(0.0);
        Some(match name {
            "fourier" => Self::Fourier { inverse: value("inverse") != 0.0 },
            "capped_attention" => Self::Attention {
                scale: Float(value("scale")),
                slope: Float(value("slope")),
                empty_is_nan: value("empty_is_nan") != 0.0,
            },
            _ => Self::Control(Control::named(name, |key| value(key) as i64)?),
        })
    }

    /// The type rule. Sizes among the attributes are those of the result, so the node states its own type.
    pub(crate) fn check(self, operands: &[&Type], result: &Type) -> Result<(), String> {
        let (holds, rule) = match (self, operands, &result.shape[..]) {
            (Self::Fourier { .. }, [re, im @ ..], [outer @ .., bins, parts]) => {
                let sized = |(len, rest): (&_, &[_])| rest == outer && (len - bins).range().1 >= 0 && parts.is(2);
                let alike = im.len() <= 1 && im.iter().all(|im| im == re) && re.dtype == result.dtype;
                let holds = alike && re.dtype.is_float() && re.shape.split_last().is_some_and(sized);
                (holds, "one or two floats `[..., N]` give `[..., bins, 2]`, with at most N bins")
            }
            (Self::Attention { scale, empty_is_nan, .. }, [plain @ .., sinks], [b, h, l, _]) if plain.len() == 4 => {
                let attends = Op::Attention { scale, empty_is_nan }.infer(plain).is_ok_and(|ty| ty == *result);
                let lines = [b, h, l, &1.into()].map(Clone::clone);
                let holds = attends && sinks.dtype == result.dtype && crate::infer::fits(sinks, &lines).is_ok();
                (holds, "an attention's four operands, and sinks of its dtype that broadcast to `[B, H, L, 1]`")
            }
            (Self::Control(control), ..) => control.rule(operands, result),
            _ => (false, "its operands or axes are too few"),
        };
        if holds { Ok(()) } else { Err(format!("cannot give {result}: {rule}")) }
    }

    /// The op that gives `ty`.
    pub fn op(self, ty: Type) -> Op {
        let attributes = self.attributes().into_iter().map(|(key, value)| (key.into(), vec![Float(value)]));
        let name = format!("{PREFIX}{}", self.name());
        Op::Foreign(Arc::new(Foreign { name, result: 0, attributes: attributes.collect(), ty }))
    }
}

impl Op {
    pub fn composite(&self) -> Option<Composite> {
        let Self::Foreign(foreign) = self else { return None };
        let attribute = |key: &str| Some(foreign.attributes.iter().find(|(name, _)| name == key)?.1.first()?.0);
        Composite::named(foreign.name.strip_prefix(PREFIX)?, attribute)
    }

    /// Whether its operands are queries, keys and values, and then what masks them.
    pub fn is_attention(&self) -> bool {
        matches!(self, Self::Attention { .. }) || matches!(self.composite(), Some(Composite::Attention { .. }))
    }

    /// The op that the user registered or that no importer knows, if this is one: a foreign op that is no composite.
    pub fn custom(&self) -> Option<&Foreign> {
        if let (Self::Foreign(foreign), None) = (self, self.composite()) { Some(foreign) } else { None }
    }
}
