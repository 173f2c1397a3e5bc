//! The `--dim` settings, which fix or bound a model's dynamic sizes.

use std::fmt;
use std::str::FromStr;

use latite_ir::{Dim, Symbol};

use crate::{Error, Result};

/// Parses from `DIM=N` or `DIM=MIN..MAX`, where `DIM` is an ONNX dimension's name or `INPUT.AXIS`.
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
pub(crate) fn resolve(settings: &[DimSetting], sizes: &[DynamicSize], fixed: &[(String, i64)]) -> Result<Vec<Dim>> {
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
            (None, None) => return Err(Error::UnknownDim { name: setting.name.clone(), known: names(sizes) }),
        }
    }
    let bounded = |(size, (min, max)): (&DynamicSize, (i64, i64))| match min == max {
        true => Dim::from(min),
        false => Symbol::new(size.symbol.name(), min, Some(max), size.symbol.hint()).into(),
    };
    Ok(sizes.iter().zip(bounds).map(bounded).collect())
}

fn names(sizes: &[DynamicSize]) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for size in sizes {
        let places = size.places.iter().map(|(place, ..)| place.as_str()).filter(|&place| place != size.symbol.name());
        names.extend([size.symbol.name()].into_iter().chain(places).map(String::from));
    }
    names
}
