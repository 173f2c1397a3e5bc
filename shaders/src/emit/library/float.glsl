// Exact float ops. Special values are tested by their bits, which no driver may optimise away. GLSL's exponentials,
// roots and roundings are not promised to take or give an infinity or NaN, so their results for those are never used.

uint magnitude_bits(float x) { return floatBitsToUint(x) & 0x7fffffffu; }

bool is_nan_f32(float x) { return magnitude_bits(x) > 0x7f800000u; }

bool is_finite_f32(float x) { return magnitude_bits(x) < 0x7f800000u; }

bool is_lowest_f32(float x) { return floatBitsToUint(x) == 0xff800000u; }

float nan_f32() { return uintBitsToFloat(0x7fc00000u); }

float infinity_f32() { return uintBitsToFloat(0x7f800000u); }

float with_sign_of(float x, float sign_source) { return uintBitsToFloat(magnitude_bits(x) | floatBitsToUint(sign_source) & 0x80000000u); }

// NaN counts as beyond the limit.
float size_up_to(float x, float limit) { return uintBitsToFloat(min(magnitude_bits(x), magnitude_bits(limit))); }

float min_f32(float a, float b) { return a < b || is_nan_f32(a) ? a : b; }

float max_f32(float a, float b) { return a > b || is_nan_f32(a) ? a : b; }

// Rounds away the low bits of the mantissa, ties to even.
float round_mantissa(float x, int dropped) {
    uint bits = floatBitsToUint(x), low = (1u << dropped) - 1u;
    return is_nan_f32(x) ? nan_f32() : uintBitsToFloat((bits + (low >> 1) + (bits >> dropped & 1u)) & ~low);
}

float round_to_bf16(float x) { return round_mantissa(x, 16); }

float round_to_f16(float x) {
    // Below 2^-14, halves are multiples of 2^-24.
    precise float rounded = abs(x) < 6.103515625e-5 ? roundEven(x * 16777216.0) * 5.9604644775390625e-8 : round_mantissa(x, 13);
    return with_sign_of(abs(rounded) > 65504.0 ? infinity_f32() : rounded, x);
}

// packHalf2x16 may round either way, and lose an infinity. Here each size is scaled until a half's last place is 1,
// rounded, and added to its exponent's bits. 65,536 then has the bits of infinity, and above it lie the NaNs'.
uint round_to_halves(vec2 pair) {
    uvec2 bits = floatBitsToUint(pair), sizes = bits & 0x7fffffffu;
    sizes = mix(min(sizes, 0x47800000u), max(sizes & 0x47ffe000u, 0x47802000u), greaterThan(sizes, uvec2(0x7f800000u)));
    uvec2 exponents = max(sizes & 0x7f800000u, 0x38800000u);
    uvec2 halves = uvec2(roundEven(uintBitsToFloat(sizes) * uintBitsToFloat(0x84000000u - exponents))) + (exponents - 0x38800000u >> 13);
    halves |= bits >> 16 & 0x8000u;
    return halves.x | halves.y << 16;
}

// The low half of a word. Unlike unpackHalf2x16, this keeps the bits of a NaN.
float widen_half(uint word) {
    return (word & 0x7c00u) == 0x7c00u ? uintBitsToFloat((word & 0x8000u) << 16 | 0x7f800000u | (word & 0x3ffu) << 13) : unpackHalf2x16(word).x;
}

// round_to_halves, for a shader that has float16_t and has asked for rounding to nearest even.
uint convert_to_halves(vec2 pair) { return packFloat2x16(f16vec2(pair)); }

// c - a * b with no rounding of the product, whether or not the device fuses: each half has twelve bits.
float exact_residual(float c, float a, float b) {
    float a_high = uintBitsToFloat(floatBitsToUint(a) & 0xfffff000u), b_high = uintBitsToFloat(floatBitsToUint(b) & 0xfffff000u);
    precise float a_low = a - a_high, b_low = b - b_high;
    precise float residual = fma(-a_low, b_low, fma(-a_low, b_high, fma(-a_high, b_low, fma(-a_high, b_high, c))));
    return residual;
}

// Vulkan allows 2.5 ULP, which would make 6 / 3 less than 2. One correction rounds the quotient properly.
float div_f32(float a, float b) {
    // Some devices give zero for a divisor above 2^126.
    precise float scale = abs(b) > 1e37 ? 0.0625 : 1.0, dividend = a * scale, divisor = b * scale;
    precise float rough = dividend / divisor, correction = exact_residual(dividend, rough, divisor) / divisor;
    precise float corrected = rough + correction;
    // The low halves of smaller values are denormals, which may be flushed.
    return is_finite_f32(corrected) && min(abs(rough), min(abs(a), abs(b))) > 1e-30 ? corrected : rough;
}

