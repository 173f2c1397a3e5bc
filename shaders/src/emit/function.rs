//! One GLSL function being written: names for values, each computed once, and index arithmetic.

use std::collections::HashMap;
use std::fmt::{Display, Write};

use latite_ir::{Atom, Dim, Symbol, Value};

use super::pull::{Form, Part};
use super::{Axis, Shader};
use latite_plan::coords::Coords;

/// An index expression with more atoms than this gets a name and is no longer simplified, which bounds the time that
/// a long chain of reshapes takes.
const MOST_ATOMS: usize = 24;

#[derive(Default)]
struct Scope {
    names: HashMap<String, String>,
    values: HashMap<(Value, Form, Vec<Coords>), Vec<String>>,
}

pub struct Function<'s, 'a> {
    pub shader: &'s mut Shader<'a>,
    /// A dequantization of which only one factor is wanted.
    pub part: Option<(Value, Part)>,
    /// An index whose value is known, whatever its coordinates.
    pub chosen: Option<(Value, Dim)>,
    code: String,
    scopes: Vec<Scope>,
    /// Symbols that stand for a GLSL variable, and are not read from the uniform buffer.
    pub(super) locals: HashMap<Symbol, String>,
    variables: usize,
}

fn atom_count(dim: &Dim) -> usize {
    let inner = |atom: &Atom| match atom {
        Atom::Symbol(_) => 1,
        Atom::FloorDiv(a, b) | Atom::Mod(a, b) => 1 + atom_count(a) + atom_count(b),
        Atom::Min(dims) | Atom::Max(dims) => 1 + dims.iter().map(atom_count).sum::<usize>(),
    };
    dim.terms().iter().flat_map(|term| &term.atoms).map(inner).sum()
}

/// `(step, high, low)` with `at = step * high + low` and a literal `low` in `0..step`, where `step` divides `extent`.
/// Lanes that differ only in `low` are then in or out of range together.
pub fn split_aligned(at: &Dim, extent: &Dim) -> (i64, Dim, i64) {
    let varying = at - at.offset();
    let step = if varying.is(0) { 1 } else { (varying.clone() + extent.common_factor()).common_factor().max(1) };
    let low = at.offset().rem_euclid(step);
    (step, (at - low).floor_div(&step.into()), low)
}

impl<'s, 'a> Function<'s, 'a> {
    pub fn new(shader: &'s mut Shader<'a>) -> Self {
        Self {
            shader,
            part: None,
            chosen: None,
            code: String::new(),
            scopes: vec![Scope::default()],
            locals: HashMap::new(),
            variables: 0,
        }
    }

    pub fn into_code(self) -> String {
        self.code
    }

    pub fn line(&mut self, text: impl Display) {
        writeln!(self.code, "{:indent$}{text}", "", indent = 4 * self.scopes.len()).expect("a string accepts any text");
    }

    pub fn block<T>(&mut self, opening: impl Display, body: impl FnOnce(&mut Self) -> T) -> T {
        self.line(format_args!("{opening} {{"));
        self.scopes.push(Scope::default());
        let result = body(self);
        self.scopes.pop();
        self.line("}");
        result
    }

    /// A new variable, which may be assigned again.
    pub fn variable(&mut self, ty: &str, initial: impl Display) -> String {
        self.variables += 1;
        let name = format!("v{}", self.variables);
        self.line(format_args!("{ty} {name} = {initial};"));
        name
    }

    /// A name for `expression`, which must have no side effect.
    pub fn bind(&mut self, ty: &str, expression: String) -> String {
        if let Some(name) = self.scopes.iter().find_map(|scope| scope.names.get(&expression)) {
            return name.clone();
        }
        let name = self.variable(ty, &expression);
        self.innermost().names.insert(expression, name.clone());
        name
    }

    fn innermost(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("the function's own scope is never left")
    }

    pub fn remembered(
        &mut self,
        key: (Value, Form, Vec<Coords>),
        compute: impl FnOnce(&mut Self) -> Vec<String>,
    ) -> Vec<String> {
        if let Some(names) = self.scopes.iter().find_map(|scope| scope.values.get(&key)) {
            return names.clone();
        }
        let names = compute(self);
        self.innermost().values.insert(key, names.clone());
        names
    }

    /// The int variable `name`, known to lie in `0..extent`.
    pub fn local(&mut self, name: &str, extent: &Dim) -> Dim {
        // No name in a model's text starts like this, and none would be taken for a local if it did.
        let symbol = Symbol::index(format!("\0{name}"), extent);
        self.locals.insert(symbol.clone(), name.to_owned());
        symbol.into()
    }

    /// `at`, which lies in `0..extent`, as a variable that keeps only its alignment.
    pub fn renamed(&mut self, at: &Dim, extent: &Dim) -> Dim {
        if at.as_const().is_some() {
            return at.clone();
        }
        let (step, high, low) = split_aligned(at, extent);
        let name = self.index(&high);
        self.local(&name, &extent.floor_div(&step.into())) * step + low
    }

    pub fn shortened(&mut self, at: Dim, extent: &Dim) -> Dim {
        if atom_count(&at) > MOST_ATOMS { self.renamed(&at, extent) } else { at }
    }

