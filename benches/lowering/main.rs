//! Lowers graphs of several shapes at two sizes, and fails if ten times the nodes take over fifteen times the time or
//! the memory: `cargo bench --bench lowering -- [NODES] [SHAPE...]`.

mod shapes;

use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use latite::{Event, Options};
use peak_alloc::PeakAlloc;
use shapes::{SHAPES, Source};

const NODES: usize = 2000;
const REPEATS: usize = 3;
const MAX_GROWTH: f64 = 15.0;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

struct Cost {
    time: Duration,
    bytes: usize,
    stages: Vec<(&'static str, Duration)>,
}

fn lower(source: &Source) -> Cost {
    let before = HEAP.current_usage();
    HEAP.reset_peak_usage();
    let (start, mut options) = (Instant::now(), Options::default());
    let events = Arc::new(Mutex::new(vec![("importing", start)]));
    let heard = Arc::clone(&events);
    options.observer = Some(Arc::new(move |event| {
        let mut heard = heard.lock().unwrap();
        if let Event::Progress { stage, .. } = event
            && heard.last().is_some_and(|last| last.0 != stage)
        {
            heard.push((stage, Instant::now()));
        }
    }));
    let graph = match source {
        Source::Graph(graph) => graph.clone(),
        Source::Onnx(model) => latite_import::onnx::import_model(model, None, &Default::default()).unwrap(),
    };
    latite::lower(graph, &options).unwrap().to_bytes().unwrap();
    let mut events = events.lock().unwrap();
    events.push(("", Instant::now()));
    let stages = events.windows(2).map(|pair| (pair[0].0, pair[1].1 - pair[0].1)).collect();
    Cost { time: start.elapsed(), bytes: HEAP.peak_usage() - before, stages }
}

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let nodes = words.iter().find_map(|word| word.parse().ok()).unwrap_or(NODES);
    let is_named = |name: &str| words.iter().any(|word| word == name);
    let all = !SHAPES.iter().any(|(name, _)| is_named(name));
    let mut status = ExitCode::SUCCESS;
    for (name, shape) in SHAPES.iter().filter(|(name, _)| all || is_named(name)) {
        let [small, large] = [nodes, 10 * nodes].map(|nodes| {
            let source = shape(nodes);
            (0..REPEATS).map(|_| lower(&source)).min_by_key(|cost| cost.time).unwrap()
        });
        let (time, memory) = (large.time.div_duration_f64(small.time), large.bytes as f64 / small.bytes as f64);
        println!(
            "{name}: {:.2?} and {} MB, {time:.1} and {memory:.1} times as much",
            large.time,
            large.bytes / 1_000_000
        );
        if time > MAX_GROWTH || memory > MAX_GROWTH {
            status = ExitCode::FAILURE;
            for ((stage, fast), (_, slow)) in small.stages.iter().zip(&large.stages) {
                println!("    {stage}: {fast:.2?}, then {slow:.2?}");
            }
        }
    }
    status
}