float sqrt_f32(float x) {
    precise float rough = sqrt(x), corrected = rough + exact_residual(x, rough, rough) / (2.0 * rough);
    return x < 0.0 ? nan_f32() : !is_finite_f32(x) ? x : x > 1e-30 && is_finite_f32(corrected) ? corrected : rough;
}

// `mix` selects, where `?:` around a call would branch, and keep a driver from overlapping the loads beside it.
float rsqrt_f32(float x) {
    uint bits = floatBitsToUint(x);
    float root = mix(mix(nan_f32(), 0.0, bits == 0x7f800000u), inversesqrt(x), bits < 0x7f800000u);
    return mix(root, with_sign_of(infinity_f32(), x), x == 0.0);
}

// Long division of the mantissas, eight bits at a time.
float rem_f32(float a, float b) {
    if (!is_finite_f32(a) || is_nan_f32(b) || magnitude_bits(b) == 0u) return nan_f32();
    if (magnitude_bits(a) < magnitude_bits(b)) return a;
    uvec2 bits = uvec2(magnitude_bits(a), magnitude_bits(b)), exponents = max(bits >> 23, 1u);
    uvec2 mantissas = bits - ((exponents - 1u) << 23);
    uint rest = mantissas.x % mantissas.y;
    for (int left = int(exponents.x - exponents.y); left > 0; left -= 8) rest = (rest << min(left, 8)) % mantissas.y;
    if (rest == 0u) return with_sign_of(0.0, a);
    uint shift = min(uint(23 - findMSB(rest)), exponents.y - 1u);
    return with_sign_of(uintBitsToFloat((rest << shift) + ((exponents.y - 1u - shift) << 23)), a);
}

float mod_f32(float a, float b) {
    precise float remainder = rem_f32(a, b), moved = remainder + b;
    return remainder != 0.0 && (remainder < 0.0) != (b < 0.0) ? moved : remainder;
}

float floor_div_f32(float a, float b) {
    if (b == 0.0) return div_f32(a, b);
    precise float remainder = rem_f32(a, b), quotient = div_f32(a - remainder, b);
    if (remainder != 0.0 && (remainder < 0.0) != (b < 0.0)) quotient -= 1.0;
    precise float whole = is_finite_f32(quotient) ? floor(quotient) : quotient;
    return quotient == 0.0 ? with_sign_of(0.0, a / b) : quotient - whole > 0.5 ? whole + 1.0 : whole;
}

uvec2 f32_to_u64(float x) {
    if (is_nan_f32(x) || x < 1.0) return uvec2(0u);
    if (x < 4294967296.0) return uvec2(uint(x), 0u);
    uint bits = floatBitsToUint(x);
    return bits >= 0x5f800000u ? uvec2(~0u) : shift_left_64(uvec2(bits & 0x7fffffu | 0x800000u, 0u), uvec2((bits >> 23) - 150u, 0u));
}

uvec2 saturate_i64(uvec2 magnitude, bool negative) {
    return negative ? neg_64(min_u64(magnitude, uvec2(0u, 0x80000000u))) : min_u64(magnitude, uvec2(~0u, 0x7fffffffu));
}

uvec2 f32_to_i64(float x) { return magnitude_bits(x) < 0x4f000000u ? widen_i32(int(x)) : saturate_i64(f32_to_u64(abs(x)), x < 0.0); }

// The bits that are shifted out are kept as one, so that the result is rounded once.
float u64_to_f32(uvec2 a) {
    uvec2 shift = uvec2(max(top_bit(a) - 30, 0), 0), kept = shift_right_u64(a, shift);
    return ldexp(float(int(kept.x) | int(shift_left_64(kept, shift) != a)), int(shift.x));
}

float i64_to_f32(uvec2 a) { return is_negative(a) ? -u64_to_f32(neg_64(a)) : u64_to_f32(a); }

// An integer that orders as the float does. NaN is the greatest, and the zeros are equal.
uint key_of_f32(float x) {
    uint magnitude = magnitude_bits(x);
    return is_nan_f32(x) ? ~0u : floatBitsToInt(x) < 0 ? 0x80000000u - magnitude : 0x80000000u + magnitude;
}
