// A tiled product on matrix cores. Subgroups split the tile DOWN x ACROSS, and SLICES sets of them share each step's K,
// which keeps a small tile's threads busy. The next step's words wait in registers while this one is multiplied.

#define ROWS (BM / DOWN / MM)
#define COLUMNS (BN / ACROSS / MN)
#define PARTS (BK / MK / SLICES)
// Words in one line of an operand's tile. One more between lines spreads them over the banks.
#define A_LINE ((A_ALONG_K == 1 ? BK : BM) / 8)
#define B_LINE ((B_ALONG_K == 1 ? BK : BN) / 8)
#define A_WORDS (BM * BK / 8)
#define B_WORDS (BN * BK / 8)
#define B_START (A_WORDS / A_LINE * (A_LINE + 1))
#define BUFFER_WORDS (B_START + B_WORDS / B_LINE * (B_LINE + 1))
#define A_LOADS ((A_WORDS + THREADS - 1) / THREADS)
#define B_LOADS ((B_WORDS + THREADS - 1) / THREADS)
// A subgroup hands its sums to the epilogue one strip of MM rows at a time.
#define STRIP_GROUPS (COLUMNS * MN / 8)
#define STRIP_STRIDE (2 * STRIP_GROUPS + 1)
#define STRIP_WORDS (MM * STRIP_STRIDE)

shared uvec4 tile[SHARED_WORDS];
uvec4 a_next[A_LOADS], b_next[B_LOADS];
bool a_present[A_LOADS], b_present[B_LOADS];

// Eight neighbouring threads store together. Where that takes two lines, lines four apart share no bank.
int word_for(int turn, int line_words) {
    return line_words == 4 ? turn & ~28 | (turn & 4) << 2 | (turn & 24) >> 1 : turn;
}

#define FOR_WORDS(LOADS, WORDS, LINE)                                                              \
    [[unroll]] for (int i = 0, at = word_for(thread, LINE); i < LOADS; i++, at += THREADS)         \
        if (WORDS % THREADS == 0 || at < WORDS)

void fetch(int batch, int row, int column, int k, int thread) {
    FOR_WORDS(A_LOADS, A_WORDS, A_LINE) {
        int line = A_LINE_AT(row, k, int(uint(at) / A_LINE));
        a_next[i] = load_a(batch, line, ((A_ALONG_K == 1 ? k : row) >> 3) + int(uint(at) % A_LINE), a_present[i]);
    }
    FOR_WORDS(B_LOADS, B_WORDS, B_LINE) {
        int line = B_LINE_AT(column, k, int(uint(at) / B_LINE));
        b_next[i] = load_b(batch, line, ((B_ALONG_K == 1 ? k : column) >> 3) + int(uint(at) % B_LINE), b_present[i]);
    }
}

void stash(int start, int thread) {
    FOR_WORDS(A_LOADS, A_WORDS, A_LINE) tile[start + at + uint(at) / A_LINE] = a_present[i] ? a_next[i] : uvec4(0);
    FOR_WORDS(B_LOADS, B_WORDS, B_LINE) tile[start + B_START + at + uint(at) / B_LINE] = b_present[i] ? b_next[i] : uvec4(0);
}

void run(int group, int thread) {
    int batch, row, column, subgroup = int(gl_SubgroupID), lane = int(gl_SubgroupInvocationID);
    find_tile(group, batch, row, column);
    int slice = subgroup & SLICES - 1, place = int(gl_SubgroupID / SLICES);
    int top = int(uint(place) / ACROSS) * (ROWS * MM), left = (place & ACROSS - 1) * (COLUMNS * MN);
    Sums sums[ROWS][COLUMNS];
    UNROLLED(i, ROWS) UNROLLED(j, COLUMNS) sums[i][j] = Sums(0.0);

    if (K > 0) fetch(batch, row, column, 0, thread);
    for (int step = 0; step < STEPS; step++) {
        int start = (step & BUFFERS - 1) * BUFFER_WORDS;
        stash(start, thread);
        barrier();
        // With two buffers the loads run best among the products, and so with no branch; with one, ahead of them.
        if (BUFFERS == 2 || step + 1 < STEPS) fetch(batch, row, column, min(step + 1, STEPS - 1) * BK, thread);
        UNROLLED(part, PARTS) {
            int k = (part * SLICES + slice) * MK;
            Left a[ROWS];
            UNROLLED(i, ROWS) {
                int m = top + i * MM, at = A_ALONG_K == 1 ? m * (A_LINE + 1) + (k >> 3) : k * (A_LINE + 1) + (m >> 3);
                coopMatLoad(a[i], tile, start + at, A_LINE + 1, A_ALONG_K == 1 ? BY_ROWS : BY_COLUMNS);
            }
            UNROLLED(j, COLUMNS) {
                int n = left + j * MN, at = B_ALONG_K == 1 ? n * (B_LINE + 1) + (k >> 3) : k * (B_LINE + 1) + (n >> 3);
                Right b;
                coopMatLoad(b, tile, start + B_START + at, B_LINE + 1, B_ALONG_K == 1 ? BY_COLUMNS : BY_ROWS);
                UNROLLED(i, ROWS) sums[i][j] = coopMatMulAdd(a[i], b, sums[i][j]);
            }
        }
        if (BUFFERS == 1) barrier();
    }
    if (BUFFERS > 1) barrier();

    UNROLLED(i, ROWS) {
        UNROLLED(j, COLUMNS) coopMatStore(sums[i][j], tile, subgroup * STRIP_WORDS + j * (MN / 4), STRIP_STRIDE, BY_ROWS);
        if (SLICES > 1) barrier(); else subgroup_sync();
        const int groups = MM * STRIP_GROUPS, helpers = SLICES * SUBGROUP;
        UNROLLED(turn, (groups + helpers - 1) / helpers) {
            int at = turn * helpers + slice * SUBGROUP + lane, y = at / STRIP_GROUPS, x = at % STRIP_GROUPS;
            if (groups % helpers != 0 && at >= groups) continue;
            vec4 low = vec4(0.0), high = vec4(0.0);
            UNROLLED(other, SLICES) {
                int word = (place * SLICES + other) * STRIP_WORDS + y * STRIP_STRIDE + 2 * x;
                low = other == 0 ? uintBitsToFloat(tile[word]) : low + uintBitsToFloat(tile[word]);
                high = other == 0 ? uintBitsToFloat(tile[word + 1]) : high + uintBitsToFloat(tile[word + 1]);
            }
            float lanes[8] = float[](low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w);
            finish(batch, row + top + i * MM + y, (column + left) / 8 + x, lanes);
        }
        if (i + 1 < ROWS) { if (SLICES > 1) barrier(); else subgroup_sync(); }
    }
}
