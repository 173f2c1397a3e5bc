//! Builds random expressions twice, as a [`Dim`] and as a table of values at every point of a small domain, and checks
//! each simplification and proof against the table.

use fastrand::Rng;
use latite_ir::{Dim, Graph, Symbol};

/// Symbols, and every combination of values that they can take.
struct Domain {
    symbols: Vec<Symbol>,
    points: Vec<Vec<i64>>,
    /// The extents of the index variables.
    extents: Vec<Dim>,
}

impl Domain {
    fn new(random: &mut Rng, indices: usize) -> Self {
        let mut domain = Self { symbols: Vec::new(), points: vec![Vec::new()], extents: Vec::new() };
        for name in ["m", "n", "p"].into_iter().take(if indices == 0 { 3 } else { 2 }) {
            let min = if name == "p" { random.i64(-5..=1) } else { random.i64(0..=2) };
            let max = min + random.i64(1..=if indices == 0 { 6 } else { 3 });
            // An unbounded symbol is tried on its first few values.
            let bound = (name == "p" || random.usize(..3) > 0).then_some(max);
            domain.extend(Symbol::new(name, min, bound, min), min, &max.into());
        }
        let [m, n] = [0, 1].map(|index| Dim::from(&domain.symbols[index]));
        let halved = (&n + 1).floor_div(&2.into());
        let extents = [m.clone(), n.clone(), &m * &n, &n * 2, &m + 1, &m + &n, halved, 3.into(), 4.into(), 6.into()];
        for name in ["i", "j", "k"].into_iter().take(indices) {
            let extent = random.choice(&extents).unwrap().clone();
            domain.extend(Symbol::index(name, &extent), 0, &(&extent - 1));
            domain.extents.push(extent);
        }
        domain
    }

    fn extend(&mut self, symbol: Symbol, min: i64, max: &Dim) {
        let longer =
            |point: &Vec<i64>| Vec::from_iter((min..=self.at(max, point)).map(|last| [point, &[last][..]].concat()));
        self.points = self.points.iter().flat_map(longer).collect();
        self.symbols.push(symbol);
    }

    fn at(&self, dim: &Dim, point: &[i64]) -> i64 {
        dim.eval(&|symbol| Some(point[self.symbols.iter().position(|held| held.name() == symbol.name())?])).unwrap()
    }

    fn leaf(&self, dim: impl Into<Dim>) -> Tabled {
        let dim = dim.into();
        Tabled { table: self.points.iter().map(|point| self.at(&dim, point)).collect(), text: format!("({dim})"), dim }
    }

    /// Checks the expression's value, and all that is claimed about it.
    fn check(&self, Tabled { dim, table, text }: &Tabled) {
        let (recombined, (low, high)) = (dim.recombined(), dim.range());
        let rebuilt = dim.substitute(&|_| None);
        let (non_negative, non_positive) = (dim.is_non_negative(), dim.is_at_most(&0.into()));
        let (may_be_zero, factor) = (dim.may_be_zero(), dim.common_factor());
        for (point, &value) in self.points.iter().zip(table) {
            let claims = [
                ("value", self.at(dim, point) == value),
                ("recombined", self.at(&recombined, point) == value),
                ("substitute", self.at(&rebuilt, point) == value),
                ("range", (low..=high).contains(&value)),
                ("is_non_negative", !non_negative || value >= 0),
                ("is_at_most", !non_positive || value <= 0),
                ("may_be_zero", may_be_zero || value != 0),
                ("common_factor", value.checked_rem(factor).unwrap_or(value) == 0),
            ];
            for (claim, holds) in claims {
                assert!(holds, "{claim}: {text} became {dim}, but is {value} at {point:?} of {:?}", self.symbols);
            }
        }
    }
}

#[derive(Clone)]
struct Tabled {
    dim: Dim,
    table: Vec<i64>,
    text: String,
}

fn floor_div(a: i64, b: i64) -> i64 {
    if b == 0 { 0 } else { (a as f64 / b as f64).floor() as i64 }
}

impl Tabled {
    fn apply(&self, op: &str, other: &Self) -> Self {
        let (a, b) = (&self.dim, &other.dim);
        let (dim, plain): (Dim, fn(i64, i64) -> i64) = match op {
            "+" => (a + b, |a, b| a + b),
            "-" => (a - b, |a, b| a - b),
            "*" => (a * b, |a, b| a * b),
            "/" => (a.floor_div(b), floor_div),
            "/^" => (a.ceil_div(b), |a, b| -floor_div(-a, b)),
            "%" => (a.modulo(b), |a, b| if b == 0 { 0 } else { a - floor_div(a, b) * b }),
            "min" => (a.minimum(b), i64::min),
            "max" => (a.maximum(b), i64::max),
            "distance" => ((a - b).abs(), |a, b| (a - b).abs()),
            ">=" => ((a - b).step(), |a, b| i64::from(a >= b)),
            _ => unreachable!(),
        };
        let table = self.table.iter().zip(&other.table).map(|(&a, &b)| plain(a, b)).collect();
        Self { dim, table, text: format!("({} {op} {})", self.text, other.text) }
    }
}

fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("LATITE_SEEDS").map_or(default, |count| count.parse().unwrap())
}

