//! The graph's inputs, and the symbols for their dynamic sizes.

use std::collections::{HashMap, HashSet};

use latite_ir::{Builder, Dim, MAX_RANK, Symbol, Type, Value};

use super::namesakes::{Axis, Namesakes};
use super::{element, proto};
use crate::dims::{self, DimSetting, DynamicSize};
use crate::{Error, Result};

/// The typical value of a dynamic size that is not a batch's. It guides tuning, and is no bound.
const TYPICAL_LENGTH: i64 = 128;

pub(super) struct Signature<'m> {
    pub inputs: Vec<(&'m str, Value)>,
    /// What each named dimension is.
    pub sizes: HashMap<String, Dim>,
    pub from_data: dims::FromData,
}

/// A literal extent, or the index of a dynamic size.
enum Extent {
    Fixed(i64),
    Dynamic(usize),
}

pub(super) fn about(role: &str, name: &str, error: Error) -> Error {
    Error::unsupported(format!("{role} `{name}`: {error}"))
}

pub(super) fn not_a_tensor() -> Error {
    Error::unsupported("only tensors can enter or leave a model, not sequences, maps or optionals")
}

fn hint(name: &str, axis: usize, rank: usize) -> i64 {
    let name = name.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match () {
        _ if says(&["batch"]) => 1,
        _ if says(&["channel"]) => 3,
        _ if says(&["seq", "len", "time", "token", "frame"]) => TYPICAL_LENGTH,
        _ if axis == 0 && rank > 1 => 1,
        _ => TYPICAL_LENGTH,
    }
}

/// The declared dimensions. An input that declares no rank has as many as the settings name.
fn dimensions(input: &str, ty: &proto::TensorType, settings: &[DimSetting]) -> Result<Vec<proto::Dimension>> {
    let axis = |setting: &DimSetting| setting.name.strip_prefix(input)?.strip_prefix('.')?.parse::<u8>().ok();
    let dims = match (&ty.shape, settings.iter().filter_map(axis).max()) {
        (Some(shape), _) => shape.dims.clone(),
        (None, Some(last)) => vec![proto::Dimension::default(); usize::from(last) + 1],
        (None, None) => {
            let advice = format!("give its axes with --dim {input}.0=MIN..MAX, --dim {input}.1=N and so on");
            return Err(Error::unsupported(format!("the model does not say its rank; {advice}")));
        }
    };
    if dims.len() > MAX_RANK { Err(Error::over_limit("its rank", MAX_RANK)) } else { Ok(dims) }
}

/// An input that has an initializer is a weight.
fn fed(graph: &proto::Graph) -> impl Iterator<Item = &proto::ValueInfo> {
    let sparse = graph.sparse_initializers.iter().filter_map(|sparse| sparse.values.as_ref());
    let weights: HashSet<&str> = graph.initializers.iter().chain(sparse).map(|tensor| &*tensor.name).collect();
    graph.inputs.iter().filter(move |input| !weights.contains(&*input.name))
}

fn dynamic_axis(input: &str, axis: usize, dims: &[proto::Dimension]) -> Axis {
    let named = Axis { input: input.into(), axis, rank: dims.len(), name: dims[axis].name.clone() };
    // Some exporters give every unknown size one of these names.
    let anonymous = matches!(&*named.name, "" | "?" | "-1" | "None" | "unk");
    if anonymous { Axis { name: named.own_name(), ..named } } else { named }
}

pub(super) fn namesakes(graph: &proto::Graph, settings: &[DimSetting]) -> Namesakes {
    let axes = fed(graph).flat_map(|input| {
        let dims = input.tensor_type().and_then(|ty| ty.shape.as_ref()).map_or(&[][..], |shape| &shape.dims);
        let dynamic = dims.iter().enumerate().filter(|(_, dim)| dim.value.is_none_or(|extent| extent < 0));
        dynamic.map(|(axis, _)| dynamic_axis(&input.name, axis, dims))
    });
    Namesakes::new(axes.collect(), settings)
}

pub(super) fn declare<'m>(
    b: &mut Builder,
    graph: &'m proto::Graph,
    settings: &[DimSetting],
    namesakes: &Namesakes,
) -> Result<Signature<'m>> {
    let (mut sizes, mut by_name) = (Vec::<DynamicSize>::new(), HashMap::new());
    let (mut fixed, mut declared, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    for input in fed(graph) {
        if !seen.insert(&input.name) {
            return Err(Error::malformed(format!("two inputs are named `{}`", input.name)));
        }
        let refuse = |error| about("input", &input.name, error);
        let ty = input.tensor_type().ok_or_else(not_a_tensor).map_err(refuse)?;
        let dtype = element::dtype(ty.element.into()).map_err(refuse)?;
        let dims = dimensions(&input.name, ty, settings).map_err(refuse)?;
        let mut extents = Vec::new();
        for (axis, dim) in dims.iter().enumerate() {
            let place = format!("{}.{axis}", input.name);
            if let Some(extent) = dim.value.filter(|&extent| extent >= 0) {
                fixed.push((place, extent));
                extents.push(Extent::Fixed(extent));
                continue;
            }
            let name = namesakes.size_of(&dynamic_axis(&input.name, axis, &dims)).to_owned();
            let index = *by_name.entry(name.clone()).or_insert(sizes.len());
            if index == sizes.len() {
                let symbol = Symbol::new(name, 0, None, hint(&dim.name, axis, dims.len()));
                sizes.push(DynamicSize { symbol, places: Vec::new() });
            }
            sizes[index].places.push((place, 1, 0));
            extents.push(Extent::Dynamic(index));
        }
        declared.push((&*input.name, dtype, extents));
    }
    let (resolved, from_data) = dims::resolve(settings, &sizes, &fixed)?;
    from_data.announce(b);
    let dim = |extent: Extent| match extent {
        Extent::Fixed(extent) => Dim::from(extent),
        Extent::Dynamic(index) => resolved[index].clone(),
    };
    let input = |(name, dtype, extents): (&'m str, _, Vec<Extent>)| {
        (name, b.input(name, Type::new(dtype, extents.into_iter().map(dim))))
    };
    let inputs = declared.into_iter().map(input).collect();
    let sizes = by_name.into_iter().map(|(name, index)| (name, resolved[index].clone())).collect();
    Ok(Signature { inputs, sizes, from_data })
}
