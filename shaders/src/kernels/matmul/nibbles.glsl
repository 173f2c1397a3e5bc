// One row times a matrix of 4-bit codes, by integer dot products. The workgroup first turns the row into 16-bit fixed
// point, with a scale for each 32 elements, and keeps its high and low bytes apart. A thread then takes COLUMNS columns
// and every STRIDE-th word of 32 codes.

#define K_GROUPS (K / 32)
#define STEPS ((K_GROUPS + STRIDE - 1) / STRIDE)
// The largest value whose two bytes are both signed.
#define FULL_SCALE 32639.0

// For each eight elements: the high bytes of the even ones and of the odd ones, and then their low bytes.
shared ivec4 planes[4][K_GROUPS + 1];
// The size of one step of the fixed point, and the sum of the elements.
shared vec2 summaries[K_GROUPS];

int pack_bytes(ivec4 bytes) {
    return bitfieldInsert(bitfieldInsert(bitfieldInsert(bytes.x, bytes.y, 8, 8), bytes.z, 16, 8), bytes.w, 24, 8);
}

void run(int group, int thread) {
    int batch, row, column, team = thread % TEAMS, position = thread / TEAMS;
    find_columns(group, batch, row, column);
    uvec4 codes[STEPS][COLUMNS];
    float scales[STEPS][COLUMNS][1], sums[COLUMNS], squares = 0.0;
    UNROLLED(step, STEPS) UNROLLED(c, COLUMNS) {
        int own = min(column + c * TEAMS + team, N - 1), at = min(step * STRIDE + position, K_GROUPS - 1);
        codes[step][c] = load_codes(own, at);
        load_b_scale(batch, own, at, scales[step][c]);
    }

    UNROLLED(turn, (K / 8 + THREADS - 1) / THREADS) {
        int wanted = turn * THREADS + thread, at = min(wanted, K / 8 - 1);
        float x[8], largest = 1e-30, sum = 0.0;
        load_a(batch, row, at, x);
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
        UNROLLED(lane, 8) squares += wanted < K / 8 ? x[lane] * x[lane] : 0.0;
#endif
        if (wanted >= K / 8) continue;
        planes[at & 3][at >> 2] = ivec4(pack_bytes(even + 128 >> 8), pack_bytes(odd + 128 >> 8), pack_bytes(even), pack_bytes(odd));
        if ((at & 3) == 0) summaries[at >> 2] = vec2(largest / FULL_SCALE, sum);
    }
    barrier();

    UNROLLED(c, COLUMNS) sums[c] = 0.0;
    UNROLLED(step, STEPS) {
        int wanted = step * STRIDE + position, at = min(wanted, K_GROUPS - 1);
        ivec4 x[4] = ivec4[](planes[0][at], planes[1][at], planes[2][at], planes[3][at]);
        vec2 summary = wanted < K_GROUPS ? summaries[at] : vec2(0.0);
        UNROLLED(c, COLUMNS) {
            int high = 0, low = 0;
            UNROLLED(word, 4) {
                int even = int(codes[step][c][word] & 0x0f0f0f0fu), odd = int(codes[step][c][word] >> 4 & 0x0f0f0f0fu);
                high = dotPacked4x8EXT(odd, x[word].y) + (dotPacked4x8EXT(even, x[word].x) + high);
                low = dotPacked4x8EXT(odd, x[word].w) + (dotPacked4x8EXT(even, x[word].z) + low);
            }
            sums[c] += scales[step][c][0] * (float(high * 256 + low) * summary.x - ZERO * summary.y);
        }
    }
    if (NORMED == 1) UNROLLED(bit, 3) squares += subgroupShuffleXor(squares, 1u << bit);
    keep_partials(team, position, sums, squares);
    finish_columns(batch, row, column, thread);
}
