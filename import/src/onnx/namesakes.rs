//! Axes of the inputs that have the same name.
//!
//! ONNX Runtime does not hold them to one extent, and published models rely on that. But equal axes make simpler
//! kernels. So each starts with a size of its own, and the model is imported again with those joined that its own
//! conditions tie together.

use std::collections::{HashMap, HashSet};

use latite_ir::{Dim, Guard, Symbol};

use crate::DimSetting;

/// A name on more axes than this is a batch's or a cache's. A batch has one size, and so have a cache's like axes.
const MAX_NAMESAKES: usize = 8;
const MAX_AXES: usize = 64;
/// How many nodes an import goes on for, to learn more, once it is known to be in vain.
const PATIENCE: usize = 200;
/// An extent that most strides divide, at which conditions are tried.
const TRIAL: i64 = 6720;

pub(super) struct Axis {
    pub input: String,
    pub axis: usize,
    pub rank: usize,
    pub name: String,
}

impl Axis {
    /// What its size is called if it has no name, or must yield its name to another axis.
    pub fn own_name(&self) -> String {
        format!("{}.axis{}", self.input, self.axis)
    }

    /// Whether it is the same axis as `other`, or one like it under a crowded name.
    fn goes_with(&self, other: &Self, crowded: &HashSet<String>) -> bool {
        let is_alike = crowded.contains(&self.name) && self.name == other.name && self.rank == other.rank;
        self.axis == other.axis && (self.input == other.input || is_alike)
    }
}

#[derive(Default)]
pub(super) struct Namesakes {
    /// Each axis that may have a size of its own, and that size's name in this import.
    axes: Vec<(Axis, String)>,
    /// The names on over [`MAX_NAMESAKES`] axes. The first of their like axes stands for the rest.
    crowded: HashSet<String>,
    /// A forest over the names of sizes, in which a tree's are tied together.
    parents: HashMap<String, String>,
    guards_seen: usize,
    nodes_in_vain: usize,
}

impl Namesakes {
    /// A `--dim` setting on one axis of a name applies to them all, and so joins them.
    pub fn new(named: Vec<Axis>, settings: &[DimSetting]) -> Self {
        let mut counts: HashMap<String, (usize, usize)> = HashMap::new();
        for axis in &named {
            let place = format!("{}.{}", axis.input, axis.axis);
            let (uses, set) = counts.entry(axis.name.clone()).or_default();
            (*uses, *set) = (*uses + 1, *set + usize::from(settings.iter().any(|setting| setting.name == place)));
        }
        let crowded = HashSet::from_iter(counts.iter().filter(|(_, it)| it.0 > MAX_NAMESAKES).map(|it| it.0.clone()));
        let mut places: HashMap<String, HashSet<(usize, usize)>> = HashMap::new();
        for axis in &named {
            places.entry(axis.name.clone()).or_default().insert((axis.axis, axis.rank));
        }
        let is_open = |Axis { name, .. }: &Axis| {
            let ((uses, set), places) = (counts[name], &places[name]);
            let may_differ = match uses {
                ..=MAX_NAMESAKES => uses > 1 && set != 1,
                _ => places.len() > 1 && places.iter().all(|&(axis, _)| axis > 0) && set == 0,
            };
            may_differ && settings.iter().all(|setting| setting.name != *name)
        };
        let mut axes: Vec<(Axis, String)> = Vec::new();
        for axis in named.into_iter().filter(is_open) {
            if axes.iter().any(|(earlier, _)| axis.goes_with(earlier, &crowded)) {
                continue;
            }
            let is_first = axes.iter().all(|(earlier, _)| earlier.name != axis.name);
            let size = if is_first { axis.name.clone() } else { axis.own_name() };
            axes.push((axis, size));
            if axes.len() > MAX_AXES {
                return Self::default();
            }
        }
        Self { axes, crowded, ..Self::default() }
    }

    /// Whether some axis has another size than its name says.
    pub fn any_apart(&self) -> bool {
        self.axes.iter().any(|(axis, size)| axis.name != *size)
    }

    pub fn size_of<'a>(&'a self, axis: &'a Axis) -> &'a str {
        let held = self.axes.iter().find(|(held, _)| axis.goes_with(held, &self.crowded));
        held.map_or(&axis.name, |(_, size)| size)
    }

    /// Takes note of the guards so far, and says whether this import is worth going on with.
    pub fn learn(&mut self, guards: &[Guard]) -> bool {
        if !self.any_apart() {
            return true;
        }
        let recent = guards.get(self.guards_seen..).unwrap_or_default();
        recent.iter().for_each(|guard| self.tie(&guard.must_be_zero));
        self.guards_seen = guards.len();
        if self.nodes_in_vain > 0 || !recent.is_empty() && self.joined().iter().ne(self.sizes()) {
            self.nodes_in_vain += 1;
        }
        self.nodes_in_vain < PATIENCE
    }

    /// Readies the next import, and says whether it differs from the last.
    pub fn join(&mut self) -> bool {
        let joined = self.joined();
        let differs = joined.iter().ne(self.sizes());
        self.axes.iter_mut().zip(joined).for_each(|((_, size), joined)| *size = joined);
        (self.guards_seen, self.nodes_in_vain) = (0, 0);
        differs
    }

    fn sizes(&self) -> impl Iterator<Item = &String> {
        self.axes.iter().map(|(_, size)| size)
    }

    /// For each axis, the size of the first namesake that it is tied to.
    fn joined(&self) -> Vec<String> {
        let mut firsts = HashMap::new();
        let first = |(axis, size): &(Axis, String)| {
            firsts.entry((axis.name.clone(), self.root(size).to_owned())).or_insert(size.clone()).clone()
        };
        self.axes.iter().map(first).collect()
    }

    fn root<'a>(&'a self, mut size: &'a str) -> &'a str {
        while let Some(parent) = self.parents.get(size) {
            size = parent;
        }
        size
    }

    /// A condition that equal sizes meet ties those that it fails without. One that they fail ties all its sizes, unless
    /// it shows namesakes to differ.
    fn tie(&mut self, condition: &Dim) {
        let mut symbols = Vec::from_iter(condition.symbols());
        let name_of =
            |symbol: &Symbol| self.axes.iter().find(|(_, size)| size == symbol.name()).map(|(axis, _)| &axis.name);
        let mut names: Vec<_> = symbols.iter().filter_map(name_of).collect();
        names.sort_unstable();
        let holds = |changed: Option<&Symbol>, value: i64| {
            condition.eval(&|symbol| Some(if Some(symbol) == changed { value } else { TRIAL })) == Some(0)
        };
        if names.is_empty() || symbols.len() > MAX_AXES {
            return;
        } else if holds(None, TRIAL) {
            symbols.retain(|symbol| !holds(Some(symbol), TRIAL / 2) || !holds(Some(symbol), TRIAL * 2));
        } else if names.windows(2).any(|pair| pair[0] == pair[1]) {
            return;
        }
        for pair in symbols.windows(2) {
            let [older, newer] = [0, 1].map(|at| self.root(pair[at].name()).to_owned());
            if older != newer {
                self.parents.insert(newer, older);
            }
        }
    }
}
