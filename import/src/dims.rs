//! The `--dim` settings, which fix or bound a model's dynamic sizes.

use std::fmt;
use std::str::FromStr;

use latite_ir::{Builder, Dim, Flow, Graph, Guard, Symbol};

use crate::{Error, Result};

/// Parses from `DIM=N` or `DIM=MIN..MAX`, where `DIM` is an ONNX dimension's name, `INPUT.AXIS`, or the
/// `data.N` by which the report knows a size from data.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DimSetting {
    pub name: String,
    /// The bounds are inclusive, and fix the size when they are equal.
    pub min: i64,
    pub max: i64,
}

impl FromStr for DimSetting {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (name, bounds) = text.rsplit_once('=').filter(|(name, _)| !name.is_empty())?;
            let (min, max) = bounds.split_once("..").unwrap_or((bounds, bounds));
            Some(Self { name: name.into(), min: min.parse().ok()?, max: max.parse().ok()? })
        };
        let problem = "write DIM=N or DIM=MIN..MAX, such as input_ids.1=1..512".into();
        let setting = parse().ok_or(Error::BadDim { setting: text.into(), problem })?;
        setting.check()?;
        Ok(setting)
    }
}

impl fmt::Display for DimSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.min)?;
        if self.max == self.min { Ok(()) } else { write!(f, "..{}", self.max) }
    }
}

impl DimSetting {
    fn check(&self) -> Result<()> {
        if 0 <= self.min && self.min <= self.max && self.max <= Symbol::UNBOUNDED {
            return Ok(());
        }
        Err(self.refuse(format!("sizes run from 0 to {}, the lesser first", Symbol::UNBOUNDED)))
    }

    fn refuse(&self, problem: String) -> Error {
        Error::BadDim { setting: self.to_string(), problem }
    }
}

/// A dynamic size of a model's inputs, as the model declares it.
#[derive(Debug, Clone)]
pub(crate) struct DynamicSize {
    /// Its name, bounds and hint when no setting applies.
    pub symbol: Symbol,
    /// Every `INPUT.AXIS` whose extent is `scale * symbol + offset`, as `(place, scale, offset)`.
    pub places: Vec<(String, i64, i64)>,
}

impl DynamicSize {
    /// The symbol's bounds under a setting, if the setting names this size.
    fn bounds_under(&self, setting: &DimSetting) -> Option<(i64, i64)> {
        let place = self.places.iter().find(|(place, scale, _)| *place == setting.name && *scale > 0);
        let named = (self.symbol.name() == setting.name).then_some((1, 0));
        let (scale, offset) = place.map(|&(_, scale, offset)| (scale, offset)).or(named)?;
        let least = offset.saturating_sub(setting.min).div_euclid(scale).saturating_neg();
        Some((least, setting.max.saturating_sub(offset).div_euclid(scale)))
    }
}

/// What each of `sizes` is under the settings: a number, or its symbol with tighter bounds. `fixed` lists the
/// `INPUT.AXIS` places that have a literal extent, which a setting may repeat.
pub(crate) fn resolve(
    settings: &[DimSetting],
    sizes: &[DynamicSize],
    fixed: &[(String, i64)],
) -> Result<(Vec<Dim>, FromData)> {
    let mut from_data = FromData { settings: Vec::new(), known: names(sizes) };
    let declared = |size: &DynamicSize| (size.symbol.min_value(), size.symbol.max_value().unwrap_or(Symbol::UNBOUNDED));
    let mut bounds: Vec<(i64, i64)> = sizes.iter().map(declared).collect();
    for setting in settings {
        setting.check()?;
        let named = sizes.iter().enumerate().find_map(|(index, size)| Some((index, size.bounds_under(setting)?)));
        match (named, fixed.iter().find(|(place, _)| *place == setting.name)) {
            (Some((index, (min, max))), _) => {
                let (least, most) = bounds[index];
                if min > max {
                    return Err(
                        setting.refuse("this axis is a multiple of another size, and has no such extent".into())
                    );
                }
                if min < least || max > most {
                    return Err(
                        setting.refuse(format!("`{}` is limited to {least}..{most}", sizes[index].symbol.name()))
                    );
                }
                bounds[index] = (min, max);
            }
            (None, Some(&(_, extent))) if (setting.min, setting.max) == (extent, extent) => {}
            (None, Some((_, extent))) => {
                return Err(setting.refuse(format!("the model fixes this axis at {extent}; export it as dynamic")));
            }
            (None, None) if setting.name.starts_with("data.") => from_data.settings.push(setting.clone()),
            (None, None) => return Err(Error::UnknownDim { name: setting.name.clone(), known: from_data.known }),
        }
    }
    let bounded = |(size, (min, max)): (&DynamicSize, (i64, i64))| match min == max {
        true => Dim::from(min),
        false => Symbol::new(size.symbol.name(), min, Some(max), size.symbol.hint()).into(),
    };
    Ok((sizes.iter().zip(bounds).map(bounded).collect(), from_data))
}

/// The settings for sizes from data, which have no symbols until the model has been read.
pub(crate) struct FromData {
    settings: Vec<DimSetting>,
    /// The names of the inputs' sizes.
    known: Vec<String>,
}

impl FromData {
    pub fn announce(&self, b: &mut Builder) {
        self.settings.iter().for_each(|setting| b.expect(&setting.name, setting.min, setting.max));
    }

    /// Each setting becomes a guard. With narrower bounds on its symbol instead, a size could be simplified away, and
    /// then no run would check it.
    pub fn guard(self, mut graph: Graph) -> Result<Graph> {
        if self.settings.is_empty() {
            return Ok(graph);
        }
        let flow = Flow::of(&graph);
        let reached = graph.values().filter(|&value| !flow.need(value).is(0));
        let found =
            Vec::from_iter(reached.filter_map(|value| Some((graph.op(value).defined_symbol()?.clone(), value))));
        for setting @ DimSetting { name, min, max } in &self.settings {
            let Some((symbol, finder)) = found.iter().find(|(symbol, _)| symbol.name() == name) else {
                let known = self.known.into_iter().chain(found.iter().map(|(symbol, _)| symbol.name().into()));
                return Err(Error::UnknownDim { name: name.clone(), known: known.collect() });
            };
            let (size, zero) = (Dim::from(symbol), Dim::from(0));
            let (least, most) = size.range();
            if *min > most || *max < least {
                return Err(setting.refuse(format!("`{name}` is limited to {least}..{most}")));
            }
            let must_be_zero = (&size - *max).maximum(&zero) + (Dim::from(*min) - size).maximum(&zero);
            let message = format!("node `{}` must find a size within --dim {setting}", graph.node(*finder).origin.name);
            graph.guards.extend((!must_be_zero.is(0)).then_some(Guard { must_be_zero, message }));
        }
        Ok(graph)
    }
}

fn names(sizes: &[DynamicSize]) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for size in sizes {
        let places = size.places.iter().map(|(place, ..)| place.as_str()).filter(|&place| place != size.symbol.name());
        names.extend([size.symbol.name()].into_iter().chain(places).map(String::from));
    }
    names
}
