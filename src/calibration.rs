//! Runs the sample inputs of [`Options::calibration`] on the CPU.

use latite_ir::{Graph, Tensor, Value};

use crate::{Error, Options, Result};

type Sample = [(String, Tensor)];

/// The sample's tensors for the graph's inputs, or the name of one that it lacks. A lone input takes a lone tensor.
fn arranged<'g>(sample: &Sample, graph: &'g Graph, lone: bool) -> Result<Vec<Tensor>, &'g str> {
    if let (true, [(_, tensor)], [_]) = (lone, sample, &graph.inputs[..]) {
        return Ok(vec![tensor.clone()]);
    }
    let find = |name: &'g str| sample.iter().find(|(given, _)| given == name).map(|(_, it)| it.clone()).ok_or(name);
    graph.inputs.iter().map(|input| find(&input.name)).collect()
}

/// For each method, the inputs of its runs. A sample goes to every method whose inputs it has, and must have one's.
pub(crate) fn runs(methods: &[Graph], options: &Options) -> Result<Vec<Vec<Vec<Tensor>>>> {
    let mut runs = vec![Vec::new(); methods.len()];
    for (number, sample) in (1..).zip(&options.calibration) {
        let fits: Vec<_> = methods.iter().map(|graph| arranged(sample, graph, methods.len() == 1)).collect();
        if let (Some(Err(name)), true) = (fits.first(), fits.iter().all(Result::is_err)) {
            return Err(Error::Option(format!("--calibrate: sample {number} lacks the input `{name}`")));
        }
        runs.iter_mut().zip(fits).for_each(|(runs, inputs)| runs.extend(inputs));
    }
    Ok(runs)
}

/// Runs a graph on each of `runs` in one session, and shows `observer` every node's result.
pub(crate) fn observe(
    graph: &Graph,
    runs: &[Vec<Tensor>],
    options: &Options,
    observer: impl FnMut(Value, &Tensor),
) -> Result<()> {
    let mut interpreter = options.custom_ops.interpreter(graph).with_observer(observer);
    for (done, inputs) in runs.iter().enumerate() {
        options.tell(crate::Event::Progress { stage: "calibrating", done: done as u64, total: runs.len() as u64 });
        let failed = |error| Error::Option(format!("--calibrate: sample {} cannot be run: {error}", done + 1));
        interpreter.run(inputs).map_err(failed)?;
    }
    Ok(())
}
