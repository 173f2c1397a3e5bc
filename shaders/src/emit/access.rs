//! Loads and stores. Memory is seen as 32-bit words, so no format needs a device feature to be read.

use latite_ir::{DType, Dim, Value};
use latite_plan::coords::{Coords, flatten, permuted};
use latite_plan::{Format, Plan, Plane, Resource};

use super::function::Function;
use super::scalar::glsl_type;
use super::texture;

/// A function on one slot, which takes an index in units of its own width in bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Accessor {
    Read(i64),
    Write(i64),
    AtomicRead,
    AtomicAdd,
    CompareAndSwap,
    /// An atomic maximum.
    Raise,
}

impl Accessor {
    pub fn name(self, slot: usize) -> String {
        match self {
            Self::Read(bits) => format!("read{bits}_{slot}"),
            Self::Write(bits) => format!("write{bits}_{slot}"),
            Self::AtomicRead => format!("peek_{slot}"),
            Self::AtomicAdd => format!("add_{slot}"),
            Self::CompareAndSwap => format!("swap_{slot}"),
            Self::Raise => format!("raise_{slot}"),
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
struct Field {
    /// One word, or two for a 64-bit element.
    word: String,
    /// Where the element starts.
    bit: i64,
}

/// Some elements of a tensor in memory.
pub struct Elements {
    pub resource: Resource,
    pub format: Format,
    /// As the graph sees them.
    pub dtype: DType,
    /// How many the whole tensor has, if it is packed.
    pub count: i64,
    pub offsets: Vec<Dim>,
}

impl Elements {
    fn planes(&self) -> Vec<Plane> {
        self.format.planes(self.count)
    }
}

impl Function<'_, '_> {
    pub fn accessor(&mut self, resource: Resource, accessor: Accessor) -> String {
        let interface = &mut self.shader.interface;
        let entry = interface.slots.entry(resource);
        let slot = entry.index();
        *entry.or_default() |= !matches!(accessor, Accessor::Read(_));
        interface.accessors.insert((slot, accessor));
        accessor.name(slot)
    }

    /// A statement that makes the run fail with `message`.
    pub fn fault(&mut self, message: String) -> String {
        let code = self.shader.tables.faults.insert_full(message).0 + 1;
        format!("{}(0, {code}u);", self.accessor(Resource::Status, Accessor::Write(32)))
    }

    fn elements(&self, value: Value, lanes: &[Coords]) -> Elements {
        let plan = self.shader.plan;
        let (storage, ty) = (plan.storage(value), plan.graph.ty(value));
        let shape = permuted(&plan.stored_shape(value), &storage.order);
        let offset = |at: Coords| match storage.block.map(Dim::from) {
            Some(block) => (at[1].floor_div(&block) * &shape[0] + &at[0]) * &block + at[1].modulo(&block),
            None => flatten(&at, &shape),
        };
        Elements {
            resource: Resource::Tensor(plan.home(value)),
            format: storage.format,
            dtype: ty.dtype,
            count: ty.elements().hint(),
            offsets: lanes.iter().map(|at| offset(permuted(at, &storage.order))).collect(),
        }
    }

    fn fields(&mut self, elements: &Elements, plane @ Plane { bits, start, .. }: Plane) -> Vec<Field> {
        let (resource, offsets) = (elements.resource, &elements.offsets);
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
            let wide = [128, 64, 32].into_iter().find(fits);
            let width =
                wide.or([16, 8, 4, 2].into_iter().find(|&width| width >= bits && aligned(width))).unwrap_or(bits);
            let read = self.accessor(resource, Accessor::Read(width.max(32)));
            let (count, unit) = (width / bits, varying.floor_div(&(width / bits).into()) + unit_of(offset, width));
            let bit = plane.bit(&offset.offset().rem_euclid(count).into()).offset();
            let at = self.index(&(&unit + start * 128 / width));
            if width < 32 {
                // A plane only reorders the bits of an index, so the unit's place and the element's in it add up.
                let shift = match plane.follows {
                    Some(_) => self.index(&plane.bit(&(unit.modulo(&(32 / width).into()) * count))),
                    None => format!("({at} & {}) * {width}", 32 / width - 1),
                };
                let word = format!("{read}({at} >> {}) >> {shift}", (32 / width).ilog2());
                return Field { word: self.bind("uint", word), bit };
            }
            let words = self.bind(words_type(width), format!("{read}({at})"));
            let components = &"xyzw"[(bit / 32) as usize..][..(bits / 32).max(1) as usize];
            Field { word: if width == 32 { words } else { format!("{words}.{components}") }, bit: bit % 32 }
        };
        offsets.iter().map(field).collect()
    }

    pub fn load(&mut self, value: Value, lanes: &[Coords]) -> Vec<String> {
        self.load_elements(&self.elements(value, lanes))
    }

    pub fn load_elements(&mut self, elements: &Elements) -> Vec<String> {
        let (plan, planes, ty) = (self.shader.plan, elements.planes(), glsl_type(elements.dtype));
        let fields: Vec<Vec<Field>> = planes.iter().map(|&plane| self.fields(elements, plane)).collect();
        let element = |lane: usize| match elements.format {
            Format::Plain(dtype) => decode(plan, dtype, &fields[0][lane]),
            Format::Packed(packing) => {
                let parts = planes.iter().zip(&fields).map(|(&plane, fields)| moved_field(&fields[lane], plane, 0));
                format!("{ty}(int({}) - {})", parts.collect::<Vec<_>>().join(" | "), packing.bias)
            }
        };
        (0..elements.offsets.len()).map(|lane| self.bind(ty, element(lane))).collect()
    }

    /// Small integers as floats, less `zero`. A field that is masked into a float's mantissa needs no conversion,
    /// which on most GPUs is the slowest step of unpacking.
    pub fn load_as_floats(&mut self, value: Value, lanes: &[Coords], zero: f64) -> Option<Vec<String>> {
        let elements = self.elements(value, lanes);
        let (bias, flip) = match elements.format {
            Format::Packed(packing) => (f64::from(packing.bias), 0),
            Format::Plain(DType::U8) => (0.0, 0),
            Format::Plain(DType::I8) => (128.0, 0x8080_8080_u32),
            Format::Plain(_) => return None,
        };
        let planes = elements.planes();
        let fields: Vec<Vec<Field>> = planes.iter().map(|&plane| self.fields(&elements, plane)).collect();
        let unpack = |lane: usize| {
            let (word, bit) = match &fields[0][lane] {
                Field { word, bit: bit @ ..16 } => (format!("{word} ^ {flip}u"), *bit),
                Field { word, bit } => (format!("({word} ^ {flip}u) >> 16"), bit - 16),
            };
            let (word, mask) = (self.bind("uint", word), ((1_u32 << planes[0].bits) - 1) << bit);
            let mut parts = vec![format!("({word} & {mask}u) | {}u", (150 - bit) << 23)];
            parts.extend(planes.iter().zip(&fields).skip(1).map(|(&plane, it)| moved_field(&it[lane], plane, bit)));
            let base = f64::from(1 << (23 - bit)) + bias + zero;
            self.bind("precise float", format!("uintBitsToFloat({}) - {base:?}", parts.join(" | ")))
        };
        Some((0..lanes.len()).map(unpack).collect())
    }

    /// The words that hold the lanes, if they are pairs of halves just as they lie in memory.
    pub fn load_half_words(&mut self, value: Value, lanes: &[Coords]) -> Option<Vec<String>> {
        let elements = self.elements(value, lanes);
        if elements.format != Format::HALF {
            return None;
        }
        let word = |pair: &[Field]| match pair {
            [Field { word: low, bit: 0 }, Field { word: high, bit: 16 }] if low == high => Some(low.clone()),
            _ => None,
        };
        self.fields(&elements, elements.planes()[0]).chunks(2).map(word).collect()
    }

    pub fn store(&mut self, value: Value, lanes: &[Coords], names: &[String]) {
        self.watch_store(value, names);
        self.store_elements(&self.elements(value, lanes), names);
    }

    pub fn store_elements(&mut self, elements: &Elements, names: &[String]) {
        let Format::Plain(dtype) = elements.format else { unreachable!("only weights are packed") };
        let (bits, offsets) = (i64::from(dtype.bits()), &elements.offsets);
        let is_texture = texture::of(self.shader.plan, elements.resource).is_some();
        let mut lane = 0;
        while let Some(first) = offsets.get(lane) {
            let fills = |&width: &i64| {
                let count = width / bits;
                let follows = |step: i64| offsets.get(lane + step as usize) == Some(&(first + step));
                width > bits && first.common_factor() % count == 0 && (1..count).all(follows)
            };
            let width = [128, 64, 32].into_iter().find(fills).unwrap_or(bits);
            let group = &names[lane..lane + (width / bits) as usize];
            let word = |names| self.word(dtype, names, is_texture);
            let words: Vec<String> = group.chunks((32 / bits).max(1) as usize).map(word).collect();
            let write = self.accessor(elements.resource, Accessor::Write(width));
            let unit = self.index(&first.floor_div(&(width / bits).into()));
            self.line(format_args!("{write}({unit}, {}({}));", words_type(width), words.join(", ")));
            lane += group.len();
        }
    }

    /// As [`encode`], by the device's own conversion to f16 if that rounds to the nearest. A texel takes halves as floats
    /// again, so a driver may leave out a conversion, and let the image store round as it likes.
    pub fn word(&mut self, dtype: DType, names: &[String], for_texel: bool) -> String {
        let needs_bits = self.shader.plan.bitcast_dtypes.contains(&dtype);
        if dtype != DType::F16 || !self.shader.profile.rounds_halves || for_texel || needs_bits {
            return encode(dtype, names);
        }
        self.shader.interface.converts_halves = true;
        format!("convert_to_halves({})", pair(names))
    }

    /// Replaces each group of elements by `change` of its number and them, atomically. A group is one element of at most
    /// 32 bits, or fills an aligned word. All are tried before any is tried again, so that their waits overlap.
    pub fn update_atomically(
        &mut self,
        value: Value,
        groups: &[Vec<Coords>],
        change: impl Fn(&mut Self, usize, Vec<String>) -> Vec<String>,
    ) {
        let Elements { resource, format, dtype, .. } = self.elements(value, &[]);
        let (bits, per_word) = (format.bits(), Dim::from(32 / format.bits()));
        let [read, swap] = [Accessor::AtomicRead, Accessor::CompareAndSwap].map(|it| self.accessor(resource, it));
        let peek = |lanes: &Vec<Coords>| {
            let first = self.elements(value, lanes).offsets.remove(0);
            let [word, shift] = [first.floor_div(&per_word), first.modulo(&per_word) * bits].map(|it| self.index(&it));
            [self.variable("uint", format_args!("{read}({word})")), word, shift]
        };
        let places: Vec<[String; 3]> = groups.iter().map(peek).collect();
        let attempt = |f: &mut Self, number: usize| {
            let ([seen, word, shift], lanes) = (&places[number], groups[number].len() as i64);
            let field = |lane: i64| Field { word: format!("({seen} >> {shift})"), bit: lane * bits };
            let old = (0..lanes)
                .map(|lane| f.variable(glsl_type(dtype), decode(f.shader.plan, dtype, &field(lane))))
                .collect();
            let new = change(f, number, old);
            let new = f.word(dtype, &new, false);
            format!("{swap}({word}, {seen}, bitfieldInsert({seen}, {new}, {shift}, {}))", bits * lanes)
        };
        let first = |number| {
            let swapped = attempt(self, number);
            self.variable("uint", swapped)
        };
        let found: Vec<String> = (0..groups.len()).map(first).collect();
        for (number, (found, [seen, ..])) in found.iter().zip(&places).enumerate() {
            self.block(format_args!("while ({found} != {seen})"), |f| {
                f.line(format_args!("{seen} = {found};"));
                let swapped = attempt(f, number);
                f.line(format_args!("{found} = {swapped};"));
            });
        }
    }

    /// Adds to an integer of 32 or 64 bits. The words of a long one agree once every sum and carry has arrived.
    pub fn add_atomically(&mut self, value: Value, at: &Coords, term: &str) {
        let Elements { resource, format, offsets, .. } = self.elements(value, std::slice::from_ref(at));
        let (add, word) =
            (self.accessor(resource, Accessor::AtomicAdd), self.index(&(&offsets[0] * (format.bits() / 32))));
        if format.bits() == 32 {
            return self.line(format_args!("{add}({word}, uint({term}));"));
        }
        let high = self.variable("uint", format_args!("{term}.y + uint({add}({word}, {term}.x) > ~{term}.x)"));
        self.line(format_args!("if ({high} != 0u) {add}({word} + 1, {high});"));
    }
}

/// A plane's bits of a code, in their place in a word whose code starts at bit `lowest`.
fn moved_field(Field { word, bit: from }: &Field, Plane { bits, shift, .. }: Plane, lowest: i64) -> String {
    let (to, mask) = (lowest + shift, ((1_u32 << bits) - 1) << (lowest + shift));
    if *from >= to {
        format!("({word} >> {} & {mask}u)", from - to)
    } else {
        format!("({word} << {} & {mask}u)", to - from)
    }
}

fn decode(plan: &Plan, dtype: DType, Field { word, bit }: &Field) -> String {
    let unsigned = format!("bitfieldExtract({word}, {bit}, {})", dtype.bits());
    match dtype {
        DType::Bool => format!("{unsigned} != 0u"),
        DType::U8 | DType::U16 => unsigned,
        DType::I8 | DType::I16 => format!("bitfieldExtract(int({word}), {bit}, {})", dtype.bits()),
        DType::F16 if plan.bitcast_dtypes.contains(&dtype) => format!("widen_half({unsigned})"),
        DType::F16 => format!("unpackHalf2x16({word})[{}]", bit / 16),
        DType::BF16 => format!("uintBitsToFloat({unsigned} << 16)"),
        DType::F32 => format!("uintBitsToFloat({word})"),
        DType::F64 => format!("packDouble2x32({word})"),
        DType::I32 => format!("int({word})"),
        DType::U32 | DType::I64 | DType::U64 => word.to_owned(),
    }
}

fn pair(floats: &[String]) -> String {
    format!("vec2({}, {})", floats[0], floats.get(1).map_or("0.0", String::as_str))
}

/// The word, or pair of words, that holds these elements from its low end up. They are values of `dtype`, or floats to
/// be rounded to f16.
pub fn encode(dtype: DType, elements: &[String]) -> String {
    let first = &elements[0];
    let field = |name: &String| match dtype {
        DType::BF16 => format!("floatBitsToUint({name}) >> 16"),
        _ => format!("uint({name})"),
    };
    match dtype {
        DType::F16 => format!("round_to_halves({})", pair(elements)),
        DType::F32 => format!("floatBitsToUint({first})"),
        DType::F64 => format!("unpackDouble2x32({first})"),
        DType::I64 | DType::U64 => first.clone(),
        _ => (1..).zip(&elements[1..]).fold(field(first), |word, (number, name)| {
            format!("bitfieldInsert({word}, {}, {}, {})", field(name), number * dtype.bits(), dtype.bits())
        }),
    }
}
