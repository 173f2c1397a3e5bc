//! `latite inspect`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use latite_io::text::{self, abridged, bytes, counted, table};
use latite_runner::{DeviceArguments, Failure, Result, open_program, print_statistics, say};
use serde_json::{Value, json};

use super::lower;
use crate::ir::{Dim, Input};
use crate::schema::{Dispatch, Kernel, Method, Partition, Place, Program, ProgramFile, Segment, Slot, Specialization};

#[derive(Args)]
pub struct Inspect {
    /// A program from `latite lower`
    program: PathBuf,
    /// Show one kernel in full: its source nodes, tensors and variants
    #[arg(long, value_name = "N")]
    dispatch: Option<usize>,
    /// Compile it for this machine's device, and show the driver's registers, spills and occupancy
    #[arg(long)]
    statistics: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: DeviceArguments,
}

impl Inspect {
    pub fn execute(self) -> Result<()> {
        let file = open_program(&self.program)?;
        let program = file.program();
        let find = |number| {
            kernels(program).nth(number).ok_or_else(|| {
                let count = counted(kernels(program).count(), "dispatch", "dispatches");
                Failure::Refused(format!("there is no dispatch {number}: the program has {count}, numbered from 0"))
            })
        };
        match (self.dispatch.map(find).transpose()?, self.json) {
            _ if self.statistics => print_statistics(&file, &self.device, self.dispatch, self.json),
            (None, true) => say(text::json(&program_json(&file))),
            (None, false) => say(program_text(&file)),
            (Some((_, kernel)), true) => say(text::json(&kernel_json(program, kernel))),
            (Some((partition, kernel)), false) => say(kernel_text(program, partition, kernel)),
        }
    }
}

/// In the order of their numbers, which run through the whole program.
fn kernels(program: &Program) -> impl Iterator<Item = (&Partition, &Kernel)> {
    program.partitions().flat_map(|partition| partition.kernels.iter().map(move |kernel| (partition, kernel)))
}

fn storage(place: &Place) -> &'static str {
    if matches!(place, Place::Texture { .. }) { "texture3d" } else { "buffer" }
}

fn role(program: &Program, place: &Place) -> &'static str {
    match place {
        Place::Pool { pool, .. } if program.pools[*pool as usize].mutable => "state",
        Place::Pool { .. } | Place::Texture { contents: Some(_), .. } => "weight",
        Place::Arena { .. } | Place::Texture { .. } => "activation",
    }
}

fn pool_bytes(program: &Program, mutable: bool) -> u64 {
    program.pools.iter().filter(|pool| pool.mutable == mutable).map(|pool| pool.bytes).fold(0, u64::saturating_add)
}

fn weight_bytes(program: &Program) -> u64 {
    let textures = program.texture_weights().into_iter().map(|(blob, _)| program.blobs[blob as usize]);
    textures.fold(pool_bytes(program, false), u64::saturating_add)
}

fn conditions(when: &[Dim]) -> Vec<String> {
    when.iter().map(|dim| format!("{dim} >= 0")).collect()
}

/// Every dynamic size of the method's inputs, with its bounds.
fn bounds(method: &Method) -> Vec<(String, i64, Option<i64>)> {
    let extents = method.inputs.iter().flat_map(|input| &input.ty.shape).flat_map(Dim::symbols);
    let symbols: BTreeSet<_> = extents.collect();
    symbols.iter().map(|symbol| (symbol.name().to_owned(), symbol.min_value(), symbol.max_value())).collect()
}

fn needs(program: &Program, dispatches: &[Dispatch]) -> Vec<&'static str> {
    let features = dispatches.iter().flat_map(|dispatch| &program.shaders[dispatch.shader as usize].requires.features);
    features.collect::<BTreeSet<_>>().into_iter().map(|feature| feature.name()).collect()
}

