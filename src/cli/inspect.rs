//! `latite inspect`.

use std::path::PathBuf;

use clap::Args;
use latite_io::text::{self, abridged, bytes, counted, table};
use latite_ir::{Dim, Input};
use latite_runner::{Failure, Result, open_program, say};
use latite_schema::{Dispatch, Method, Partition, Place, Plan, Program, ProgramFile, Segment};
use serde_json::{Value, json};

use super::lower;

#[derive(Args)]
pub struct Inspect {
    /// A program from `latite lower`
    program: PathBuf,
    /// Show one dispatch in full: its source nodes, tensors and variants
    #[arg(long, value_name = "N")]
    dispatch: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn execute(self) -> Result<()> {
        let file = open_program(&self.program)?;
        let program = file.program();
        let Some(number) = self.dispatch else {
            return say(if self.json { text::json(&program_json(&file)) } else { program_text(&file) });
        };
        let (partition, dispatch) = dispatches(program).nth(number).ok_or_else(|| {
            let count = counted(dispatches(program).count(), "dispatch", "dispatches");
            Failure::Refused(format!("there is no dispatch {number}: the program has {count}, numbered from 0"))
        })?;
        say(match self.json {
            true => text::json(&dispatch_json(program, dispatch)),
            false => dispatch_text(program, partition, dispatch),
        })
    }
}

/// In the order of their numbers, which run through the whole program.
fn dispatches(program: &Program) -> impl Iterator<Item = (&Partition, &Dispatch)> {
    let segments = program.methods.iter().flat_map(|method| &method.plans).flat_map(|plan| &plan.segments);
    let partitions = segments.filter_map(|segment| match segment {
        Segment::Vulkan(partition) => Some(partition),
        Segment::Cpu(_) => None,
    });
    partitions.flat_map(|partition| partition.dispatches.iter().map(move |dispatch| (partition, dispatch)))
}

fn storage(place: &Place) -> &'static str {
    if matches!(place, Place::Texture { .. }) { "texture3d" } else { "buffer" }
}

fn role(program: &Program, place: &Place) -> &'static str {
    match place {
        Place::Pool { pool, .. } if program.pools[*pool as usize].mutable => "state",
        Place::Pool { .. } => "weight",
        Place::Arena { .. } | Place::Texture { .. } => "activation",
    }
}

fn pool_bytes(program: &Program, mutable: bool) -> u64 {
    program.pools.iter().filter(|pool| pool.mutable == mutable).map(|pool| pool.bytes).fold(0, u64::saturating_add)
}

fn conditions(when: &[Dim]) -> Vec<String> {
    when.iter().map(|dim| format!("{dim} >= 0")).collect()
}

/// Every dynamic size of the method's inputs, with its bounds.
fn bounds(method: &Method) -> Vec<(String, i64, Option<i64>)> {
    let extents = method.inputs.iter().flat_map(|input| &input.ty.shape).flat_map(Dim::symbols);
    let symbols: std::collections::BTreeSet<_> = extents.collect();
    symbols.iter().map(|symbol| (symbol.name().to_owned(), symbol.min_value(), symbol.max_value())).collect()
}

fn needs(program: &Program, shader: u32) -> Vec<&'static str> {
    program.shaders[shader as usize].requires.features.iter().map(|feature| feature.name()).collect()
}

fn program_text(file: &ProgramFile) -> String {
    let program = file.program();
    let (weights, state) = (bytes(pool_bytes(program, false)), bytes(pool_bytes(program, true)));
    let (length, shaders) = (bytes(file.len()), counted(program.shaders.len(), "shader", "shaders"));
    let mut out =
        format!("{length} for target {}: {weights} of weights, {state} of state, {shaders}\n", program.target);
    for state in &program.states {
        out += &format!("state {}: {}{:?}\n", state.name, state.dtype, state.shape);
    }
    let mut number = 0;
    for method in &program.methods {
        let self_test = if method.self_test.is_some() { ", a self-test" } else { "" };
        out += &format!("\nmethod {}: {}{self_test}\n", method.name, lower::summary(method));
        for (kind, tensors) in [("input ", &method.inputs), ("output", &method.outputs)] {
            out.extend(tensors.iter().map(|tensor| format!("  {kind} {}: {}\n", tensor.name, tensor.ty)));
        }
        for (name, min, max) in bounds(method) {
            out += &format!("  size   {name}: {min}..{}\n", max.map(|max| max.to_string()).unwrap_or_default());
        }
        for plan in &method.plans {
            if !plan.when.is_empty() {
                out += &format!("\nplan for {}\n", conditions(&plan.when).join(" and "));
            } else if method.plans.len() > 1 {
                out += "\nplan for all other sizes\n";
            }
            out.extend(plan.segments.iter().map(|segment| segment_text(program, segment, &mut number)));
        }
    }
    out
}

