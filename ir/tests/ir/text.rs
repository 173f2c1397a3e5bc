use fastrand::Rng;
use latite_ir::{Builder, DType, Error, Graph, Tensor};
use pretty_assertions::assert_eq;

const EVERY_OP: &str = include_str!("every_op.lir");

fn problem(text: &str) -> String {
    Graph::parse(text).expect_err("the text is bad").to_string()
}

/// Released programs hold this syntax, so the file may grow but not change.
#[test]
fn every_op_prints_as_it_was_parsed() {
    assert_eq!(Graph::parse(EVERY_OP).unwrap().to_string(), EVERY_OP);
}

#[test]
fn short_forms_mean_the_long_ones() {
    let short = "graph(%a: i8[n, 2]) { # a comment
        %low = lt %a, -128; %y = select %low, 7, %a; %z = slice %y axis=1 len=1; %c = const f32[2] 1.5; return %z, %c }";
    let long = "symbol n 1.. hint 1
graph(%a: i8[n, 2]) {
  %0 = const i8[] -128
  %1 = lt %a, %0 : bool[n, 2]
  %2 = const i8[] 7
  %3 = select %1, %2, %a : i8[n, 2]
  %4 = slice %3 axis=1 start=0 step=1 len=1 : i8[n, 1]
  %5 = const f32[2] [1.5, 1.5]
  return %4, %5
}
";
    assert_eq!(Graph::parse(short).unwrap().to_string(), long);
}

#[test]
fn constants_keep_every_bit() {
    let mut random = Rng::with_seed(1);
    let mut builder = Builder::new();
    for &dtype in DType::ALL {
        for len in (0..200).map(|round| [1, 3, 64, 65][round % 4]) {
            let bytes: Vec<u8> = (0..len * dtype.size()).map(|_| random.usize(..256) as u8).collect();
            builder.constant(Tensor::new(dtype, [len], bytes).unwrap());
        }
    }
    let graph = builder.finish();
    assert!(Graph::parse(&graph.to_string()).unwrap() == graph);
}

#[test]
fn the_abbreviated_form_cuts_long_constants() {
    let graph = Graph::parse("graph() { %w = const f32[1000, 1000] 0.25 return %w }").unwrap();
    let expected = "graph() {\n  %0 = const f32[1000, 1000] [0.25, 0.25, 0.25, ...]\n  return %0\n}\n";
    assert_eq!(graph.abbreviated().to_string(), expected);
}

#[test]
fn errors_say_where_and_what() {
    let body = |statement: &str| problem(&format!("graph(%a: u8[2]) {{\n{statement}\nreturn }}"));
    assert_eq!(body("%b = frob %a"), "line 2, column 6: expected an op, found `frob`");
    assert_eq!(body("%b = neg %b"), "line 2, column 10: expected a value that is already defined, found `%b`");
    assert_eq!(body("%a = neg %a"), "line 2, column 1: this value is defined twice");
    assert_eq!(body("%b = add %a, 256"), "line 2, column 14: 256 does not fit u8");
    assert_eq!(body("%b = add %a, 1.5"), "line 2, column 15: expected an integer, found `.5`");
    assert_eq!(body("%b = neg %a : u8[3]"), "line 2, column 6: the result's type is u8[2]");
    assert_eq!(body("%b = exp %a"), "line 2, column 6: exp: does not take u8 (operands: u8[2])");
    assert_eq!(body("%b = iota len=m"), "line 2, column 15: symbol \"m\" is not declared");
    assert_eq!(body("%b = cast %a"), "line 3, column 1: expected `to=`, found `return`");
    assert_eq!(body("%b = const u8[2] [1]"), "line 2, column 12: 1 bytes do not make a tensor of type u8[2]");
    assert!(matches!(Graph::parse(""), Err(Error::Parse { line: 1, column: 1, .. })));
}

#[test]
fn limits_stop_texts_that_would_take_too_much() {
    let input = |shape: String| problem(&format!("graph(%a: u8[{shape}]) {{ return }}"));
    assert!(input("div(".repeat(100_000)).contains("nests more than 64 deep"));
    assert!(input((0..300).map(|i| format!("s{i} + ")).collect::<String>() + "1").contains("over 256 terms"));
    assert!(input((0..32).map(|i| format!("a{i} + b{i},")).collect()).contains("product has over"));
    assert!(input("1,".repeat(33)).contains("33 axes"));
    assert!(input("9223372036854775807*2".into()).contains("does not fit 64 bits"));
    assert!(problem("graph() { %a = const u64[1000000, 1000000] 0 return }").contains("repeated values"));
}

#[test]
fn damaged_texts_fail_cleanly_or_round_trip() {
    let words =
        ["0", "1", "-1", "9223372036854775807", "18446744073709551615", "n", "count", "%x", "%5", "\"", "é", "]"];
    let pieces: Vec<&str> = EVERY_OP.split_inclusive([' ', '=', '[', ',', '(', '\n']).collect();
    let mut random = Rng::with_seed(2);
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut pieces: Vec<String> = pieces.iter().map(|&piece| piece.to_owned()).collect();
        let at = random.usize(..pieces.len());
        let kept = pieces[at].trim_start_matches(|c: char| c.is_alphanumeric() || c == '%').to_owned();
        match random.usize(..8) {
            0 => pieces.truncate(at),
            1 => pieces[at].clear(),
            _ => pieces[at] = format!("{}{kept}", random.choice(&words).unwrap()),
        }
        if let Ok(graph) = Graph::parse(&pieces.concat()) {
            assert_eq!(Graph::parse(&graph.to_string()), Ok(graph));
            accepted += 1;
        }
    }
    assert!((30..1500).contains(&accepted), "{accepted} were accepted");
}

#[test]
fn the_manuals_example_parses() {
    let example = include_str!("../../../docs/ir.md").split("```").nth(1).unwrap();
    let graph = Graph::parse(example.strip_prefix("lir").unwrap()).unwrap();
    assert_eq!(Vec::from_iter(graph.outputs.iter().map(|output| &output.name)), ["logits", "output1"]);
}
