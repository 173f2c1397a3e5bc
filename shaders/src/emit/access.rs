//! Loads and stores. Memory is seen as 32-bit words, so no format needs a device feature to be read.

use latite_ir::{DType, Dim, Value};

use super::function::Function;
use super::scalar::glsl_type;
use super::{Bound, position_or_push};
use crate::coords::{Coords, flatten, permuted};
use crate::plan::Format;

/// A function on one slot, which takes an index in units of its own width in bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Accessor {
    Read(i64),
    Write(i64),
    CompareAndSwap,
}

impl Accessor {
    pub fn name(self, slot: usize) -> String {
        match self {
            Self::Read(bits) => format!("read{bits}_{slot}"),
            Self::Write(bits) => format!("write{bits}_{slot}"),
            Self::CompareAndSwap => format!("swap_{slot}"),
        }
    }
}

pub fn words_type(bits: i64) -> &'static str {
    match bits {
        128 => "uvec4",
        64 => "uvec2",
        _ => "uint",
    }
}

/// An element's place within the words that were loaded.
enum Field {
    /// One word, or two for a 64-bit element, and the bit at which the element starts.
    Fixed(String, i64),
    Moving {
        word: String,
        shift: String,
    },
}

impl Function<'_, '_> {
    pub fn accessor(&mut self, bound: Bound, accessor: Accessor) -> String {
        let slot = self.shader.slots.number(bound, !matches!(accessor, Accessor::Read(_)));
        self.shader.accessors.insert((slot, accessor));
        accessor.name(slot)
    }

    fn tensor_accessor(&mut self, value: Value, accessor: Accessor) -> String {
        self.accessor(Bound::Tensor(self.shader.plan.home(value)), accessor)
    }

    /// A statement that makes the run fail with `message`.
    pub fn fault(&mut self, message: String) -> String {
        let code = position_or_push(&mut self.shader.tables.faults, message) + 1;
        format!("{}(0, {code}u);", self.accessor(Bound::Status, Accessor::Write(32)))
    }

    fn offsets(&mut self, value: Value, lanes: &[Coords]) -> Vec<Dim> {
        let plan = self.shader.plan;
        let storage = plan.storage(value);
        let shape = permuted(plan.graph.shape(value), &storage.order);
        let offset = |at: Coords| match storage.block.map(Dim::from) {
            Some(block) => (at[1].floor_div(&block) * &shape[0] + &at[0]) * &block + at[1].modulo(&block),
            None => flatten(&at, &shape),
        };
        lanes.iter().map(|at| offset(permuted(at, &storage.order))).collect()
    }

    fn fields(&mut self, value: Value, lanes: &[Coords]) -> Vec<Field> {
        let bits = self.shader.plan.storage(value).format.bits();
        let offsets = self.offsets(value, lanes);
        let field = |offset: &Dim| {
            let varying = offset - offset.offset();
            let aligned = |width: i64| varying.common_factor() % (width / bits) == 0;
            let unit_of = |offset: &Dim, width: i64| offset.offset().div_euclid(width / bits);
            // A wide load is worth it if some lane needs its other half.
            let spread = |width: i64| {
                let mut alike = offsets.iter().filter(|other| other.terms() == offset.terms());
                alike.any(|other| {
                    unit_of(other, width) == unit_of(offset, width)
                        && unit_of(other, width / 2) != unit_of(offset, width / 2)
                })
            };
            let fits = |&width: &i64| width >= bits && aligned(width) && (width == bits.max(32) || spread(width));
            let Some(width) = [128, 64, 32].into_iter().find(fits) else {
                let (read, offset) = (self.tensor_accessor(value, Accessor::Read(32)), self.index(offset));
                let word = self.bind("uint", format!("{read}({offset} >> {})", (32 / bits).ilog2()));
                return Field::Moving { word, shift: format!("({offset} & {}) * {bits}", 32 / bits - 1) };
            };
            let read = self.tensor_accessor(value, Accessor::Read(width));
            let unit = self.index(&(varying.floor_div(&(width / bits).into()) + unit_of(offset, width)));
            let words = self.bind(words_type(width), format!("{read}({unit})"));
            let bit = offset.offset().rem_euclid(width / bits) * bits;
            let components = &"xyzw"[(bit / 32) as usize..][..(bits / 32).max(1) as usize];
            Field::Fixed(if width == 32 { words } else { format!("{words}.{components}") }, bit % 32)
        };
        offsets.iter().map(field).collect()
    }