    /// A name or literal for an int.
    pub fn index(&mut self, dim: &Dim) -> String {
        let int = |value: i64| format!("({})", value.clamp((-i32::MAX).into(), i32::MAX.into()));
        if let Some(value) = dim.as_const() {
            return int(value);
        }
        if dim.offset() != 0 {
            let varying = self.index(&(dim - dim.offset()));
            return self.bind("int", format!("{varying} + {}", int(dim.offset())));
        }
        let mut terms = Vec::new();
        for term in dim.terms() {
            let mut factors: Vec<String> = term.atoms.iter().map(|atom| self.atom(atom)).collect();
            factors.extend((term.coefficient != 1).then(|| int(term.coefficient)));
            terms.push(factors.join(" * "));
        }
        let sum = terms.join(" + ");
        if sum.contains(' ') { self.bind("int", sum) } else { sum }
    }

    fn atom(&mut self, atom: &Atom) -> String {
        let expression = match atom {
            Atom::Symbol(symbol) if self.locals.contains_key(symbol) => return self.locals[symbol].clone(),
            Atom::Symbol(symbol) => {
                let (mut size, reach) = (Dim::from(symbol), Symbol::UNBOUNDED);
                // A slice's bound may be any i64, and is only ever used clamped.
                if symbol.min_value() < i32::MIN.into() {
                    size = size.minimum(&reach.into()).maximum(&(-reach).into());
                }
                let number = self.shader.tables.sizes.insert_full(size).0;
                self.shader.interface.size_vectors = self.shader.interface.size_vectors.max(number / 4 + 1);
                format!("sizes[{}][{}]", number / 4, number % 4)
            }
            Atom::FloorDiv(a, b) | Atom::Mod(a, b) => {
                let (operator, helper) =
                    if matches!(atom, Atom::Mod(..)) { ('%', "mod_i32") } else { ('/', "floor_div_i32") };
                let (dividend, divisor) = (self.index(a), self.index(b));
                match b.range().0 {
                    _ if !a.is_non_negative() => format!("{helper}({dividend}, {divisor})"),
                    1.. => format!("int(uint({dividend}) {operator} uint({divisor}))"),
                    0 => format!("int(uint({dividend}) {operator} max(uint({divisor}), 1u))"),
                    _ => format!("{helper}({dividend}, {divisor})"),
                }
            }
            Atom::Min(dims) | Atom::Max(dims) => {
                let pick = if matches!(atom, Atom::Min(_)) { "min" } else { "max" };
                let names: Vec<String> = dims.iter().map(|dim| self.index(dim)).collect();
                names.into_iter().reduce(|a, b| format!("{pick}({a}, {b})")).unwrap_or_default()
            }
        };
        self.bind("int", expression)
    }

    /// Moves the function's positions into range, and sets `present` to whether they were. No axis may be empty.
    pub fn clamp_positions(&mut self, axes: &mut [Axis], lanes: i64) {
        self.line("present = true;");
        let last = axes.len() - 1;
        for (number, axis) in axes.iter_mut().enumerate().filter(|(_, axis)| axis.checked) {
            let (name, step) = if number == last { ("group".to_owned(), lanes) } else { (format!("at{number}"), 1) };
            let end = self.index(&axis.extent.ceil_div(&step.into()));
            self.line(format_args!("present = all(bvec2(present, {name} < {end}));"));
            self.line(format_args!("{name} = min({name}, {end} - 1);"));
            axis.checked = false;
        }
    }

    /// Runs `body` for the lanes of the function's `group` along the last axis: for all at once where the group is
    /// whole, and else for `unit` lanes at a time. It gets the first lane's number, and each lane's positions.
    pub fn over_lanes(
        &mut self,
        axes: &[Axis],
        lanes: i64,
        unit: i64,
        mut body: impl FnMut(&mut Self, &str, &[Coords]),
    ) {
        let (last, outer) = axes.split_last().expect("lanes lie along an axis");
        let mut inside = Vec::new();
        let mut at = Vec::new();
        for (number, axis) in outer.iter().enumerate() {
            at.push(self.local(&format!("at{number}"), &axis.extent));
            if axis.checked {
                inside.push(format!("at{number} < {}", self.index(&axis.extent)));
            }
        }
        let mut run = |f: &mut Self, name: &str, first: &str, count: i64| {
            let start = f.local(name, &last.extent.floor_div(&count.into())) * count;
            let positions: Vec<Coords> = (0..count).map(|lane| [&at[..], &[&start + lane]].concat()).collect();
            body(f, first, &positions);
        };
        let whole_groups = last.extent.floor_div(&lanes.into());
        let ragged = last.extent.common_factor() % lanes != 0;
        let all = |conditions: &[String]| format!("if ({})", conditions.join(" && "));
        let mut whole = inside.clone();
        if ragged || last.checked {
            whole.push(format!("group < {}", self.index(&whole_groups)));
        }
        let units = ragged.then(|| self.index(&last.extent.floor_div(&unit.into())));
        match whole_groups.as_const() {
            Some(0) => {}
            _ if whole.is_empty() => run(self, "group", "0", lanes),
            _ => self.block(all(&whole), |f| run(f, "group", "0", lanes)),
        }
        if let Some(units) = units {
            let otherwise = if whole_groups.is(0) { "" } else { "else " };
            let each = format!("{otherwise}for (int lane = 0; lane < {lanes}; lane += {unit})");
            self.block(each, |f| {
                f.line(format_args!("int single = (group * {lanes} + lane) / {unit};"));
                inside.push(format!("single < {units}"));
                f.block(all(&inside), |f| run(f, "single", "lane", unit));
            });
        }
    }
}

/// The parameters that [`Function::over_lanes`] reads.
pub fn parameters(axes: &[Axis]) -> String {
    (1..axes.len()).map(|number| format!("int at{}, ", number - 1)).collect::<String>() + "int group"
}
