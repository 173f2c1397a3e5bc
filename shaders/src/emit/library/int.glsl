// 32-bit integer ops that GLSL leaves undefined somewhere. Dividing by zero gives zero.

uint div_u32(uint a, uint b) { return b == 0u ? 0u : a / max(b, 1u); }

uint rem_u32(uint a, uint b) { return b == 0u ? 0u : a % max(b, 1u); }

int div_i32(int a, int b) {
    int magnitude = int(div_u32(uint(a < 0 ? -a : a), uint(b < 0 ? -b : b)));
    return (a ^ b) < 0 ? -magnitude : magnitude;
}

int rem_i32(int a, int b) { return b == 0 ? 0 : a - div_i32(a, b) * b; }

int floor_div_i32(int a, int b) { return div_i32(a, b) - int((a ^ b) < 0 && rem_i32(a, b) != 0); }

int mod_i32(int a, int b) { return b == 0 ? 0 : a - floor_div_i32(a, b) * b; }

uint shift_left_u32(uint a, uint count) { return count < 32u ? a << (count & 31u) : 0u; }

int shift_left_i32(int a, int count) { return int(shift_left_u32(uint(a), uint(count))); }

uint shift_right_u32(uint a, uint count) { return count < 32u ? a >> (count & 31u) : 0u; }

int shift_right_i32(int a, int count) { return a >> min(uint(count), 31u); }

uint pow_u32(uint base, uint power) {
    uint result = 1u;
    for (; power != 0u; power >>= 1, base *= base) result *= (power & 1u) != 0u ? base : 1u;
    return result;
}

int pow_i32(int base, int power) {
    if (power < 0) return base == 1 || base == -1 ? ((power & 1) != 0 ? base : 1) : 0;
    return int(pow_u32(uint(base), uint(power)));
}

int index_from_i32(int index) { return index; }

int index_from_u32(uint index) { return int(min(index, 0x7fffffffu)); }
