// A tiled product for devices without matrix cores. A thread keeps TM x TN sums, as blocks of 4 x 4 spread over the
// tile so that neighbouring threads read neighbouring words. SLICES sets of threads share each step's K between them.

#define ACROSS (BN / TN)
#define DOWN (BM / TM)
#define A_STRIDE (BM / 4 + 1)
#define B_STRIDE (BN / 4 + 1)
#define B_START (BK * A_STRIDE)
#define BUFFER_WORDS (BK * (A_STRIDE + B_STRIDE))
#define A_GROUPS (BM * BK / A_LANES)
#define B_GROUPS (BN * BK / B_LANES)
#define A_LOADS ((A_GROUPS + THREADS - 1) / THREADS)
#define B_LOADS ((B_GROUPS + THREADS - 1) / THREADS)
// Groups in one line of an operand's tile, as it lies in memory.
#define A_LINE ((A_ALONG_K == 1 ? BK : BM) / A_LANES)
#define B_LINE ((B_ALONG_K == 1 ? BK : BN) / B_LANES)

// Steps along K whose loads may overlap. Unrolling more than this only slows a software driver's compiler.
#define DEPTH (TM * TN >= 64 ? 16 : 4)

// Both operands with K outermost.
shared T4 tile[SHARED_WORDS];
T a_next[A_LOADS][A_LANES], b_next[B_LOADS][B_LANES];

#define FETCH(load, next, LOADS, GROUPS, LINE, LANES, ALONG_K, LINE_AT, origin)                    \
    UNROLLED(i, LOADS) {                                                                           \
        uint at = thread + i * THREADS;                                                            \
        if (GROUPS % THREADS != 0 && at >= GROUPS) continue;                                       \
        int first = int(uint(ALONG_K == 1 ? k : origin) / LANES + at % LINE);                      \
        load(batch, LINE_AT(origin, k, int(at / LINE)), first, next[i]);                           \
    }

#define STASH(next, LOADS, GROUPS, LINE, LANES, ALONG_K, STRIDE, start)                            \
    UNROLLED(i, LOADS) {                                                                           \
        uint at = thread + i * THREADS, line = at / LINE, first = at % LINE * LANES;               \
        if (GROUPS % THREADS != 0 && at >= GROUPS) continue;                                       \
        if (ALONG_K == 1) {                                                                        \
            UNROLLED(j, LANES) tile[start + (first + j) * STRIDE + line / 4][line % 4] = next[i][j]; \
        } else UNROLLED(j, LANES / 4) {                                                            \
            T4 word = T4(next[i][4 * j], next[i][4 * j + 1], next[i][4 * j + 2], next[i][4 * j + 3]); \
            tile[start + line * STRIDE + first / 4 + j] = word;                                    \
        }                                                                                          \
    }

void fetch(int batch, int row, int column, int k, int thread) {
    FETCH(load_a, a_next, A_LOADS, A_GROUPS, A_LINE, A_LANES, A_ALONG_K, A_LINE_AT, row)
    FETCH(load_b, b_next, B_LOADS, B_GROUPS, B_LINE, B_LANES, B_ALONG_K, B_LINE_AT, column)
}

void stash(int start, int thread) {
    STASH(a_next, A_LOADS, A_GROUPS, A_LINE, A_LANES, A_ALONG_K, A_STRIDE, start)
    STASH(b_next, B_LOADS, B_GROUPS, B_LINE, B_LANES, B_ALONG_K, B_STRIDE, start + B_START)
}

void finish_word(int batch, int row, int word, T4 sums) {
    finish(batch, row, word, T[](sums.x, sums.y, sums.z, sums.w));
}

void run(int group, int thread) {
    Tile own;
    if (!find_tile(group, own)) return;
    int batch = own.source, row = own.row, column = own.column;
    // Runs of 32 threads cover 8 x 4 places, which is the fewest distinct words to read.
    const int width = ACROSS < 8 ? ACROSS : 8;
    int place = thread % (ACROSS * DOWN), slice = thread / (ACROSS * DOWN);
    int x = place % width + place / (width * DOWN) * width, y = place / width % DOWN;
    T4 sums[TM][TN / 4];
    UNROLLED(i, TM) UNROLLED(j, TN / 4) sums[i][j] = T4(0);

    if (own.first_step < own.end_step) fetch(batch, row, column, own.first_step * BK, thread);
    for (int step = own.first_step; step < own.end_step; step++) {
        int start = step % BUFFERS * BUFFER_WORDS;
        stash(start, thread);
        barrier();
        if (step + 1 < own.end_step) fetch(batch, row, column, (step + 1) * BK, thread);
        for (int turn = 0; turn < BK / SLICES; turn += DEPTH) UNROLLED(part, DEPTH) {
            int k = slice * (BK / SLICES) + turn + part;
            T4 a[TM / 4], b[TN / 4];
            UNROLLED(i, TM / 4) a[i] = tile[start + k * A_STRIDE + i * DOWN + y];
            UNROLLED(j, TN / 4) b[j] = tile[start + B_START + k * B_STRIDE + j * ACROSS + x];
            UNROLLED(i, TM) UNROLLED(j, TN / 4) sums[i][j] += a[i / 4][i % 4] * b[j];
        }
        if (BUFFERS == 1) barrier();
    }

#if SLICES == 1
    UNROLLED(i, TM) UNROLLED(j, TN / 4) {
        finish_word(own.target, row + (i / 4 * DOWN + y) * 4 + i % 4, column / 4 + j * ACROSS + x, sums[i][j]);
    }
#else
    if (BUFFERS > 1) barrier();
    UNROLLED(i, TM) UNROLLED(j, TN / 4) {
        tile[(slice * BM + (i / 4 * DOWN + y) * 4 + i % 4) * (BN / 4) + j * ACROSS + x] = sums[i][j];
    }
    barrier();
    for (int at = thread; at < BM * BN / 4; at += THREADS) {
        T4 total = tile[at];
        UNROLLED(other, SLICES - 1) total += tile[(other + 1) * (BM * BN / 4) + at];
        finish_word(own.target, row + at / (BN / 4), column / 4 + at % (BN / 4), total);
    }
#endif
}
