//! The top of a shader: extensions, bindings, and the accessors through which it reaches its slots.

use std::collections::BTreeSet;

use latite_plan::Plan;
use latite_schema::{Binding, Feature, PAGE_BYTES, Requirements, Slice};

use super::access::{Accessor, words_type};
use super::{Dispatch, texture};

struct Header<'a> {
    dispatch: &'a Dispatch,
    bindings: &'a [Binding],
    requires: Requirements,
    declarations: BTreeSet<String>,
    samples: bool,
}

fn unit_type(bits: i64) -> &'static str {
    match bits {
        8 => "uint8_t",
        16 => "uint16_t",
        _ => words_type(bits),
    }
}

impl Dispatch {
    pub fn header(&self, plan: &Plan, bindings: &[Binding]) -> (String, Requirements) {
        let mut header = Header {
            dispatch: self,
            bindings,
            requires: self.requires.clone(),
            declarations: BTreeSet::new(),
            samples: false,
        };
        let textures = Vec::from_iter(self.slots().map(|(resource, _)| texture::of(plan, resource)));
        header.requires.limits.storage_buffers = bindings.iter().map(|binding| binding.pages).sum();
        header.declare_images(&textures);
        let mut functions = String::new();
        for &(slot, accessor) in &self.interface.accessors {
            let (name, body) = match textures[slot] {
                Some(slice) => (accessor.name(slot), texture::body(slot, slice, accessor)),
                None => (accessor.name(slot), header.buffer_body(slot, accessor)),
            };
            functions += &match accessor {
                Accessor::Read(bits) => format!("{} {name}(int at) {{ {body} }}\n", words_type(bits)),
                Accessor::Write(bits) => format!("void {name}(int at, {} value) {{ {body} }}\n", words_type(bits)),
                Accessor::AtomicRead => format!("uint {name}(int at) {{ {body} }}\n"),
                Accessor::AtomicAdd => format!("uint {name}(int at, uint value) {{ {body} }}\n"),
                Accessor::CompareAndSwap => format!("uint {name}(int at, uint expected, uint value) {{ {body} }}\n"),
                Accessor::Raise => format!("void {name}(uint value) {{ {body} }}\n"),
            };
        }
        let preamble = header.preamble();
        (preamble + &header.declarations.into_iter().collect::<String>() + &functions, header.requires)
    }
}

