//! Access to scratch tensors, which are row-major and pass between the dispatches of a variant.

use latite_ir::Dim;
use latite_plan::coords::flatten;
use latite_plan::{Format, Resource};

use super::access::{Accessor, Elements};
use super::function::{Function, parameters};
use super::{Axis, Shader, glsl_type};

impl Shader<'_> {
    /// Writes `void name(positions..., out T lanes[N])`, which sees the tensor in `shape`.
    pub fn scratch_reader(&mut self, name: &str, scratch: usize, shape: &[Dim], lanes: i64) {
        self.over_scratch(name, "out ", scratch, shape, lanes, |f, first, elements| {
            for (lane, name) in f.load_elements(elements).into_iter().enumerate() {
                f.line(format_args!("lanes[{first} + {lane}] = {name};"));
            }
        });
    }

    /// Writes `void name(positions..., T lanes[N])`.
    pub fn scratch_writer(&mut self, name: &str, scratch: usize, shape: &[Dim], lanes: i64) {
        self.over_scratch(name, "", scratch, shape, lanes, |f, first, elements| {
            let names: Vec<String> =
                (0..elements.offsets.len()).map(|lane| format!("lanes[{first} + {lane}]")).collect();
            f.store_elements(elements, &names);
        });
    }

    /// Writes `int count(int counter, int step)`, which adds to one of `counters` and gives what it held. A workgroup
    /// that counts last may read what the others wrote to `messages`, whose reader and writer must be there already.
    pub fn counter(&mut self, counters: usize, messages: usize) {
        self.function("int count(int counter, int step)", |f| {
            let add = f.accessor(Resource::Scratch(counters), Accessor::AtomicAdd);
            f.line(format_args!("return int({add}(counter, uint(step)));"));
        });
        self.interface.coherent.extend(self.interface.slots.get_index_of(&Resource::Scratch(messages)));
    }

    fn over_scratch(
        &mut self,
        name: &str,
        direction: &str,
        scratch: usize,
        shape: &[Dim],
        lanes: i64,
        body: impl Fn(&mut Function, &str, &Elements),
    ) {
        let (dtype, axes) = (self.tables.scratch[scratch].ty.dtype, shape.iter().map(Axis::exact).collect::<Vec<_>>());
        let signature = format!("void {name}({}, {direction}{} lanes[{lanes}])", parameters(&axes), glsl_type(dtype));
        self.function(&signature, |f| {
            f.over_lanes(&axes, lanes, 1, |f, first, positions| {
                let (resource, offsets) = (Resource::Scratch(scratch), positions.iter().map(|at| flatten(at, shape)));
                let format = Format::Plain(dtype);
                body(f, first, &Elements { resource, format, dtype, count: 0, offsets: offsets.collect() });
            });
        });
    }
}
