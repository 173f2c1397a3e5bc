//! Each dispatch's time, as a table, as JSON and as a Chrome trace.

use latite_io::text::{abridged, milliseconds, scaled, table};
use latite_runtime::Step;
use serde_json::{Value, json};

fn rate(amount: u64, step: &Step) -> Option<f64> {
    (amount > 0 && !step.time.is_zero()).then(|| amount as f64 / step.time.as_secs_f64())
}

fn place(step: &Step) -> &'static str {
    if step.on_cpu { "cpu" } else { "vulkan" }
}

pub fn to_table(steps: &[Step]) -> String {
    let total: f64 = steps.iter().map(|step| milliseconds(step.time)).sum();
    let rows = steps.iter().enumerate().map(|(number, step)| {
        let shown = |amount, unit| rate(amount, step).map(|rate| scaled(rate, unit)).unwrap_or_default();
        [
            number.to_string(),
            place(step).into(),
            step.kernel.clone(),
            step.variant.clone(),
            format!("{:.1}", milliseconds(step.time) * 1e3),
            format!("{:.1}%", milliseconds(step.time) / total.max(f64::MIN_POSITIVE) * 1e2),
            shown(step.bytes, "B/s"),
            shown(step.flops, "FLOP/s"),
            abridged(&step.nodes),
        ]
    });
    let headings = [">#", "ran on", "kernel", "variant", ">µs", ">share", ">memory", ">arithmetic", "source nodes"];
    format!("{}{total:.3} ms in all", table(headings, rows))
}

pub fn to_json(step: &Step) -> Value {
    json!({
        "kernel": step.kernel,
        "variant": step.variant,
        "ran_on": place(step),
        "nodes": step.nodes,
        "time_ms": milliseconds(step.time),
        "bytes": step.bytes,
        "flops": step.flops,
        "bytes_per_second": rate(step.bytes, step),
        "flops_per_second": rate(step.flops, step),
    })
}

/// The steps end to end, with the GPU and the CPU as two threads.
pub fn to_trace(steps: &[Step]) -> String {
    let thread = |id: u8, name| json!({"name": "thread_name", "ph": "M", "pid": 0, "tid": id, "args": {"name": name}});
    let mut events = vec![thread(0, "Vulkan"), thread(1, "CPU")];
    let mut start = 0.0;
    for step in steps {
        let length = milliseconds(step.time) * 1e3;
        let (name, thread, details) = (&step.kernel, u8::from(step.on_cpu), to_json(step));
        events.push(
            json!({"name": name, "ph": "X", "pid": 0, "tid": thread, "ts": start, "dur": length, "args": details}),
        );
        start += length;
    }
    json!({"traceEvents": events}).to_string()
}
