//! Readers: the elements of a value at given coordinates, computed from whatever is in memory behind it.

use latite_devices::Fault;
use latite_ir::{Binary, DType, Dim, Node, Op, Value};

use super::access::{Accessor, words_type};
use super::function::{Function, parameters};
use super::scalar::{binary, cast, glsl_type, literal, narrowed};
use super::{Axis, Shader};
use latite_plan::coords::{Coords, broadcast, through_view, unflatten, with_axis};
use latite_plan::{Plane, Resource, Role};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Form {
    /// `void name(..., out T lanes[N])`.
    Scalars,
    /// `uvec4 name(..., out bool present)`: eight f16 values, which pass from memory untouched if they are stored that
    /// way. The caller takes zeros unless they are `present`, as late as it can: a branch or a select here would have
    /// to wait for the load.
    HalfWords,
}

/// A factor of a dequantized value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Code,
    Scale,
}

/// A function that takes a position on each axis, the last in groups of `lanes`.
pub struct Reader<'r> {
    pub name: &'r str,
    pub value: Value,
    pub axes: Vec<Axis>,
    pub lanes: i64,
    pub form: Form,
    /// The value's coordinates for those positions.
    pub locate: &'r dyn Fn(&[Dim]) -> Coords,
}

impl Shader<'_> {
    pub fn reader(&mut self, reader: Reader) {
        self.reader_with(reader, None, None);
    }

    /// Readers for the two factors of the dequantization `node`, whose scale is the same for all lanes of a group.
    /// The second is `name_scale`, of one lane.
    pub fn factored_readers(&mut self, reader: Reader, node: Value) {
        let (lanes, mut axes) = (reader.lanes, reader.axes.clone());
        let last = axes.len() - 1;
        axes[last].extent = axes[last].extent.ceil_div(&lanes.into());
        let locate = |at: &[Dim]| (reader.locate)(&with_axis(at, last, &at[last] * lanes));
        let scale = Reader { name: &format!("{}_scale", reader.name), axes, lanes: 1, locate: &locate, ..reader };
        self.reader_with(scale, Some((node, Part::Scale)), None);
        self.reader_with(reader, Some((node, Part::Code)), None);
    }

    /// Writes `words name(int row, int block)` for one plane of a matrix that is stored in blocks of 32 codes.
    pub fn block_reader(&mut self, name: &str, value: Value, rows: &Dim, plane: Plane) {
        let bits = 32 * plane.bits;
        self.function(&format!("{} {name}(int row, int block)", words_type(bits)), |f| {
            let (read, rows) = (f.accessor(Resource::Tensor(value), Accessor::Read(bits)), f.index(rows));
            f.line(format_args!("return {read}({} + block * {rows} + row);", plane.start * 128 / bits));
        });
    }

    /// A reader whose first position is the value of `index`, by which its value is gathered.
    pub fn choice_reader(&mut self, reader: Reader, index: Value) {
        self.reader_with(reader, None, Some(index));
    }

    /// Writes `int name(int at)`: what an element of a gather's one index picks, or -1 if it is out of range.
    pub fn index_reader(&mut self, name: &str, gather: Value) {
        let ty = self.plan.graph.ty(self.plan.node(gather).inputs[1]);
        self.function(&format!("int {name}(int at)"), |f| {
            let at = unflatten(&f.local("at", &ty.elements()), &ty.shape);
            let picked = f.pick(gather, &[at]).remove(0);
            let choice = f.index(&picked.at[0]);
            f.line(format_args!("return {} ? {choice} : -1;", picked.valid.as_deref().unwrap_or("true")));
        });
    }

    fn reader_with(&mut self, reader: Reader, part: Option<(Value, Part)>, chosen: Option<Value>) {
        let Reader { name, value, mut axes, lanes, form, locate } = reader;
        let dtype = self.plan.graph.dtype(value);
        let (ty, zero, parameters) = (glsl_type(dtype), literal(dtype, 0.into()), parameters(&axes));
        let signature = match form {
            Form::Scalars => format!("void {name}({parameters}, out {ty} lanes[{lanes}])"),
            Form::HalfWords => format!("uvec4 {name}({parameters}, out bool present)"),
        };
        self.function(&signature, |f| {
            f.part = part;
            f.chosen = chosen.map(|index| (index, f.local("at0", &axes[0].extent)));
            match form {
                Form::Scalars => f.line(format_args!("lanes = {ty}[]({});", vec![zero; lanes as usize].join(", "))),
                Form::HalfWords => {
                    f.line("uvec4 words = uvec4(0);");
                    f.clamp_positions(&mut axes, lanes);
                }
            }
            f.over_lanes(&axes, lanes, 1, |f, first, positions| {
                let at: Vec<Coords> = positions.iter().map(|position| locate(position)).collect();
                match (form, at.len()) {
                    (Form::Scalars, _) => {
                        let names = if value == f.shader.kernel.head {
                            f.compute(value, &at, form)
                        } else {
                            f.values(value, &at)
                        };
                        (0..)
                            .zip(names)
                            .for_each(|(lane, name)| f.line(format_args!("lanes[{first} + {lane}] = {name};")));
                    }
                    (Form::HalfWords, 1) => {
                        let half = f.packed(value, &at).remove(0);
                        f.line(format_args!("words[lane >> 1] |= {half} << (lane & 1) * 16;"));
                    }
                    (Form::HalfWords, _) => {
                        let words = f.read(value, &at, form);
                        f.line(format_args!("words = uvec4({});", words.join(", ")));
                    }
                }
            });
            if form == Form::HalfWords {
                f.line("return words;");
            }
        });
    }
}

