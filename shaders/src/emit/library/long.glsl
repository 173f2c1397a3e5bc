// 64-bit integers as pairs of words, low first, so that they need no device feature.

uvec2 widen_i32(int a) { return uvec2(a, a >> 31); }

// An index that does not fit an int is out of range for every axis.
int index_from_i64(uvec2 index) { return widen_i32(int(index.x)) == index ? int(index.x) : 0x7fffffff; }

int index_from_u64(uvec2 index) { return index.y == 0u ? index_from_u32(index.x) : 0x7fffffff; }

uvec2 add_64(uvec2 a, uvec2 b) { return uvec2(a.x + b.x, a.y + b.y + uint(a.x + b.x < a.x)); }

uvec2 sub_64(uvec2 a, uvec2 b) { return uvec2(a.x - b.x, a.y - b.y - uint(a.x < b.x)); }

uvec2 neg_64(uvec2 a) { return sub_64(uvec2(0u), a); }

uvec2 mul_64(uvec2 a, uvec2 b) {
    uint high, low;
    umulExtended(a.x, b.x, high, low);
    return uvec2(low, high + a.x * b.y + a.y * b.x);
}

bool is_negative(uvec2 a) { return int(a.y) < 0; }

uvec2 abs_i64(uvec2 a) { return is_negative(a) ? neg_64(a) : a; }

bool less_u64(uvec2 a, uvec2 b) { return a.y != b.y ? a.y < b.y : a.x < b.x; }

bool less_i64(uvec2 a, uvec2 b) { return a.y != b.y ? int(a.y) < int(b.y) : a.x < b.x; }

uvec2 min_u64(uvec2 a, uvec2 b) { return less_u64(a, b) ? a : b; }

uvec2 max_u64(uvec2 a, uvec2 b) { return less_u64(a, b) ? b : a; }

uvec2 min_i64(uvec2 a, uvec2 b) { return less_i64(a, b) ? a : b; }

uvec2 max_i64(uvec2 a, uvec2 b) { return less_i64(a, b) ? b : a; }

uvec2 shift_left_64(uvec2 a, uvec2 count) {
    if (count.y != 0u || count.x >= 64u) return uvec2(0u);
    uint n = count.x & 31u;
    return count.x >= 32u ? uvec2(0u, a.x << n) : uvec2(a.x << n, a.y << n | a.x >> 1 >> (31u - n));
}

uvec2 shift_right_u64(uvec2 a, uvec2 count) {
    if (count.y != 0u || count.x >= 64u) return uvec2(0u);
    uint n = count.x & 31u;
    return count.x >= 32u ? uvec2(a.y >> n, 0u) : uvec2(a.x >> n | a.y << 1 << (31u - n), a.y >> n);
}

uvec2 shift_right_i64(uvec2 a, uvec2 count) { return is_negative(a) ? ~shift_right_u64(~a, count) : shift_right_u64(a, count); }

int top_bit(uvec2 a) { return a.y != 0u ? 32 + findMSB(a.y) : findMSB(a.x); }

// The quotient, then the remainder.
uvec4 divide_u64(uvec2 a, uvec2 b) {
    if (b == uvec2(0u)) return uvec4(0u);
    if ((a.y | b.y) == 0u) return uvec4(div_u32(a.x, b.x), 0u, rem_u32(a.x, b.x), 0u);
    uvec2 quotient = uvec2(0u);
    for (int bit = top_bit(a) - top_bit(b); bit >= 0; bit--) {
        uvec2 multiple = shift_left_64(b, uvec2(bit, 0));
        if (less_u64(a, multiple)) continue;
        a = sub_64(a, multiple);
        quotient |= shift_left_64(uvec2(1u, 0u), uvec2(bit, 0));
    }
    return uvec4(quotient, a);
}

uvec2 div_u64(uvec2 a, uvec2 b) { return divide_u64(a, b).xy; }

uvec2 rem_u64(uvec2 a, uvec2 b) { return divide_u64(a, b).zw; }

uvec2 div_i64(uvec2 a, uvec2 b) {
    uvec2 magnitude = div_u64(abs_i64(a), abs_i64(b));
    return is_negative(a ^ b) ? neg_64(magnitude) : magnitude;
}

uvec2 rem_i64(uvec2 a, uvec2 b) {
    uvec2 magnitude = rem_u64(abs_i64(a), abs_i64(b));
    return is_negative(a) ? neg_64(magnitude) : magnitude;
}

uvec2 floor_div_i64(uvec2 a, uvec2 b) {
    return sub_64(div_i64(a, b), uvec2(is_negative(a ^ b) && rem_i64(a, b) != uvec2(0u), 0u));
}

uvec2 mod_i64(uvec2 a, uvec2 b) {
    uvec2 remainder = rem_i64(a, b);
    return is_negative(a ^ b) && remainder != uvec2(0u) ? add_64(remainder, b) : remainder;
}

uvec2 pow_u64(uvec2 base, uvec2 power) {
    uvec2 result = uvec2(1u, 0u);
    for (; power != uvec2(0u); power = shift_right_u64(power, uvec2(1u, 0u)), base = mul_64(base, base)) {
        if ((power.x & 1u) != 0u) result = mul_64(result, base);
    }
    return result;
}

uvec2 pow_i64(uvec2 base, uvec2 power) {
    if (!is_negative(power)) return pow_u64(base, power);
    return abs_i64(base) != uvec2(1u, 0u) ? uvec2(0u) : (power.x & 1u) != 0u ? base : uvec2(1u, 0u);
}
