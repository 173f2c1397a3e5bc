use latite_ir::{Binary, Bounds, Builder, Combine, DType, Dim, Op, Symbol, Tensor, Type, Unary, Value};
use pretty_assertions::assert_eq;

fn with_length() -> (Builder, Dim, Value) {
    let (mut b, n) = (Builder::new(), Dim::from(Symbol::new("n", 0, Some(100), 8)));
    let length = b.size_scalar(DType::I64, &n).unwrap();
    (b, n, length)
}

fn table(b: &Builder, value: Value) -> Vec<i64> {
    let size = &b.known_sizes(value).unwrap()[0];
    (0..=100).map(|n| size.eval(&|_| Some(n)).unwrap()).collect()
}

#[test]
fn integer_arithmetic_follows_the_ops_own_rounding() {
    let (mut b, _, length) = with_length();
    let x = b.binary_scalar(Binary::Sub, length, 50).unwrap();
    type Oracle = fn(i64) -> i64;
    let cases: [(Binary, i64, Oracle); 7] = [
        (Binary::Div, 7, |x| x / 7),
        (Binary::Div, -7, |x| x / -7),
        (Binary::Rem, -7, |x| x % -7),
        (Binary::Mod, 7, |x| x.rem_euclid(7)),
        (Binary::Eq, 3, |x| (x == 3).into()),
        (Binary::Lt, 3, |x| (x < 3).into()),
        (Binary::Min, i64::MAX, |x| x),
    ];
    for (op, by, oracle) in cases {
        let result = b.binary_scalar(op, x, by).unwrap();
        assert_eq!(table(&b, result), (-50..=50).map(oracle).collect::<Vec<_>>(), "{op} by {by}");
    }
}

#[test]
fn floats_are_followed_only_while_their_rounding_is_known() {
    let (mut b, _, length) = with_length();
    let mut scaled = |op, by: f32| {
        let float = b.cast(length, DType::F32).and_then(|x| b.binary_scalar(op, x, by));
        float.and_then(|x| b.unary(Unary::Ceil, x)).and_then(|x| b.cast(x, DType::I64)).unwrap()
    };
    let (thirds, tenths) = (scaled(Binary::Div, 3.0), scaled(Binary::Mul, 0.7));
    assert_eq!(table(&b, thirds), (0..=100).map(|n| (n + 2) / 3).collect::<Vec<_>>());
    assert_eq!(table(&b, tenths), (0..=100).map(|n| (n as f32 * 0.7).ceil() as i64).collect::<Vec<_>>());
    let once = b.cast(length, DType::F32).and_then(|x| b.binary_scalar(Binary::Mul, x, 0.7));
    let twice = once.and_then(|x| b.binary_scalar(Binary::Mul, x, 1.3)).and_then(|x| b.cast(x, DType::I64)).unwrap();
    assert_eq!(b.known_sizes(twice), None);
}

#[test]
fn what_may_wrap_is_not_known() {
    let (mut b, _, length) = with_length();
    let small = b.cast(length, DType::I8).unwrap();
    let doubled = b.plus(small, small).unwrap();
    assert_eq!((b.known_sizes(small).is_some(), b.known_sizes(doubled)), (true, None));
}

#[test]
fn sizes_are_found_among_data() {
    let (mut b, n, _) = with_length();
    let data = b.input("data", Type::new(DType::F32, [2]));
    let parts = [b.cast(data, DType::I64).unwrap(), b.add(Op::Sizes(vec![n.clone(), 3.into()]), &[]).unwrap()];
    let mixed = b.concat(&parts, 0).unwrap();
    let places = b.constant(Tensor::from_values(DType::I32, [2], [-1, 2]).unwrap());
    let picked = b.add(Op::Gather { axis: 0, bounds: Bounds::Signed }, &[mixed, places]).unwrap();
    let product = b.add(Op::Reduce { combine: Combine::Prod, axes: vec![0] }, &[picked]).unwrap();
    assert_eq!((b.known_sizes(mixed), b.known_sizes(product)), (None, Some(vec![n * 3])));
}

#[test]
fn an_item_of_an_input_is_read_on_the_host_and_any_other_by_an_op() {
    let (mut b, n, _) = with_length();
    let positions = b.input("positions", Type::new(DType::I64, [&n]));
    let next = b.narrow(positions, 0, 2, 1).and_then(|third| b.binary_scalar(Binary::Add, third, 1)).unwrap();
    assert_eq!(b.known_sizes(next), None);
    let size = b.item(next).unwrap();
    assert_eq!((size, b.input_values[0].element), (Dim::from(&b.input_values[0].symbol) + 1, 2));

    let total = b.add(Op::Reduce { combine: Combine::Sum, axes: vec![0] }, &[positions]).unwrap();
    let size = b.item(total).unwrap();
    assert_eq!(b.nodes.iter().filter_map(|node| node.op.defined_symbol()).map(Dim::from).collect::<Vec<_>>(), [size]);
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let (mut b, n, length) = with_length();
    let last = (0..50_000).fold(length, |x, _| b.binary_scalar(Binary::Add, x, 1).unwrap());
    assert_eq!(b.known_sizes(last), Some(vec![n + 50_000]));
}
