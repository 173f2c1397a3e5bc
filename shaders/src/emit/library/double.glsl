// f64 functions, of which GLSL has only arithmetic and square roots.

bool is_lowest_f64(double x) { return unpackDouble2x32(x) == uvec2(0u, 0xfff00000u); }

bool is_finite_f64(double x) { return (unpackDouble2x32(x).y & 0x7ff00000u) != 0x7ff00000u; }

bool is_nan_f64(double x) { return !is_finite_f64(x) && (unpackDouble2x32(x) & uvec2(~0u, 0xfffffu)) != uvec2(0u); }

double nan_f64() { return packDouble2x32(uvec2(0u, 0x7ff80000u)); }

double infinity_f64() { return packDouble2x32(uvec2(0u, 0x7ff00000u)); }

double signed_like(double x, double sign_source) {
    return packDouble2x32(unpackDouble2x32(x) & uvec2(~0u, 0x7fffffffu) | unpackDouble2x32(sign_source) & uvec2(0u, 0x80000000u));
}

// On lavapipe, `abs` keeps the sign of a sum with a literal infinity.
double abs_f64(double x) { return signed_like(x, 0.0lf); }

double two_to_the(int power) { return packDouble2x32(uvec2(0u, uint(power + 1023) << 20)); }

// Some drivers round a double's ties upward, even in `roundEven`.
double round_f64(double x) {
    if (!is_finite_f64(x)) return x;
    precise double below = floor(abs_f64(x)), fraction = abs_f64(x) - below;
    bool odd = floor(below * 0.5lf) * 2.0lf != below;
    return signed_like(fraction > 0.5lf || (fraction == 0.5lf && odd) ? below + 1.0lf : below, x);
}

double min_f64(double a, double b) { return a < b || is_nan_f64(a) ? a : b; }

double max_f64(double a, double b) { return a > b || is_nan_f64(a) ? a : b; }

double div_f64(double a, double b) { return a / b; }

double sqrt_f64(double x) { return x < 0.0lf ? nan_f64() : is_finite_f64(x) ? sqrt(x) : x; }

double rsqrt_f64(double x) { return 1.0lf / sqrt_f64(x); }

// Subtracts the divisor's doublings from the largest down, each of which is exact.
double rem_f64(double a, double b) {
    if (!is_finite_f64(a) || is_nan_f64(b) || b == 0.0lf) return nan_f64();
    precise double rest = abs_f64(a), multiple = abs_f64(b);
    if (rest < multiple) return a;
    while (multiple <= rest - multiple) multiple *= 2.0lf;
    for (; multiple >= abs_f64(b); multiple *= 0.5lf) rest -= rest >= multiple ? multiple : 0.0lf;
    return signed_like(rest, a);
}

double mod_f64(double a, double b) {
    double remainder = rem_f64(a, b);
    return remainder != 0.0lf && (remainder < 0.0lf) != (b < 0.0lf) ? remainder + b : remainder;
}

double floor_div_f64(double a, double b) {
    if (b == 0.0lf) return a / b;
    precise double remainder = rem_f64(a, b), quotient = (a - remainder) / b;
    if (remainder != 0.0lf && (remainder < 0.0lf) != (b < 0.0lf)) quotient -= 1.0lf;
    precise double whole = is_finite_f64(quotient) ? floor(quotient) : quotient;
    return quotient == 0.0lf ? signed_like(0.0lf, a / b) : quotient - whole > 0.5lf ? whole + 1.0lf : whole;
}

// exp(x) - 1 for x in -0.5..0.5.
double small_expm1(double x) {
    double series = 1.0lf;
    [[unroll]] for (int term = 16; term > 1; term--) series = 1.0lf + series * x / double(term);
    return x * series;
}

double exp_f64(double x) {
    if (is_nan_f64(x)) return x;
    precise double bounded = abs_f64(x) < 800.0lf ? x : signed_like(800.0lf, x), power = roundEven(bounded * 1.4426950408889634lf);
    precise double rest = bounded - power * 0.6931471803691238lf - power * 1.9082149292705877e-10lf;
    precise double result = (1.0lf + small_expm1(rest)) * two_to_the(int(power) / 2) * two_to_the(int(power) - int(power) / 2);
    return result;
}

double expm1_f64(double x) { return abs_f64(x) < 0.5lf ? small_expm1(x) : exp_f64(x) - 1.0lf; }

// log(1 + x) for x in -0.3..0.42.
double small_log1p(double x) {
    double s = x / (2.0lf + x), series = 0.0lf;
    [[unroll]] for (int term = 11; term > 0; term--) series = s * s * (2.0lf / double(2 * term + 1) + series);
    return x - s * (x - series);
}

double log_f64(double x) {
    if (x == 0.0lf) return -infinity_f64();
    if (x < 0.0lf) return nan_f64();
    if (!is_finite_f64(x)) return x;
    int boost = x < 1e-300lf ? 100 : 0;
    uvec2 bits = unpackDouble2x32(x * two_to_the(boost));
    int power = (int(bits.y) - 0x3fe6a09e) >> 20;
    precise double whole = double(power - boost), fraction = packDouble2x32(uvec2(bits.x, bits.y - uint(power << 20))) - 1.0lf;
    precise double result = whole * 0.6931471803691238lf + (small_log1p(fraction) + whole * 1.9082149292705877e-10lf);
    return result;
}

double log1p_f64(double x) { return x > -0.29lf && x < 0.41lf ? small_log1p(x) : log_f64(1.0lf + x); }

double sigmoid_f64(double x) {
    double small = exp_f64(-abs_f64(x));
    return (x < 0.0lf ? small : 1.0lf) / (1.0lf + small);
}

double tanh_f64(double x) {
    double fall = expm1_f64(-2.0lf * abs_f64(x));
    return signed_like(fall / (2.0lf + fall), x);
}

uvec2 f64_to_u64(double x) {
    if (is_nan_f64(x) || x < 1.0lf) return uvec2(0u);
    if (x >= two_to_the(64)) return uvec2(~0u);
    precise double high = floor(x * two_to_the(-32)), low = x - high * two_to_the(32);
    return uvec2(uint(low), uint(high));
}

uvec2 f64_to_i64(double x) { return saturate_i64(f64_to_u64(abs_f64(x)), x < 0.0lf); }

double u64_to_f64(uvec2 a) { return double(a.y) * two_to_the(32) + double(a.x); }

double i64_to_f64(uvec2 a) { return double(int(a.y)) * two_to_the(32) + double(a.x); }

uvec2 key_of_f64(double x) {
    uvec2 bits = unpackDouble2x32(x), magnitude = uvec2(bits.x, bits.y & 0x7fffffffu), zero = uvec2(0u, 0x80000000u);
    return is_nan_f64(x) ? uvec2(~0u) : is_negative(bits) ? sub_64(zero, magnitude) : add_64(zero, magnitude);
}