/// Applies random ops to the symbols and earlier results, and gives all of them.
fn grow(random: &mut Rng, domain: &Domain) -> Vec<Tabled> {
    let ops = ["+", "+", "-", "*", "*", "/", "/", "/^", "%", "%", "min", "max", "distance", ">="];
    let mut pool: Vec<Tabled> = domain.symbols.iter().map(|symbol| domain.leaf(symbol)).collect();
    pool.extend(domain.extents.iter().map(|extent| domain.leaf(extent)));
    for _ in 0..14 {
        let literal = domain.leaf(*random.choice(&[-4, -2, -1, 0, 1, 2, 2, 3, 4, 4, 6, 8]).unwrap());
        let op = *random.choice(&ops).unwrap();
        let a = pool[random.usize(..pool.len()).max(random.usize(..pool.len()))].clone();
        let b = if random.usize(..5) < 2 { literal } else { random.choice(&pool).unwrap().clone() };
        // Dividing by zero is not defined, though it must not panic.
        let is_defined = !["/", "/^", "%"].contains(&op) || !b.table.contains(&0);
        let result = a.apply(op, &b);
        if is_defined && result.text.len() < 200 && result.table.iter().all(|value| value.abs() < 1 << 14) {
            domain.check(&result);
            pool.push(result);
        }
    }
    pool
}

#[test]
fn expressions_over_sizes_keep_their_values() {
    for seed in seeds(1500) {
        let random = &mut Rng::with_seed(seed);
        let domain = Domain::new(random, 0);
        grow(random, &domain);
    }
}

#[test]
fn expressions_over_index_variables_keep_their_values() {
    for seed in seeds(1500) {
        let random = &mut Rng::with_seed(seed);
        let domain = Domain::new(random, 2);
        grow(random, &domain);
    }
}

fn flatten(domain: &Domain, coordinates: &[(Tabled, Dim)]) -> Tabled {
    coordinates.iter().fold(domain.leaf(0), |flat, (at, extent)| flat.apply("*", &domain.leaf(extent)).apply("+", at))
}

fn unflatten(domain: &Domain, flat: &Tabled, extents: &[Dim]) -> Vec<(Tabled, Dim)> {
    let coordinate = |(axis, extent): (usize, &Dim)| {
        let stride = domain.leaf(extents[axis + 1..].iter().product::<Dim>());
        (flat.apply("/", &stride).apply("%", &domain.leaf(extent)), extent.clone())
    };
    extents.iter().enumerate().map(coordinate).collect()
}

fn variables(domain: &Domain) -> Vec<(Tabled, Dim)> {
    domain.symbols[2..].iter().zip(&domain.extents).map(|(at, extent)| (domain.leaf(at), extent.clone())).collect()
}

/// What a shader computes for a chain of permutes, flips and reshapes.
#[test]
fn the_index_arithmetic_of_views_keeps_its_values() {
    for seed in seeds(300) {
        let random = &mut Rng::with_seed(seed);
        let domain = Domain::new(random, 3);
        let mut coordinates = variables(&domain);
        for _ in 0..2 {
            coordinates.swap(random.usize(..3), random.usize(..3));
            if let Some((at, extent)) = coordinates.get_mut(random.usize(..9)) {
                *at = domain.leaf(&*extent - 1).apply("-", at);
            }
            let flat = flatten(&domain, &coordinates);
            let mut extents = domain.extents.clone();
            extents.swap(random.usize(..3), random.usize(..3));
            coordinates = unflatten(&domain, &flat, &extents);
            coordinates.iter().map(|(at, _)| at).chain([&flat]).for_each(|result| domain.check(result));
        }
    }
}

#[test]
fn a_reshape_and_its_inverse_cancel() {
    let [m, n] = ["m", "n"].map(|name| Dim::from(Symbol::new(name, 1, None, 1)));
    for extents in [[4.into(), 3.into(), 8.into()], [m.clone(), n.clone(), 8.into()], [4.into(), m.clone(), n.clone()]]
    {
        let [_, b, c]: &[Dim; 3] = &extents;
        let [i, j, k] = [0, 1, 2].map(|axis| Dim::from(Symbol::index(["i", "j", "k"][axis], &extents[axis])));
        let flat = (&i * b + &j) * c + &k;
        assert_eq!([flat.floor_div(&(b * c)), flat.floor_div(c).modulo(b), flat.modulo(c)], [i, j, k]);

        let x = Dim::from(Symbol::index("x", &extents.iter().product()));
        let parts = (x.floor_div(&(b * c)) * b + x.floor_div(c).modulo(b)) * c + x.modulo(c);
        assert_eq!(parts.recombined(), x);
    }
}

#[test]
fn expressions_survive_the_text_form() {
    for seed in seeds(200) {
        let random = &mut Rng::with_seed(seed);
        let domain = Domain::new(random, 0);
        let mut builder = latite_ir::Builder::new();
        let dims = grow(random, &domain).into_iter().map(|result| result.dim).collect();
        builder.add(latite_ir::Op::Sizes(dims), &[]).unwrap();
        assert_eq!(Graph::parse(&builder.to_string()), Ok(builder.finish()));
    }
}

#[test]
fn extreme_values_do_not_panic() {
    let wide = Dim::from(Symbol::new("wide", i64::MIN, Some(i64::MAX), 0));
    let n = Dim::from(Symbol::new("n", 0, None, 0));
    let mut dims = vec![&wide * i64::MIN, &n * i64::MIN, &n * i64::MAX + i64::MAX, &wide * &wide * &wide, wide, n];
    dims.extend([i64::MIN, -1, 0, i64::MAX].map(Dim::from));
    for (a, b) in dims.iter().flat_map(|a| dims.iter().map(move |b| (a, b))) {
        for result in
            [a - b, a * b, a.floor_div(b), a.ceil_div(b), a.modulo(b), a.minimum(b), a.maximum(b).recombined()]
        {
            let (low, high) = result.range();
            assert!(low <= high, "{result}");
        }
    }
}