impl Function<'_, '_> {
    pub fn values(&mut self, value: Value, lanes: &[Coords]) -> Vec<String> {
        self.read(value, lanes, Form::Scalars)
    }

    /// The values of an operand that broadcasts.
    pub fn broadcast_values(&mut self, operand: Value, lanes: &[Coords]) -> Vec<String> {
        let shape = self.shader.plan.graph.shape(operand);
        self.values(operand, &lanes.iter().map(|at| broadcast(at, shape)).collect::<Vec<_>>())
    }

    pub fn read(&mut self, value: Value, lanes: &[Coords], form: Form) -> Vec<String> {
        let plan = self.shader.plan;
        let ty = plan.graph.ty(value);
        self.remembered((value, form, lanes.to_vec()), |f| match (plan.role(value), form) {
            (Role::Inline, _) => f.compute(value, lanes, form),
            (Role::Literal(scalar), Form::Scalars) => vec![literal(ty.dtype, scalar); lanes.len()],
            (_, Form::Scalars) if ty.elements().is(0) => vec![literal(ty.dtype, 0.into()); lanes.len()],
            (_, Form::Scalars) => f.load(value, lanes),
            (Role::Literal(_), Form::HalfWords) => f.packed(value, lanes),
            (_, Form::HalfWords) => f.load_half_words(value, lanes).unwrap_or_else(|| f.packed(value, lanes)),
        })
    }

    pub fn packed(&mut self, value: Value, lanes: &[Coords]) -> Vec<String> {
        let names = self.values(value, lanes);
        self.watch_operand(value, &names);
        let mut word = |pair| {
            let rounded = self.word(DType::F16, pair, false);
            self.bind("uint", rounded)
        };
        names.chunks(2).map(&mut word).collect()
    }

    /// A node's result from its operands, whether or not it is also in memory.
    fn compute(&mut self, value: Value, lanes: &[Coords], form: Form) -> Vec<String> {
        let graph = &self.shader.plan.graph;
        let node = graph.node(value);
        match &node.op {
            op if op.is_view() => {
                let operand = node.inputs[0];
                let moved = |at: &Coords| {
                    through_view(node, graph.ty(operand), at, |flat, extent| self.shortened(flat, extent))
                };
                let lanes: Vec<Coords> = lanes.iter().map(moved).collect();
                self.read(operand, &lanes, form)
            }
            Op::Concat { .. } | Op::Pad { .. } => self.pieces(value, lanes, form),
            Op::Gather { .. } => self.gather(value, lanes, form),
            Op::Cast(DType::F32) if graph.dtype(node.inputs[0]) == DType::F16 => self.read(node.inputs[0], lanes, form),
            _ if form == Form::HalfWords => self.packed(value, lanes),
            // The product that reads it applies the statistic to its own result.
            Op::Norm { .. } => self.values(node.inputs[0], lanes),
            Op::Iota(_) => lanes.iter().map(|at| self.long(&at[0])).collect(),
            Op::Sizes(sizes) => lanes.iter().map(|at| self.pick_size(sizes, &at[0])).collect(),
            Op::Rotary { interleaved } => self.rotary(value, *interleaved, lanes),
            Op::Dequantize { block } => self.dequantize(value, block, lanes),
            _ => {
                let operands: Vec<Vec<String>> =
                    node.inputs.iter().map(|&input| self.broadcast_values(input, lanes)).collect();
                self.apply_to_lanes(value, &operands)
            }
        }
    }

    pub fn apply_to_lanes(&mut self, value: Value, operands: &[Vec<String>]) -> Vec<String> {
        let graph = &self.shader.plan.graph;
        let node = graph.node(value);
        let apply = |lane: usize| {
            let typed =
                node.inputs.iter().zip(operands).map(|(&input, names)| (graph.dtype(input), names[lane].as_str()));
            self.apply(value, &typed.collect::<Vec<_>>())
        };
        (0..operands[0].len()).map(apply).collect()
    }

