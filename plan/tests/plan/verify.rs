//! Each of the verifier's checks fails on a plan that breaks its promise.

use latite_ir::{DType, Op, Value};
use latite_plan::{Format, Plan, Resource, Role, Step};
use latite_schema::Place;

const GRAPH: &str = "state total = f32[4, 8] 0.0
    graph(%x: f32[4, 8]) {
      %w = const f32[8, 8] 7.0; %old = state total
      %h = matmul %x, %w; %s = softmax %h log=false axis=1; %y = matmul %old, %w
      update total = %s
      return %y
    }";

fn find(plan: &Plan, name: &str) -> Value {
    plan.graph.values().find(|&value| plan.graph.op(value).name() == name).unwrap()
}

#[track_caller]
fn assert_caught(step: Step, problem: &str, damage: impl FnOnce(&mut Plan)) {
    let mut plan = super::planned(GRAPH);
    damage(&mut plan);
    let error = plan.verify(step).unwrap_err().to_string();
    assert!(error.contains(problem) && error.contains(&step.to_string()), "{error}");
}

#[test]
fn a_broken_graph_is_caught() {
    assert_caught(Step::Legalization, "does not have the type", |plan| {
        let softmax = find(plan, "softmax");
        plan.graph.nodes[softmax.index()].op = Op::Cast(DType::I32);
    });
    assert_caught(Step::Legalization, "no order of axes", |plan| plan.orders[0] = vec![1, 1]);
    assert_caught(Step::Legalization, "not dense", |plan| plan.copies.clear());
}

#[test]
fn broken_kernels_are_caught() {
    assert_caught(Step::Fusion, "read before it is stored", |plan| plan.kernels[0].stores.clear());
    assert_caught(Step::Fusion, "missing from a kernel's reads", |plan| plan.kernels[0].reads.clear());
    assert_caught(Step::Fusion, "two kernels", |plan| plan.kernels.insert(0, plan.kernels[0].clone()));
    assert_caught(Step::Fusion, "not stored", |plan| plan.kernels.truncate(1));
    assert_caught(Step::Fusion, "a kernel of its own", |plan| {
        let product = plan.kernels.remove(0);
        plan.roles[product.head.index()] = Role::Inline;
        plan.kernels[1].reads = product.reads;
    });
    assert_caught(Step::Fusion, "read after its update", |plan| {
        let mut reader = plan.kernels.remove(1);
        reader.level = 9;
        plan.kernels.push(reader);
    });
}

#[test]
fn broken_storage_is_caught() {
    assert_caught(Step::Storage, "not dense", |plan| {
        plan.storage[plan.graph.outputs[0].value.index()].format = Format::HALF;
    });
    assert_caught(Step::Storage, "does not hold its type", |plan| {
        let weight = find(plan, "const");
        plan.storage[weight.index()].format = Format::Plain(DType::I8);
    });
}

#[test]
fn broken_memory_is_caught() {
    assert_caught(Step::Allocation, "has no place", |plan| {
        let product = find(plan, "matmul");
        plan.memory.lifetimes.insert(Resource::Tensor(product), 0..=0);
    });
    assert_caught(Step::Allocation, "overlap", |plan| {
        for tensor in &mut plan.memory.tensors {
            if let Place::Arena { above } = &mut tensor.place {
                above.clear();
            }
        }
    });
}