fn segment_text(program: &Program, segment: &Segment, number: &mut usize) -> String {
    let partition = match segment {
        Segment::Cpu(segment) => return format!("\nCPU segment: {}\n", segment.nodes.join(", ")),
        Segment::Vulkan(partition) => partition,
    };
    let tensors = partition.tensors.iter().map(|tensor| {
        let (storage, role) = (storage(&tensor.place), role(program, &tensor.place));
        [storage.into(), role.into(), tensor.description.clone(), tensor.name.clone()]
    });
    let rows = partition.dispatches.iter().map(|dispatch| {
        let (count, first) = (dispatch.variants.len(), dispatch.variants.first().map(|variant| variant.name.clone()));
        let (kernel, nodes) = (dispatch.kernel.clone(), abridged(&dispatch.nodes));
        *number += 1;
        [(*number - 1).to_string(), kernel, count.to_string(), first.unwrap_or_default(), nodes]
    });
    let dispatches = table([">#", "kernel", ">variants", "first variant", "source nodes"], rows);
    format!("\nVulkan partition\n{dispatches}\n{}", table(["storage", "role", "type", "tensor"], tensors))
}

fn dispatch_text(program: &Program, partition: &Partition, dispatch: &Dispatch) -> String {
    let slots = dispatch.slots.iter().map(|slot| {
        let tensor = &partition.tensors[slot.tensor as usize];
        let access = if slot.written { "writes" } else { "reads" };
        let (storage, role) = (storage(&tensor.place), role(program, &tensor.place));
        [access.into(), storage.into(), role.into(), tensor.description.clone(), tensor.name.clone()]
    });
    let variants = dispatch.variants.iter().map(|variant| {
        let (needs, when) = (needs(program, variant.shader).join(" "), conditions(&variant.when).join(" and "));
        [variant.name.clone(), variant.shader.to_string(), variant.groups.to_string(), needs, when]
    });
    format!(
        "kernel        {}\nsource nodes  {}\nFLOPs         {}\nbytes moved   {}\n\n{}\n{}",
        dispatch.kernel,
        dispatch.nodes.join(", "),
        dispatch.flops,
        dispatch.bytes_moved,
        table(["access", "storage", "role", "type", "tensor"], slots),
        table(["variant", ">shader", ">workgroups", "needs", "when"], variants),
    )
}

/// A number, or the text of an expression.
fn dim_json(dim: &Dim) -> Value {
    dim.as_const().map_or_else(|| dim.to_string().into(), Value::from)
}

fn list<T>(items: &[T], convert: impl FnMut(&T) -> Value) -> Value {
    items.iter().map(convert).collect()
}

fn program_json(file: &ProgramFile) -> Value {
    let program = file.program();
    let typed = |tensor: &Input| json!({"name": tensor.name, "dtype": tensor.ty.dtype.name(), "shape": list(&tensor.ty.shape, dim_json)});
    let method = |method: &Method| {
        json!({
            "name": method.name,
            "inputs": list(&method.inputs, typed),
            "outputs": list(&method.outputs, typed),
            "sizes": list(&bounds(method), |(name, min, max)| json!({"name": name, "min": min, "max": max})),
            "self_test": method.self_test.is_some(),
            "plans": list(&method.plans, |plan| plan_json(program, plan)),
        })
    };
    json!({
        "format_version": latite_schema::FORMAT_VERSION,
        "target": program.target,
        "file_bytes": file.len(),
        "weight_bytes": pool_bytes(program, false),
        "state_bytes": pool_bytes(program, true),
        "shaders": program.shaders.len(),
        "states": list(&program.states, |s| json!({"name": s.name, "dtype": s.dtype.name(), "shape": s.shape})),
        "methods": list(&program.methods, method),
    })
}

fn plan_json(program: &Program, plan: &Plan) -> Value {
    let segment = |segment: &Segment| match segment {
        Segment::Cpu(segment) => json!({"kind": "cpu", "nodes": segment.nodes}),
        Segment::Vulkan(partition) => json!({
            "kind": "vulkan",
            "tensors": list(&partition.tensors, |tensor| json!({
                "name": tensor.name,
                "type": tensor.description,
                "bytes": dim_json(&tensor.bytes),
                "storage": storage(&tensor.place),
                "role": role(program, &tensor.place),
            })),
            "dispatches": list(&partition.dispatches, |dispatch| dispatch_json(program, dispatch)),
        }),
    };
    json!({"when": conditions(&plan.when), "segments": list(&plan.segments, segment)})
}

fn dispatch_json(program: &Program, dispatch: &Dispatch) -> Value {
    json!({
        "kernel": dispatch.kernel,
        "nodes": dispatch.nodes,
        "flops": dim_json(&dispatch.flops),
        "bytes_moved": dim_json(&dispatch.bytes_moved),
        "slots": list(&dispatch.slots, |slot| json!({"tensor": slot.tensor, "written": slot.written})),
        "variants": list(&dispatch.variants, |variant| json!({
            "name": variant.name,
            "shader": variant.shader,
            "workgroups": dim_json(&variant.groups),
            "needs": needs(program, variant.shader),
            "when": conditions(&variant.when),
        })),
    })
}