fn program_text(file: &ProgramFile) -> String {
    let program = file.program();
    let (weights, state) = (bytes(weight_bytes(program)), bytes(pool_bytes(program, true)));
    let (length, shaders) = (bytes(file.len()), counted(program.shaders.len(), "shader", "shaders"));
    let mut out =
        format!("{length} for target {}: {weights} of weights, {state} of state, {shaders}\n", program.target);
    for state in &program.states {
        let grows = if program.pools[state.pool as usize].rows > 0 { ", grows with use" } else { "" };
        out += &format!("state {}: {}{:?}{grows}\n", state.name, state.dtype, state.shape);
    }
    for attachment in &program.attachments {
        out += &format!("attachment {}: {}\n", attachment.name, bytes(program.blobs[attachment.blob as usize]));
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
        for specialization in &method.plans {
            if !specialization.when.is_empty() {
                out += &format!("\nfor {}\n", conditions(&specialization.when).join(" and "));
            } else if method.plans.len() > 1 {
                out += "\nfor all other sizes\n";
            }
            out.extend(specialization.segments.iter().map(|segment| segment_text(program, segment, &mut number)));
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
    let rows = partition.kernels.iter().map(|kernel| {
        let (count, first) = (kernel.variants.len(), kernel.variants.first().map(|variant| variant.name.clone()));
        let (kind, nodes) = (kernel.kind.clone(), abridged(&kernel.nodes));
        *number += 1;
        [(*number - 1).to_string(), kind, count.to_string(), first.unwrap_or_default(), nodes]
    });
    let dispatches = table([">#", "kernel", ">variants", "first variant", "source nodes"], rows);
    format!("\nVulkan partition\n{dispatches}\n{}", table(["storage", "role", "type", "tensor"], tensors))
}

fn kernel_text(program: &Program, partition: &Partition, kernel: &Kernel) -> String {
    let slots = kernel.operands().into_iter().map(|slot| {
        let tensor = &partition.tensors[slot.tensor as usize];
        let access = if slot.written { "writes" } else { "reads" };
        let (storage, role) = (storage(&tensor.place), role(program, &tensor.place));
        [access.into(), storage.into(), role.into(), tensor.description.clone(), tensor.name.clone()]
    });
    let variants = kernel.variants.iter().flat_map(|variant| {
        variant.dispatches.iter().enumerate().map(|(index, dispatch)| {
            let once = |text: String| if index == 0 { text } else { String::new() };
            let repeats = dispatch.repeats.as_ref().map(|repeats| format!(", {repeats} times")).unwrap_or_default();
            let (shader, groups) = (dispatch.shader.to_string(), format!("{}{repeats}", dispatch.groups));
            let (needs, when) =
                (needs(program, &variant.dispatches).join(" "), conditions(&variant.when).join(" and "));
            [once(variant.name.clone()), shader, groups, once(variant.classes.join(" ")), once(needs), once(when)]
        })
    });
    format!(
        "kernel        {}\nsource nodes  {}\nFLOPs         {}\nbytes moved   {}\n\n{}\n{}",
        kernel.kind,
        kernel.nodes.join(", "),
        kernel.flops,
        kernel.bytes_moved,
        table(["access", "storage", "role", "type", "tensor"], slots),
        table(["variant", ">shader", ">workgroups", "classes", "needs", "when"], variants),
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
            "plans": list(&method.plans, |specialization| specialization_json(program, specialization)),
        })
    };
    json!({
        "format_version": file.format(),
        "target": program.target,
        "file_bytes": file.len(),
        "weight_bytes": weight_bytes(program),
        "state_bytes": pool_bytes(program, true),
        "shaders": program.shaders.len(),
        "states": list(&program.states, |s| json!({"name": s.name, "dtype": s.dtype.name(), "shape": s.shape})),
        "attachments": list(&program.attachments, |a| json!({"name": a.name, "bytes": program.blobs[a.blob as usize]})),
        "methods": list(&program.methods, method),
    })
}

fn specialization_json(program: &Program, specialization: &Specialization) -> Value {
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
            "dispatches": list(&partition.kernels, |kernel| kernel_json(program, kernel)),
        }),
    };
    json!({"when": conditions(&specialization.when), "segments": list(&specialization.segments, segment)})
}

fn slot_json(slot: &Slot) -> Value {
    json!({"tensor": slot.tensor, "written": slot.written})
}

fn kernel_json(program: &Program, kernel: &Kernel) -> Value {
    json!({
        "kernel": kernel.kind,
        "nodes": kernel.nodes,
        "flops": dim_json(&kernel.flops),
        "bytes_moved": dim_json(&kernel.bytes_moved),
        "slots": list(&kernel.operands(), slot_json),
        "variants": list(&kernel.variants, |variant| json!({
            "name": variant.name,
            "shader": variant.dispatches[0].shader,
            "workgroups": dim_json(&variant.dispatches[0].groups),
            "needs": needs(program, &variant.dispatches),
            "classes": variant.classes,
            "dispatches": list(&variant.dispatches, |dispatch| json!({
                "shader": dispatch.shader,
                "workgroups": dim_json(&dispatch.groups),
                "repeats": dispatch.repeats.as_ref().map(dim_json),
                "slots": list(&dispatch.slots, slot_json),
            })),
            "when": conditions(&variant.when),
        })),
    })
}
