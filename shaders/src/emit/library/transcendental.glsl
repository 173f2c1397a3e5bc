// Functions that GLSL lacks, or whose built-in form is too rough: log near 1, sin and cos beyond pi, tanh of a large
// value, pow of a negative base. Polynomials are Taylor series unless they say otherwise.

// The last test passes from -104 down to -inf, and fails on NaN.
float exp_f32(float x) {
    float power = mix(mix(exp(x), infinity_f32(), x >= 88.72284), x, is_nan_f32(x));
    return mix(power, 0.0, floatBitsToUint(x) - 0xc2d00000u <= 0x3cb00000u);
}

float expm1_f32(float x) {
    float series = 1.0 + x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x * (1.0 / 720 + x * (1.0 / 5040 + x / 40320))))));
    return abs(x) < 0.5 ? x * series : exp_f32(x) - 1.0;
}

// log(1 + x) for x in -0.3..0.42, as twice the inverse hyperbolic tangent of x / (2 + x).
float log_near_one(float x) {
    float s = x / (2.0 + x), t = s * s;
    return x - s * (x - t * (2.0 / 3 + t * (2.0 / 5 + t * (2.0 / 7 + t * (2.0 / 9)))));
}

float log_f32(float x) {
    if (x == 0.0) return -infinity_f32();
    if (x < 0.0) return nan_f32();
    if (!is_finite_f32(x)) return x;
    bool denormal = floatBitsToUint(x) < 0x800000u;
    int bits = floatBitsToInt(denormal ? float(floatBitsToUint(x)) : x), power = (bits - 0x3f3504f3) >> 23;
    precise float whole = float(power - (denormal ? 149 : 0)), fraction = intBitsToFloat(bits - (power << 23)) - 1.0;
    precise float result = whole * 0.693145751953125 + (log_near_one(fraction) + whole * 1.42860682e-6);
    return result;
}

float log1p_f32(float x) { return x > -0.29 && x < 0.41 ? log_near_one(x) : log_f32(1.0 + x); }

float sigmoid_f32(float x) {
    float small = mix(0.0, exp(-abs(x)), abs(x) < 104.0);
    return mix(mix(1.0, small, x < 0.0) / (1.0 + small), x, is_nan_f32(x));
}

float tanh_f32(float x) {
    float t = x * x, small = exp(-2.0 * size_up_to(x, 20.0));
    float series = 1.0 + t * (-1.0 / 3 + t * (2.0 / 15 + t * (-17.0 / 315 + t * (62.0 / 2835 - t * (1382.0 / 155925)))));
    return abs(x) >= 0.35 ? with_sign_of(1.0 - 2.0 * small / (1.0 + small), x) : x * series;
}

// Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7.
float erf_beside_one(float x) {
    float size = size_up_to(x, 8.0), t = 1.0 / (1.0 + 0.3275911 * size);
    float tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return is_nan_f32(x) ? x : with_sign_of(1.0 - tail * exp(-size * size), x);
}

// Near zero, a series keeps the error small beside the result itself.
float erf_f32(float x) {
    float s = x * x;
    float series = 1.0 + s * (-1.0 / 3 + s * (1.0 / 10 + s * (-1.0 / 42 + s * (1.0 / 216 - s / 1320))));
    return abs(x) >= 0.5 ? erf_beside_one(x) : 1.1283791671 * x * series;
}

// 32 bits of 2 / pi, the first of them `skipped` places after the point. There are zeros before the point.
uint two_over_pi(int skipped) {
    const uint words[9] = uint[](0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu, 0u);
    int at = skipped + 32;
    return words[at >> 5] << (at & 31) | words[(at >> 5) + 1] >> 1 >> (31 - (at & 31));
}

// sin(|x| + turns * pi / 2). The angle is reduced in integers, by only those bits of 2 / pi that reach its fraction.
float turned_sine(float x, int turns) {
    if (!is_finite_f32(x)) return nan_f32();
    float angle = abs(x);
    if (angle > 0.78) {
        uint mantissa = floatBitsToUint(x) & 0x7fffffu | 0x800000u, carry, unused;
        int skipped = int(magnitude_bits(x) >> 23) - 152;
        umulExtended(mantissa, two_over_pi(skipped + 64), carry, unused);
        uvec2 quarters = mul_64(uvec2(mantissa, 0u), uvec2(two_over_pi(skipped + 32), two_over_pi(skipped)));
        quarters = add_64(quarters, uvec2(carry, 0u));
        turns += int((quarters.y + 0x20000000u) >> 30);
        angle = i64_to_f32(shift_left_64(quarters, uvec2(2u, 0u))) * 8.51530395e-20;
    }
    float t = angle * angle;
    float sine = angle + angle * t * (-1.0 / 6 + t * (1.0 / 120 + t * (-1.0 / 5040 + t / 362880)));
    float cosine = 1.0 + t * (-0.5 + t * (1.0 / 24 + t * (-1.0 / 720 + t * (1.0 / 40320 - t / 3628800))));
    float result = (turns & 1) == 0 ? sine : cosine;
    return (turns & 2) == 0 ? result : -result;
}

float sin_f32(float x) { return uintBitsToFloat(floatBitsToUint(turned_sine(x, 0)) ^ floatBitsToUint(x) & 0x80000000u); }

float cos_f32(float x) { return turned_sine(x, 1); }

float atan2_f32(float y, float x) {
    if (is_nan_f32(x) || is_nan_f32(y)) return nan_f32();
    float least = size_up_to(x, y), most = max_f32(abs(x), abs(y));
    float ratio = most == 0.0 ? 0.0 : least == most ? 1.0 : div_f32(least, most);
    // Past tan(pi / 8), measure from the diagonal instead.
    bool steep = ratio > 0.41421356;
    float r = steep ? (ratio - 1.0) / (ratio + 1.0) : ratio, t = r * r, series = 0.0;
    [[unroll]] for (int term = 8; term > 0; term--) series = t * (1.0 / float(2 * term + 1) - series);
    float angle = r - r * series + (steep ? 0.78539816 : 0.0);
    if (abs(y) > abs(x)) angle = 1.57079633 - angle;
    return with_sign_of(floatBitsToInt(x) < 0 ? 3.14159265 - angle : angle, y);
}

float pow_f32(float base, float power) {
    if (power == 0.0 || base == 1.0) return 1.0;
    if (is_nan_f32(base) || is_nan_f32(power)) return nan_f32();
    bool whole = !is_finite_f32(power) || power == trunc(power), odd = whole && abs(power) < 16777216.0 && (int(power) & 1) != 0;
    if (base < 0.0 && is_finite_f32(base) && !whole) return nan_f32();
    precise float size = abs(base), result = 1.0;
    if (whole && abs(power) <= 32.0 && (power > 0.0 || (size > 0.0625 && size < 16.0 && power > -32.0))) {
        // Small whole powers of whole numbers must come out whole.
        for (int left = int(abs(power)); left != 0; left >>= 1, size *= size) result *= (left & 1) != 0 ? size : 1.0;
        if (power < 0.0) result = div_f32(1.0, result);
    } else if (size == 2.0 && abs(power) < 200.0) {
        // In two factors, which are both normal.
        int first = int(power) / 2;
        result = ldexp(1.0, first) * (whole ? ldexp(1.0, int(power) - first) : exp2(power - float(first)));
    } else if (size != 1.0) {
        result = exp_f32(power * log_f32(size));
    }
    return odd ? with_sign_of(result, base) : result;
}
