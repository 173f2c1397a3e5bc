//! Reaches a slot that is a texture, in the same words as one that is a buffer.

use latite_plan::{Plan, Resource};
use latite_schema::Slice;

use super::access::{Accessor, words_type};

pub fn of(plan: &Plan, resource: Resource) -> Option<Slice> {
    if let Resource::Tensor(value) = resource { plan.storage(value).texture } else { None }
}

/// The image, and functions that fetch and put a texel's words by its number.
pub fn declare(slot: usize, binding: u32, slice: Slice, written: bool) -> String {
    let Slice { texel_bytes, floats, width, height } = slice;
    let (image, words) = (format!("image{slot}"), words_type(8 * i64::from(texel_bytes)));
    let place = format!("ivec3(at % {width}u, at / {width}u % {height}u, at / {}u)", width * height);
    // Halves pass through floats exactly, however a device rounds.
    let (format, texel, unpacked, packed) = match (floats, texel_bytes) {
        (true, 8) => (
            "rgba16f",
            "vec4",
            "vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y))",
            "uvec2(packHalf2x16(texel.xy), packHalf2x16(texel.zw))",
        ),
        (true, _) => ("rgba32f", "vec4", "uintBitsToFloat(words)", "floatBitsToUint(texel)"),
        (false, _) => ("rgba32ui", "uvec4", "words", "texel"),
    };
    let (declaration, load) = if slice.is_sampled(written) {
        (format!("layout(binding = {binding}) uniform texture3D"), format!("texelFetch({image}, {place}, 0)"))
    } else {
        let (access, kind) = (if written { "" } else { "readonly " }, if floats { "image3D" } else { "uimage3D" });
        (
            format!("layout(binding = {binding}, {format}) uniform {access}{kind}"),
            format!("imageLoad({image}, {place})"),
        )
    };
    let mut text = format!(
        "{declaration} {image};\n{words} fetch{slot}(uint at) {{ {texel} texel = {load}; return {packed}; }}\n"
    );
    if written {
        text += &format!("void put{slot}(uint at, {words} words) {{ imageStore({image}, {place}, {unpacked}); }}\n");
    }
    text
}

/// A write of less than a texel reads it first; the planner sees to it that one invocation owns the whole texel.
pub fn body(slot: usize, slice: Slice, accessor: Accessor) -> String {
    let (Accessor::Read(bits) | Accessor::Write(bits)) = accessor else { unreachable!("scatters take no textures") };
    let (texel_bits, reads) = (8 * i64::from(slice.texel_bytes), matches!(accessor, Accessor::Read(_)));
    let (units, words) = (texel_bits / bits, words_type(texel_bits));
    let find = format!(
        "uint texel = uint(at) / {units}u; int bit = (at & {}) * {bits}; {words} words = fetch{slot}(texel); ",
        units - 1
    );
    match (reads, units, bits) {
        (true, 0, _) => format!("return uvec4(fetch{slot}(2 * at), fetch{slot}(2 * at + 1));"),
        (true, 1, _) => format!("return fetch{slot}(at);"),
        (true, _, 64) => format!("{find}return bit == 0 ? words.xy : words.zw;"),
        (true, ..) => format!("{find}return words[bit >> 5];"),
        (false, 0, _) => format!("put{slot}(2 * at, value.xy); put{slot}(2 * at + 1, value.zw);"),
        (false, 1, _) => format!("put{slot}(at, value);"),
        (false, _, 64) => {
            format!("{find}if (bit == 0) words.xy = value; else words.zw = value; put{slot}(texel, words);")
        }
        (false, ..) => format!(
            "{find}words[bit >> 5] = bitfieldInsert(words[bit >> 5], value, bit & 31, {bits}); put{slot}(texel, words);"
        ),
    }
}
