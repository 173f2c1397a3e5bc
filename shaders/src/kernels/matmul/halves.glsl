// A tiled product of halves for devices without matrix cores. Both operands stay packed, with K innermost. A thread keeps
// TM x TN sums, and SLICES sets of threads share each step's K between them. With HALF_SUMS, the products of one step are
// added in pairs of halves, and only then carried into floats.

#define ACROSS (BN / TN)
#define DOWN (BM / TM)

void run(int group, int thread) {
    Tile own;
    if (!find_tile(group, own)) return;
    // Runs of 32 threads cover 8 x 4 places, which is the fewest distinct words to read.
    const int width = ACROSS < 8 ? ACROSS : 8;
    int place = thread % (ACROSS * DOWN), slice = thread / (ACROSS * DOWN);
    int x = place % width + place / (width * DOWN) * width, y = place / width % DOWN;
    float sums[TM][TN];
    UNROLLED(i, TM) UNROLLED(j, TN) sums[i][j] = 0.0;

    if (own.first_step < own.end_step) fetch(own, own.first_step, thread);
    for (int step = own.first_step; step < own.end_step; step++) {
        int start = bring(own, step, thread);
#if HALF_SUMS
        f16vec2 pairs[TM][TN];
        UNROLLED(i, TM) UNROLLED(j, TN) pairs[i][j] = f16vec2(0.0);
#endif
        for (int part = 0; part < A_LINE / SLICES; part++) {
            int word = start + part * SLICES + slice;
            uvec4 a[TM];
            UNROLLED(i, TM) a[i] = tile[word + (i * DOWN + y) * (A_LINE + 1)];
            UNROLLED(j, TN) {
                uvec4 b = tile[word + B_START + (j * ACROSS + x) * (B_LINE + 1)];
                UNROLLED(p, 4) UNROLLED(i, TM) {
#if HALF_SUMS
                    pairs[i][j] = fma(unpackFloat2x16(a[i][p]), unpackFloat2x16(b[p]), pairs[i][j]);
#else
                    vec2 left = unpackHalf2x16(a[i][p]), right = unpackHalf2x16(b[p]);
                    sums[i][j] = fma(left.y, right.y, fma(left.x, right.x, sums[i][j]));
#endif
                }
            }
        }
#if HALF_SUMS
        UNROLLED(i, TM) UNROLLED(j, TN) sums[i][j] += float(pairs[i][j].x + pairs[i][j].y);
#endif
        if (BUFFERS == 1) barrier();
    }
    if (BUFFERS > 1) barrier();

#if SLICES == 1
    UNROLLED(i, TM) UNROLLED(j, TN / 4) {
        float lanes[4] = float[](sums[i][4 * j], sums[i][4 * j + 1], sums[i][4 * j + 2], sums[i][4 * j + 3]);
        finish(own.target, own.row + i * DOWN + y, own.column / 4 + j * ACROSS + x, lanes);
    }
#else
    // Each turn passes a quarter of the rows through shared memory.
    UNROLLED(turn, 4) {
        UNROLLED(i, TM / 4) UNROLLED(j, TN / 4) {
            int r = turn * (TM / 4) + i;
            vec4 four = vec4(sums[r][4 * j], sums[r][4 * j + 1], sums[r][4 * j + 2], sums[r][4 * j + 3]);
            tile[(slice * (BM / 4) + i * DOWN + y) * (BN / 4) + j * ACROSS + x] = floatBitsToUint(four);
        }
        barrier();
        for (int at = thread; at < BM * BN / 16; at += THREADS) {
            vec4 total = uintBitsToFloat(tile[at]);
            UNROLLED(other, SLICES - 1) total += uintBitsToFloat(tile[(other + 1) * (BM * BN / 16) + at]);
            float lanes[4] = float[](total.x, total.y, total.z, total.w);
            finish(own.target, own.row + turn * (BM / 4) + at / (BN / 4), own.column / 4 + at % (BN / 4), lanes);
        }
        if (turn < 3) barrier();
    }
#endif
}
