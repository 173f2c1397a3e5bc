use latite_ir::{DType, Graph, Op, Symbol, Value};
use pretty_assertions::assert_eq;

const SOUND: &str = "symbol k 0..4; symbol p 0..9; state s = f32[4] 0
    graph(%x: f32[4], %at: i64[1]) {
        read p = at[0]
        %where = nonzero %x symbol=k
        %count = iota len=k
        %y = neg %x from(minus)
        update s = %y
        return %count
    }";

#[test]
fn each_rule_is_enforced() {
    type Damage = fn(&mut Graph);
    let cases: [(Damage, &str); 13] = [
        (|g| g.nodes[4].inputs[0] = Value::new(4), "node 4 (from `minus`): its operand 4 does not come before it"),
        (|g| g.nodes[4].ty.dtype = DType::F16, "node 4 (from `minus`): it is marked f16[4], but neg gives f32[4]"),
        (|g| g.nodes[0].op = Op::Input(2), "node 0: input: is not declared"),
        (|g| g.inputs[1].name = "x".into(), "two inputs are called `x`"),
        (|g| g.states.push(g.states[0].clone()), "two states are called `s`"),
        (|g| g.input_values[0].element = 1, "symbol p is not an element of an integer or bool input"),
        (|g| g.input_values[0].input = 0, "symbol p is not an element of an integer or bool input"),
        (|g| g.outputs[0].value = Value::new(5), "a result is not a node"),
        (|g| g.updates.push(g.updates[0]), "state `s` is updated twice"),
        (|g| g.updates[0].value = Value::new(1), "state `s` cannot hold i64[1]"),
        (|g| g.input_values[0].symbol = Symbol::new("k", 0, None, 1), "two different symbols are called k"),
        (|g| g.nodes.push(g.nodes[2].clone()), "node 5: symbol k already has a value"),
        (|g| g.nodes.swap(2, 3), "node 2: symbol k is used before it has a value"),
    ];
    for (damage, expected) in cases {
        let mut graph = Graph::parse(SOUND).unwrap();
        damage(&mut graph);
        assert_eq!(graph.verify().unwrap_err().to_string(), expected);
        assert!(graph.to_string().ends_with("}\n"), "a broken graph still prints");
    }
}