    pub fn load(&mut self, value: Value, lanes: &[Coords]) -> Vec<String> {
        let plan = self.shader.plan;
        let (format, dtype) = (plan.storage(value).format, plan.graph.dtype(value));
        let fields = self.fields(value, lanes);
        fields.into_iter().map(|field| self.bind(glsl_type(dtype), decode(format, dtype, &field))).collect()
    }

    /// Small integers as floats, less `zero`. A field that is masked into a float's mantissa needs no conversion,
    /// which on most GPUs is the slowest step of unpacking.
    pub fn load_as_floats(&mut self, value: Value, lanes: &[Coords], zero: f64) -> Option<Vec<String>> {
        let format = self.shader.plan.storage(value).format;
        let (bias, flip) = match format {
            Format::Nibble { bias } => (f64::from(bias), 0),
            Format::Plain(DType::U8) => (0.0, 0),
            Format::Plain(DType::I8) => (128.0, 0x8080_8080_u32),
            Format::Plain(_) => return None,
        };
        let mask = (1_u32 << format.bits()) - 1;
        let fields = self.fields(value, lanes);
        let unpack = |field: Field| {
            let (word, bit) = match field {
                Field::Fixed(word, bit @ ..16) => (format!("{word} ^ {flip}u"), bit),
                Field::Fixed(word, bit) => (format!("({word} ^ {flip}u) >> 16"), bit - 16),
                Field::Moving { word, shift } => (format!("({word} ^ {flip}u) >> ({shift})"), 0),
            };
            let word = self.bind("uint", word);
            let (exponent, base) = ((150 - bit) << 23, f64::from(1 << (23 - bit)) + bias + zero);
            self.bind("precise float", format!("uintBitsToFloat(({word} & {}u) | {exponent}u) - {base:?}", mask << bit))
        };
        Some(fields.into_iter().map(unpack).collect())
    }

    /// The words that hold the lanes, if they are pairs of halves just as they lie in memory.
    pub fn load_half_words(&mut self, value: Value, lanes: &[Coords]) -> Option<Vec<String>> {
        if self.shader.plan.storage(value).format != Format::HALF {
            return None;
        }
        let word = |pair: &[Field]| match pair {
            [Field::Fixed(low, 0), Field::Fixed(high, 16)] if low == high => Some(low.clone()),
            _ => None,
        };
        self.fields(value, lanes).chunks(2).map(word).collect()
    }

    pub fn store(&mut self, value: Value, lanes: &[Coords], names: &[String]) {
        let Format::Plain(dtype) = self.shader.plan.storage(value).format else {
            unreachable!("only weights are packed")
        };
        let (bits, offsets) = (i64::from(dtype.bits()), self.offsets(value, lanes));
        let mut lane = 0;
        while let Some(first) = offsets.get(lane) {
            let fills = |&width: &i64| {
                let count = width / bits;
                let follows = |step: i64| offsets.get(lane + step as usize) == Some(&(first + step));
                width > bits && first.common_factor() % count == 0 && (1..count).all(follows)
            };
            let width = [128, 64, 32].into_iter().find(fills).unwrap_or(bits);
            let group = &names[lane..lane + (width / bits) as usize];
            let words: Vec<String> =
                group.chunks((32 / bits).max(1) as usize).map(|word| encode(dtype, word)).collect();
            let write = self.tensor_accessor(value, Accessor::Write(width));
            let unit = self.index(&first.floor_div(&(width / bits).into()));
            self.line(format_args!("{write}({unit}, {}({}));", words_type(width), words.join(", ")));
            lane += group.len();
        }
    }