impl Header<'_> {
    fn preamble(&mut self) -> String {
        self.requires.features.sort();
        self.requires.features.dedup();
        let (dispatch, interface) = (self.dispatch, &self.dispatch.interface);
        let extensions = self.requires.features.iter().flat_map(|feature| match feature {
            Feature::BufferAddress => &["GL_EXT_buffer_reference", "GL_EXT_buffer_reference_uvec2"][..],
            Feature::Storage8 => &["GL_EXT_shader_8bit_storage"],
            Feature::Storage16 => &["GL_EXT_shader_16bit_storage"],
            Feature::Float16 => &["GL_EXT_shader_explicit_arithmetic_types_float16"],
            Feature::Subgroups => &["GL_KHR_shader_subgroup_shuffle", "GL_KHR_shader_subgroup_vote"],
            Feature::IntegerDot => &["GL_EXT_integer_dot_product"],
            Feature::CooperativeMatrix => &["GL_KHR_cooperative_matrix"],
            _ => &[],
        });
        let mut text = String::from("#version 450\n");
        let always = ["GL_EXT_control_flow_attributes", "GL_EXT_spirv_intrinsics", "GL_KHR_memory_scope_semantics"];
        text.extend(extensions.chain(&always).map(|name| format!("#extension {name} : require\n")));
        if self.samples {
            text += "#extension GL_EXT_samplerless_texture_functions : require\n";
        }
        let mode = |name: &str, capability: u32, mode: u32, bits: u32| {
            let needs = format!("extensions = [\"SPV_KHR_float_controls\"], capabilities = [{capability}]");
            format!("spirv_execution_mode({needs}, {mode}, {bits}); // {name}\n")
        };
        if dispatch.needs(Feature::PreserveNan) {
            text += &mode("SignedZeroInfNanPreserve", 4466, 4461, 32);
        }
        if interface.converts_halves {
            text += &mode("RoundingModeRTE", 4467, 4462, 16);
        }
        text += &format!("layout(local_size_x = {}) in;\n", self.requires.limits.invocations);
        let (slots, after) =
            (interface.slots.len().max(1), dispatch.repeats.as_ref().map_or("", |_| "int repetition; "));
        text += &format!("layout(push_constant) uniform Slots {{ uvec2 slots[{slots}]; {after}}};\n");
        if let vectors @ 1.. = interface.size_vectors {
            text += &format!("layout(binding = 0) uniform Sizes {{ ivec4 sizes[{vectors}]; }};\n");
        }
        text
    }

    /// The storage images come first, and then the sampled ones.
    fn declare_images(&mut self, textures: &[Option<Slice>]) {
        let (limits, written) = (&mut self.requires.limits, &self.dispatch.interface.slots);
        let is_sampled = |&(slot, slice): &(usize, Slice)| slice.is_sampled(written[slot]);
        let mut images: Vec<_> =
            textures.iter().enumerate().filter_map(|(slot, &slice)| Some((slot, slice?))).collect();
        images.sort_by_key(is_sampled);
        limits.storage_images = images.iter().filter(|image| !is_sampled(image)).count() as u32;
        self.samples = images.iter().any(is_sampled);
        for (binding, (slot, slice)) in (1 + limits.storage_buffers..).zip(images) {
            limits.image_extent = limits.image_extent.max(slice.width).max(slice.height);
            self.declarations.insert(texture::declare(slot, binding, slice, written[slot]));
        }
    }

    fn buffer_body(&mut self, slot: usize, accessor: Accessor) -> String {
        match accessor {
            Accessor::Read(bits) => self.on_unit(slot, bits, "at", |unit| format!("return {unit};")),
            Accessor::AtomicRead => {
                self.on_unit(slot, 32, "at", |unit| format!("return atomicLoad({unit}, gl_ScopeDevice, 0, 0);"))
            }
            Accessor::AtomicAdd => self.on_unit(slot, 32, "at", |unit| format!("return atomicAdd({unit}, value);")),
            Accessor::CompareAndSwap => {
                self.on_unit(slot, 32, "at", |unit| format!("return atomicCompSwap({unit}, expected, value);"))
            }
            Accessor::Raise => self.on_unit(slot, 32, "0", |unit| format!("atomicMax({unit}, value);")),
            Accessor::Write(bits @ 32..) => self.on_unit(slot, bits, "at", |unit| format!("{unit} = value;")),
            Accessor::Write(bits) if self.dispatch.narrow_stores => {
                self.requires.features.push(if bits == 8 { Feature::Storage8 } else { Feature::Storage16 });
                self.on_unit(slot, bits, "at", |unit| format!("{unit} = {}(value);", unit_type(bits)))
            }
            // Other invocations may be writing the rest of the word.
            Accessor::Write(bits) => {
                let mask =
                    format!("uint shift = (at & {}) * {bits}, mask = {}u << shift; ", 32 / bits - 1, (1 << bits) - 1);
                let merge = |unit: &str| format!("atomicAnd({unit}, ~mask); atomicOr({unit}, value << shift & mask);");
                mask + &self.on_unit(slot, 32, &format!("at >> {}", (32 / bits).ilog2()), merge)
            }
        }
    }

    /// Whether these slots are declared with more than one type of unit, and so have views that alias.
    fn has_several_views(&self, slots: &[u32]) -> bool {
        let unit_bits = |accessor: Accessor| match accessor {
            Accessor::Read(bits) => bits,
            Accessor::Write(bits) if bits >= 32 || self.dispatch.narrow_stores => bits,
            _ => 32,
        };
        let used = self.dispatch.interface.accessors.iter().filter(|(slot, _)| slots.contains(&(*slot as u32)));
        used.map(|&(_, accessor)| unit_bits(accessor)).collect::<BTreeSet<_>>().len() > 1
    }

    /// The statements that `act` makes of the slot's unit number `at`.
    fn on_unit(&mut self, slot: usize, bits: i64, at: &str, act: impl Fn(&str) -> String) -> String {
        let (ty, bytes) = (unit_type(bits), bits / 8);
        let is_written = |slot: &u32| self.dispatch.interface.slots[*slot as usize];
        let is_coherent = |slot: &u32| self.dispatch.interface.coherent.contains(&(*slot as usize));
        let Some(number) = self.bindings.iter().position(|binding| binding.slots.contains(&(slot as u32))) else {
            let (name, access) = match &(slot as u32) {
                slot if is_coherent(slot) => ("Message", "coherent "),
                slot if is_written(slot) => ("Target", ""),
                _ => ("Source", "readonly "),
            };
            let (kind, sole) = if self.has_several_views(&[slot as u32]) { ("Aliased", "") } else { ("", "restrict ") };
            self.declarations.insert(format!(
                "layout(buffer_reference, buffer_reference_align = {bytes}) {sole}{access}buffer {kind}{name}{bits} {{ {ty} units[]; }};\n"
            ));
            return act(&format!("{kind}{name}{bits}(slots[{slot}]).units[uint({at})]"));
        };
        let bound = &self.bindings[number];
        let first = 1 + self.bindings[..number].iter().map(|binding| binding.pages).sum::<u32>();
        let access = match bound.slots.iter().any(is_written) {
            // SPIR-V's Aliased, for which GLSL has no word.
            true if self.has_several_views(&bound.slots) => "spirv_decorate(20) ",
            true => "",
            false => "readonly ",
        };
        let access = format!("{access}{}", if bound.slots.iter().any(is_coherent) { "coherent " } else { "" });
        let per_page = PAGE_BYTES / bytes as u64;
        let mut text = format!("uint unit = slots[{slot}].x / {bytes}u + uint({at}); ");
        for page in 0..bound.pages {
            let (binding, name) = (first + page, format!("units{bits}_{}", first + page));
            self.declarations
                .insert(format!("layout(binding = {binding}) {access}buffer Of_{name} {{ {ty} {name}[]; }};\n"));
            let statements = act(&format!("{name}[unit - {}u]", u64::from(page) * per_page));
            text += &if page + 1 < bound.pages {
                format!("if (unit < {}u) {{ {statements} }} else ", u64::from(page + 1) * per_page)
            } else {
                format!("{{ {statements} }}")
            };
        }
        text
    }
}
