//! What the kernels share in which a team of threads works along a row.

use latite_ir::{Dim, Op, Value};
use latite_schema::Feature;

use super::{Context, Joined, ceil_div, ceil_power, locate};
use crate::emit::{Axis, Dispatch, Form, Launch, Reader, Shader};

pub const TEAM: &str = include_str!("team.glsl");
/// A thread that has fewer loads to make than this is done before a second dispatch could start.
const LOADS_WORTH_SPLITTING: i64 = 16;

/// The operand, as rows along the axes that the head works on.
pub struct Rows {
    pub operand: Value,
    pub rank: usize,
    pub kept: Joined,
    pub along: Joined,
    /// Whether neighbours in a row are neighbours in memory.
    pub contiguous: bool,
}

impl Rows {
    pub fn new(context: &Context) -> Self {
        let axes = match context.plan.graph.op(context.kernel.head) {
            Op::Reduce { axes, .. } | Op::Norm { axes, .. } => axes.clone(),
            Op::ArgReduce { axis, .. }
            | Op::Softmax { axis, .. }
            | Op::Scan { axis, .. }
            | Op::ArgSort { axis, .. } => vec![*axis],
            op => unreachable!("{} has no rows", op.name()),
        };
        let operand = context.operand(0);
        let (shape, order) = (context.plan.graph.shape(operand), &context.plan.orders[operand.index()]);
        let joined =
            |inside: bool| Joined::new(shape, order.iter().copied().filter(|axis| axes.contains(axis) == inside));
        let contiguous = context.contiguous_axis(operand).is_none_or(|axis| axes.contains(&axis));
        Self { operand, rank: shape.len(), kept: joined(false), along: joined(true), contiguous }
    }

    /// As many lanes along a row as one load holds and the row divides into.
    pub fn lanes(&self, context: &Context) -> i64 {
        let widest = if self.contiguous { (128 / context.element_bits(self.operand)).clamp(2, 8) } else { 1 };
        1 << self.along.len().common_factor().trailing_zeros().min(widest.ilog2())
    }

    /// A team that is large enough to fill the device, and to leave each member a short loop.
    pub fn team(&self, context: &Context, lanes: i64, most: i64) -> i64 {
        let groups = ceil_div(self.along.len().hint(), lanes);
        let to_fill = ceil_power(context.busy_threads() / self.kept.len().hint().max(1));
        let to_coalesce = if self.contiguous { ceil_power(groups / 4).min(32) } else { 1 };
        to_fill.max(to_coalesce).max(ceil_power(groups / 64)).min(ceil_power(groups)).min(context.threads(most))
    }

    fn axes(&self) -> Vec<Axis> {
        vec![Axis::exact(&self.kept.len()), Axis::exact(&self.along.len())]
    }

    pub fn reader(&self, shader: &mut Shader, name: &str, value: Value, lanes: i64) {
        let place = |at: &[Dim]| locate(self.rank, &[&self.kept, &self.along], at);
        shader.reader(Reader { name, value, axes: self.axes(), lanes, form: Form::Scalars, locate: &place });
    }

    pub fn row_finisher(&self, shader: &mut Shader, lanes: i64) {
        shader.finisher(&self.axes(), lanes, &|at| locate(self.rank, &[&self.kept, &self.along], at));
    }

    pub fn result_finisher(&self, shader: &mut Shader, lanes: i64) {
        shader.finisher(&[Axis::exact(&self.kept.len())], lanes, &|at| locate(self.rank, &[&self.kept], at));
    }

    /// Whether rows can be so few and so long that workgroups should share them, if a load takes `lanes` elements.
    pub fn splitting(&self, context: &Context, lanes: i64) -> Option<Splitting> {
        let (rows, len, threads) = (self.kept.len(), self.along.len(), context.threads(1024));
        // Rows that lie side by side are read that way, so a workgroup takes many at once.
        let (lanes, side_by_side) = (lanes.max(1), if self.contiguous { 1 } else { 8 * lanes.max(1) });
        let most_rows = (i64::from(context.character().cores) / 2).max(1) * side_by_side;
        let shortest =
            (LOADS_WORTH_SPLITTING * threads * lanes / side_by_side).max(if self.contiguous { 1024 } else { 8192 });
        (rows.range().0 <= most_rows && len.range().1 >= shortest).then(|| Splitting {
            when: vec![&len - shortest, Dim::from(most_rows) - &rows],
            rows: rows.hint().clamp(1, most_rows),
            len: if len.hint() >= shortest { len.hint() } else { len.range().1.min(8 * shortest) },
        })
    }
}

/// The sizes for which rows are cut into spans.
pub struct Splitting {
    pub when: Vec<Dim>,
    /// Typical among those sizes.
    pub rows: i64,
    pub len: i64,
}

/// Finishes a shader in which each of `items` has a team.
pub fn in_teams(
    mut shader: Shader,
    templates: &'static [&'static str],
    items: &Dim,
    team: i64,
    threads: i64,
) -> Dispatch {
    shader.define("TEAM", team);
    shader.define_size("ITEMS", items);
    let (groups, features) =
        (items.ceil_div(&(threads / team).into()), if team > 1 { &[Feature::Subgroups][..] } else { &[] });
    shader.finish(Launch { templates, threads, groups, shared_bytes: 16 * threads, features })
}
