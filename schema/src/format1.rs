//! Mends what the compiler of format 1 left to chance, as such a program is read. docs/format.md lists the faults.

use std::collections::HashSet;

use latite_ir::DType;

use crate::spirv::*;
use crate::{LEAST_SUBGROUP, Program, Segment, Shader};

// Instructions of GLSL.std.450, the only extended set that format 1 uses.
const ROUND_EVEN: u32 = 2;
const INVERSE_SQRT: u32 = 32;
const UNSIGNED_MIN: u32 = 38;
const UNSIGNED_MAX: u32 = 41;
const PACK_HALVES: u32 = 58;

const OP_TYPE_BOOL: u32 = 20;
const OP_TYPE_INT: u32 = 21;
const OP_TYPE_VECTOR: u32 = 23;
const OP_CONSTANT_COMPOSITE: u32 = 44;
const OP_EXTENDED: u32 = 12;
const OP_LOAD: u32 = 61;
const OP_MEMBER_DECORATE: u32 = 72;
const OP_EXTRACT: u32 = 81;
const OP_TO_UNSIGNED: u32 = 109;
const OP_BITCAST: u32 = 124;
const OP_ADD: u32 = 128;
const OP_SUBTRACT: u32 = 130;
const OP_MULTIPLY: u32 = 133;
const OP_SELECT: u32 = 169;
const OP_GREATER: u32 = 172;
const OP_SHIFT_RIGHT: u32 = 194;
const OP_SHIFT_LEFT: u32 = 196;
const OP_OR: u32 = 197;
const OP_AND: u32 = 199;

const RESTRICT: u32 = 19;
const ALIASED: u32 = 20;
const NON_WRITABLE: u32 = 24;
const SUBGROUP_SIZE: u32 = 36;
/// The word of the header that is above every ID.
const BOUND: usize = 3;

impl Program {
    /// Makes a verified program of format 1 one that is right as format 2.
    #[doc(hidden)]
    pub fn mend_format_1(&mut self) {
        let specializations = self.methods.iter_mut().flat_map(|method| &mut method.plans);
        for segment in specializations.flat_map(|specialization| &mut specialization.segments) {
            let Segment::Vulkan(partition) = segment else { continue };
            for tensor in &mut partition.tensors {
                let stored = tensor.description.split('[').next().unwrap_or_default();
                tensor.dtype = crate::DTYPES.into_iter().find(|dtype: &DType| dtype.to_string() == stored);
            }
            for kernel in &mut partition.kernels {
                // These summed a quarter of a norm's squares. A variant without integer dot products follows them.
                let mut others = kernel.variants.clone();
                others.retain(|variant| {
                    !variant.name.starts_with("vector integer dot 32x")
                        || !calls(&self.shaders[variant.dispatches[0].shader as usize], INVERSE_SQRT)
                });
                if !others.is_empty() {
                    kernel.variants = others;
                }
            }
        }
        for shader in &mut self.shaders {
            shader.spirv = allow_aliases(&shader.spirv);
            if calls(shader, PACK_HALVES) {
                shader.spirv = replace_packing(&shader.spirv);
            }
        }
    }
}

impl Shader {
    /// Its code, with [`LEAST_SUBGROUP`] wherever it reads `gl_SubgroupSize`. Format 1 reads that only to know how far
    /// it may shuffle, and merges the rest in shared memory, so this is right however many more lanes are live.
    #[doc(hidden)]
    pub fn for_least_subgroups(&self) -> Vec<u32> {
        let mut module = Module { declarations: self.spirv[..HEADER_WORDS].to_vec(), functions: Vec::new() };
        let mut size = None;
        for (op, operands) in instructions(&self.spirv) {
            if let (OP_DECORATE, &[variable, BUILT_IN, SUBGROUP_SIZE]) = (op, operands) {
                size = Some(variable);
            }
            match (op, operands) {
                (OP_LOAD, &[ty, result, pointer, ..]) if size == Some(pointer) => {
                    push(&mut module.declarations, OP_CONSTANT, &[ty, result, LEAST_SUBGROUP]);
                }
                _ if op != OP_FUNCTION && module.functions.is_empty() => push(&mut module.declarations, op, operands),
                _ => push(&mut module.functions, op, operands),
            }
        }
        [module.declarations, module.functions].concat()
    }
}

fn calls(shader: &Shader, function: u32) -> bool {
    instructions(&shader.spirv).any(|(op, operands)| op == OP_EXTENDED && operands.get(3) == Some(&function))
}

fn push(words: &mut Vec<u32>, op: u32, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | op);
    words.extend(operands);
}

/// One tensor may be written through views of several types, which format 1 declared to be apart.
fn allow_aliases(spirv: &[u32]) -> Vec<u32> {
    let (mut read_only, mut bindings, mut shared) = (HashSet::new(), HashSet::new(), HashSet::new());
    for instruction in instructions(spirv) {
        match instruction {
            (OP_MEMBER_DECORATE, &[block, _, NON_WRITABLE]) => drop(read_only.insert(block)),
            (OP_DECORATE, &[_, BINDING, binding]) if !bindings.insert(binding) => drop(shared.insert(binding)),
            _ => {}
        }
    }
    let mut mended = spirv[..HEADER_WORDS].to_vec();
    for (op, operands) in instructions(spirv) {
        match (op, operands) {
            (OP_MEMBER_DECORATE, &[block, _, RESTRICT]) if !read_only.contains(&block) => continue,
            (OP_DECORATE, &[view, BINDING, binding]) if shared.contains(&binding) => {
                push(&mut mended, OP_DECORATE, &[view, ALIASED]);
            }
            _ => {}
        }
        push(&mut mended, op, operands);
    }
    mended
}

