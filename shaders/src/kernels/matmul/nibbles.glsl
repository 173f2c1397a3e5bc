// ROWS rows times a matrix of codes of 4 to 6 bits, by integer dot products. The workgroup first turns the rows into
// 16-bit fixed point, with a scale for each 32 elements, and keeps their high and low bytes apart. A thread then takes
// COLUMNS columns and every STRIDE-th group of 32 codes. Shared memory holds HELD of those groups at a time.

#define K_GROUPS (K / 32)
#define STEPS ((K_GROUPS + STRIDE - 1) / STRIDE)
#define CHUNK_STEPS ((HELD + STRIDE - 1) / STRIDE)
// The largest value whose two bytes are both signed.
#define FULL_SCALE 32639.0

// For each eight elements: the high bytes of the even ones and of the odd ones, and then their low bytes.
shared ivec4 planes[ROWS][4][HELD + 1];
// The size of one step of the fixed point, and the sum of the elements.
shared vec2 summaries[ROWS][HELD];

int pack_bytes(ivec4 bytes) {
    return bitfieldInsert(bitfieldInsert(bitfieldInsert(bytes.x, bytes.y, 8, 8), bytes.z, 16, 8), bytes.w, 24, 8);
}

// Converts the groups from `first` on. Gives this thread's share of their squares, for a norm.
float convert(int batch, int row, int first, int thread) {
    float squares = 0.0;
    UNROLLED(turn, (4 * ROWS * HELD + THREADS - 1) / THREADS) {
        int wanted = turn * THREADS + thread, r = ROWS == 1 ? 0 : wanted / (4 * HELD), place = wanted - r * 4 * HELD;
        int at = min(4 * first + place, K / 8 - 1);
        float x[8], largest = 1e-30, sum = 0.0;
        load_a(batch, ROWS == 1 ? row : min(row + r, M - 1), at, x);
        UNROLLED(lane, 8) {
            largest = max(largest, abs(x[lane]));
            sum += x[lane];
        }
        UNROLLED(bit, 2) {
            largest = max(largest, subgroupShuffleXor(largest, 1u << bit));
            sum += subgroupShuffleXor(sum, 1u << bit);
        }
        // Adding 1.5 * 2^23 leaves the rounded value in the low bits.
        vec4 factor = vec4(FULL_SCALE / largest), shift = vec4(12582912.0);
        ivec4 even = floatBitsToInt(fma(vec4(x[0], x[2], x[4], x[6]), factor, shift));
        ivec4 odd = floatBitsToInt(fma(vec4(x[1], x[3], x[5], x[7]), factor, shift));
#if NORMED
        load_unnormed(at, x);
        UNROLLED(lane, 8) squares += wanted < 4 * min(HELD, K_GROUPS - first) ? x[lane] * x[lane] : 0.0;
#endif
        if (wanted >= 4 * ROWS * HELD) continue;
        planes[r][place & 3][place >> 2] = ivec4(pack_bytes(even + 128 >> 8), pack_bytes(odd + 128 >> 8), pack_bytes(even), pack_bytes(odd));
        if ((place & 3) == 0) summaries[r][place >> 2] = vec2(largest / FULL_SCALE, sum);
    }
    return squares;
}

// The even codes of a group's `word` and the odd ones, a byte each. Their UPPER_BITS more lie in the same bytes.
ivec2 unpack(uvec4 nibbles, uvec2 uppers, int word) {
    uvec2 codes = uvec2(nibbles[word], nibbles[word] >> 4) & 0x0f0f0f0fu;
#if UPPER_BITS
    ivec2 places = word * 2 * UPPER_BITS % 8 + ivec2(0, UPPER_BITS);
    codes |= uvec2(uppers[word * UPPER_BITS / 4]) << max(4 - places, 0) >> max(places - 4, 0) & ((1u << UPPER_BITS) - 1u) * 0x10101010u;
#endif
    return ivec2(codes);
}

void run(int group, int thread) {
    int batch, row, column, team = thread % TEAMS, position = thread / TEAMS;
    find_columns(group, batch, row, column);
    uvec4 codes[STEPS][COLUMNS];
    uvec2 uppers[STEPS][COLUMNS];
    float scales[STEPS][COLUMNS][1], sums[ROWS * COLUMNS], squares = 0.0;
    UNROLLED(step, STEPS) UNROLLED(c, COLUMNS) {
        int own = min(column + c * TEAMS + team, N - 1), at = min(step * STRIDE + position, K_GROUPS - 1);
        codes[step][c] = load_codes(own, at);
        uppers[step][c] = uvec2(load_upper(own, at));
        load_b_scale(batch, own, at, scales[step][c]);
    }

    UNROLLED(i, ROWS * COLUMNS) sums[i] = 0.0;
    UNROLLED(step, STEPS) {
        if (step % CHUNK_STEPS == 0) {
            if (step > 0) barrier();
            squares += convert(batch, row, step * STRIDE, thread);
            barrier();
        }
        ivec2 bytes[COLUMNS][4];
        UNROLLED(c, COLUMNS) UNROLLED(word, 4) bytes[c][word] = unpack(codes[step][c], uppers[step][c], word);
        int at = min(step % CHUNK_STEPS * STRIDE + position, HELD - 1);
        UNROLLED(r, ROWS) {
            ivec4 x[4] = ivec4[](planes[r][0][at], planes[r][1][at], planes[r][2][at], planes[r][3][at]);
            vec2 summary = step * STRIDE + position < K_GROUPS ? summaries[r][at] : vec2(0.0);
            UNROLLED(c, COLUMNS) {
                int high = 0, low = 0;
                UNROLLED(word, 4) {
                    high = dotPacked4x8EXT(bytes[c][word].y, x[word].y) + (dotPacked4x8EXT(bytes[c][word].x, x[word].x) + high);
                    low = dotPacked4x8EXT(bytes[c][word].y, x[word].w) + (dotPacked4x8EXT(bytes[c][word].x, x[word].z) + low);
                }
                sums[r * COLUMNS + c] += scales[step][c][0] * (float(high * 256 + low) * summary.x - ZERO * summary.y);
            }
        }
    }
    if (NORMED == 1) UNROLLED(bit, 3) squares += subgroupShuffleXor(squares, 1u << bit);
    keep_partials(team, position, sums, squares);
    finish_columns(batch, row, column, thread);
}