    /// Replaces an element of at most 32 bits by `change` of it, atomically.
    pub fn update_atomically(&mut self, value: Value, at: &Coords, change: impl FnOnce(&mut Self, String) -> String) {
        let plan = self.shader.plan;
        let (format, dtype) = (plan.storage(value).format, plan.graph.dtype(value));
        let (bits, offset) = (format.bits(), self.offsets(value, std::slice::from_ref(at)).remove(0));
        let (offset, swap) = (self.index(&offset), self.tensor_accessor(value, Accessor::CompareAndSwap));
        let shift = self.bind("int", format!("({offset} & {}) * {bits}", 32 / bits - 1));
        let seen = self.variable("uint", "0u");
        self.block("for (;;)", |f| {
            let field = if bits == 32 {
                Field::Fixed(seen.clone(), 0)
            } else {
                Field::Moving { word: seen.clone(), shift: shift.clone() }
            };
            let old = f.variable(glsl_type(dtype), decode(format, dtype, &field));
            let new = encode(dtype, &[change(f, old)]);
            let word = format!("bitfieldInsert({seen}, {new}, {shift}, {bits})");
            let found = f.variable("uint", format_args!("{swap}({offset} >> {}, {seen}, {word})", (32 / bits).ilog2()));
            f.line(format_args!("if ({found} == {seen}) break;"));
            f.line(format_args!("{seen} = {found};"));
        });
    }
}

fn decode(format: Format, logical: DType, field: &Field) -> String {
    let (word, shift) = match field {
        Field::Fixed(word, bit) => (word, bit.to_string()),
        Field::Moving { word, shift } => (word, shift.clone()),
    };
    let unsigned = format!("bitfieldExtract({word}, {shift}, {})", format.bits());
    let dtype = match format {
        Format::Nibble { bias } => return format!("{}(int({unsigned}) - {bias})", glsl_type(logical)),
        Format::Plain(dtype) => dtype,
    };
    match (dtype, field) {
        (DType::Bool, _) => format!("{unsigned} != 0u"),
        (DType::U8 | DType::U16, _) => unsigned,
        (DType::I8 | DType::I16, _) => format!("bitfieldExtract(int({word}), {shift}, {})", format.bits()),
        (DType::F16, Field::Fixed(_, bit)) => format!("unpackHalf2x16({word})[{}]", bit / 16),
        (DType::F16, _) => format!("unpackHalf2x16({unsigned}).x"),
        (DType::BF16, _) => format!("uintBitsToFloat({unsigned} << 16)"),
        (DType::F32, _) => format!("uintBitsToFloat({word})"),
        (DType::F64, _) => format!("packDouble2x32({word})"),
        (DType::I32, _) => format!("int({word})"),
        (DType::U32 | DType::I64 | DType::U64, _) => word.clone(),
    }
}

/// The word, or pair of words, that holds these elements from its low end up.
pub fn encode(dtype: DType, elements: &[String]) -> String {
    let first = &elements[0];
    let field = |name: &String| match dtype {
        DType::BF16 => format!("floatBitsToUint({name}) >> 16"),
        _ => format!("uint({name})"),
    };
    match dtype {
        DType::F16 => format!("packHalf2x16(vec2({first}, {}))", elements.get(1).map_or("0.0", String::as_str)),
        DType::F32 => format!("floatBitsToUint({first})"),
        DType::F64 => format!("unpackDouble2x32({first})"),
        DType::I64 | DType::U64 => first.clone(),
        _ => (1..).zip(&elements[1..]).fold(field(first), |word, (number, name)| {
            format!("bitfieldInsert({word}, {}, {}, {})", field(name), number * dtype.bits(), dtype.bits())
        }),
    }
}