/// A module being extended.
struct Module {
    /// The header, and all up to the first function.
    declarations: Vec<u32>,
    functions: Vec<u32>,
}

impl Module {
    fn new_id(&mut self) -> u32 {
        let id = self.declarations[BOUND];
        self.declarations[BOUND] = id.wrapping_add(1);
        id
    }

    /// SPIR-V forbids declaring such a type twice.
    fn ty(&mut self, op: u32, operands: &[u32]) -> u32 {
        let same = |(other, words): (u32, &[u32])| {
            words.split_first().filter(|it| (other, it.1) == (op, operands)).map(|it| *it.0)
        };
        let known = instructions(&self.declarations).find_map(same);
        known.unwrap_or_else(|| {
            let id = self.new_id();
            push(&mut self.declarations, op, &[&[id], operands].concat());
            id
        })
    }

    fn pair(&mut self, [scalar, vector]: [u32; 2], words: [u32; 2]) -> u32 {
        let [first, second, both] = [(); 3].map(|()| self.new_id());
        push(&mut self.declarations, OP_CONSTANT, &[scalar, first, words[0]]);
        push(&mut self.declarations, OP_CONSTANT, &[scalar, second, words[1]]);
        push(&mut self.declarations, OP_CONSTANT_COMPOSITE, &[vector, both, first, second]);
        both
    }

    fn compute(&mut self, op: u32, ty: u32, operands: &[u32]) -> u32 {
        let id = self.new_id();
        push(&mut self.functions, op, &[&[ty, id], operands].concat());
        id
    }
}

/// Replaces each `packHalf2x16`, which may truncate or lose an infinity, by the steps of today's `round_to_halves`.
fn replace_packing(spirv: &[u32]) -> Vec<u32> {
    let mut module = Module { declarations: spirv[..HEADER_WORDS].to_vec(), functions: Vec::new() };
    let mut rest = instructions(spirv).peekable();
    while let Some((op, operands)) = rest.next_if(|&(op, _)| op != OP_FUNCTION) {
        push(&mut module.declarations, op, operands);
    }
    let scalars: [(u32, &[u32]); 3] = [(OP_TYPE_INT, &[32, 0]), (OP_TYPE_FLOAT, &[32]), (OP_TYPE_BOOL, &[])];
    let [words @ [_, uvec2], [_, vec2], [_, bvec2]] = scalars.map(|(op, operands)| {
        let scalar = module.ty(op, operands);
        [scalar, module.ty(OP_TYPE_VECTOR, &[scalar, 2])]
    });
    let [magnitude, infinity, payload, least_nan, beyond, least, to_whole, sign, dropped, sign_places] =
        [0x7fff_ffff, 0x7f80_0000, 0x47ff_e000, 0x4780_2000, 0x4780_0000, 0x3880_0000, 0x8400_0000, 1 << 31, 13, 16]
            .map(|word| module.pair(words, [word; 2]));
    let places = module.pair(words, [0, 16]);

    for (op, operands) in rest {
        let (OP_EXTENDED, &[ty, result, set, PACK_HALVES, pair]) = (op, operands) else {
            push(&mut module.functions, op, operands);
            continue;
        };
        let mut compute = |op, ty, operands: &[u32]| module.compute(op, ty, operands);
        let bits = compute(OP_BITCAST, uvec2, &[pair]);
        let sizes = compute(OP_AND, uvec2, &[bits, magnitude]);
        let is_nan = compute(OP_GREATER, bvec2, &[sizes, infinity]);
        let nan = compute(OP_AND, uvec2, &[sizes, payload]);
        let nan = compute(OP_EXTENDED, uvec2, &[set, UNSIGNED_MAX, nan, least_nan]);
        let sizes = compute(OP_EXTENDED, uvec2, &[set, UNSIGNED_MIN, sizes, beyond]);
        let sizes = compute(OP_SELECT, uvec2, &[is_nan, nan, sizes]);
        let exponents = compute(OP_AND, uvec2, &[sizes, infinity]);
        let exponents = compute(OP_EXTENDED, uvec2, &[set, UNSIGNED_MAX, exponents, least]);

        let scales = compute(OP_SUBTRACT, uvec2, &[to_whole, exponents]);
        let factors = [sizes, scales].map(|bits| compute(OP_BITCAST, vec2, &[bits]));
        let scaled = compute(OP_MULTIPLY, vec2, &factors);
        let whole = compute(OP_EXTENDED, vec2, &[set, ROUND_EVEN, scaled]);
        let mantissas = compute(OP_TO_UNSIGNED, uvec2, &[whole]);

        let exponents = compute(OP_SUBTRACT, uvec2, &[exponents, least]);
        let exponents = compute(OP_SHIFT_RIGHT, uvec2, &[exponents, dropped]);
        let halves = compute(OP_ADD, uvec2, &[mantissas, exponents]);
        let signs = compute(OP_AND, uvec2, &[bits, sign]);
        let signs = compute(OP_SHIFT_RIGHT, uvec2, &[signs, sign_places]);
        let halves = compute(OP_OR, uvec2, &[halves, signs]);
        let halves = compute(OP_SHIFT_LEFT, uvec2, &[halves, places]);
        let [low, high] = [0, 1].map(|index| compute(OP_EXTRACT, ty, &[halves, index]));
        push(&mut module.functions, OP_OR, &[ty, result, low, high]);
    }
    [module.declarations, module.functions].concat()
}