    /// Sizes fit 32 bits, but the literals and products of shape arithmetic need not.
    fn long(&mut self, dim: &Dim) -> String {
        let mut sum = literal(DType::I64, dim.offset().into());
        for term in dim.terms() {
            let mut product = (term.coefficient != 1).then(|| literal(DType::I64, term.coefficient.into()));
            for atom in &term.atoms {
                let factor = format!("widen_i32({})", self.index(&atom.clone().into()));
                product = Some(product.map_or(factor.clone(), |product| format!("mul_64({product}, {factor})")));
            }
            sum = format!("add_64({sum}, {})", product.unwrap_or_default());
        }
        self.bind("uvec2", sum)
    }

    fn pick_size(&mut self, sizes: &[Dim], at: &Dim) -> String {
        if let Some(size) = at.as_usize().and_then(|at| sizes.get(at)) {
            return self.long(size);
        }
        let (at, all) = (self.index(at), sizes.iter().map(|size| self.long(size)).collect::<Vec<_>>());
        self.bind("uvec2", format!("uvec2[]({})[{at}]", all.join(", ")))
    }

    fn rotary(&mut self, value: Value, interleaved: bool, lanes: &[Coords]) -> Vec<String> {
        let Node { inputs, ty, .. } = self.shader.plan.node(value);
        let last = ty.rank() - 1;
        let (extent, two) = (&ty.shape[last], Dim::from(2));
        let apart = if interleaved { 1.into() } else { extent.floor_div(&two) };
        let sides: Vec<Dim> = lanes.iter().map(|at| at[last].floor_div(&apart).modulo(&two)).collect();
        let partner = |(at, side): (&Coords, &Dim)| {
            let position = &at[last] + &apart - side * &apart * 2;
            with_axis(at, last, if position.is_index_into(extent) { position } else { self.renamed(&position, extent) })
        };
        let partners: Vec<Coords> = lanes.iter().zip(&sides).map(partner).collect();
        let (x, turned) = (self.values(inputs[0], lanes), self.values(inputs[0], &partners));
        let (cos, sin) = (self.broadcast_values(inputs[1], lanes), self.broadcast_values(inputs[2], lanes));
        let rotate = |lane: usize| {
            let (side, turned) = (self.index(&sides[lane]), &turned[lane]);
            let sum = format!("{} * {} + ({side} == 0 ? -{turned} : {turned}) * {}", x[lane], cos[lane], sin[lane]);
            self.scalar(value, ty.dtype, narrowed(ty.dtype, sum))
        };
        (0..lanes.len()).map(rotate).collect()
    }

    fn dequantize(&mut self, value: Value, block: &[usize], lanes: &[Coords]) -> Vec<String> {
        let plan = self.shader.plan;
        let (node, part) = (plan.node(value), self.part.filter(|(node, _)| *node == value).map(|(_, part)| part));
        let (&[code, scale, zero], dtype) = (&node.inputs[..], node.ty.dtype) else {
            unreachable!("the type rule says so")
        };
        let wide = latite_plan::widened(dtype);
        let in_blocks = |at: &Coords| at.iter().zip(block).map(|(at, &size)| at.floor_div(&size.into())).collect();
        let blocks: Vec<Coords> = lanes.iter().map(in_blocks).collect();
        if part == Some(Part::Scale) {
            return self.broadcast_values(scale, &blocks);
        }
        let fixed_zero = match plan.role(zero) {
            Role::Literal(zero) if zero.to_f64().fract() == 0.0 && zero.to_f64().abs() <= 256.0 => Some(zero.to_f64()),
            _ => None,
        };
        let as_floats = |f: &mut Self, x: Value, at: &[Coords]| -> Vec<String> {
            f.broadcast_values(x, at)
                .iter()
                .map(|name| f.scalar(value, wide, cast(plan.graph.dtype(x), wide, name)))
                .collect()
        };
        let converts = self.shader.profile.character.has(Fault::SlowPrecise);
        let unpacked = (plan.role(code) == Role::Weight && wide == DType::F32 && !converts)
            .then(|| self.load_as_floats(code, lanes, fixed_zero.unwrap_or(0.0)))
            .flatten();
        let mut values = unpacked.clone().unwrap_or_else(|| as_floats(self, code, lanes));
        if unpacked.is_none() || fixed_zero.is_none() {
            let zeros = as_floats(self, zero, &blocks);
            values = values
                .iter()
                .zip(zeros)
                .map(|(code, zero)| self.scalar(value, wide, format!("{code} - {zero}")))
                .collect();
        }
        if part == Some(Part::Code) {
            return values;
        }
        let scales = self.broadcast_values(scale, &blocks);
        values
            .iter()
            .zip(scales)
            .map(|(code, scale)| self.scalar(value, dtype, binary(Binary::Mul, dtype, code, &scale)))
            .collect()
    }
}
