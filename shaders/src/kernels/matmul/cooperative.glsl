// A tiled product on matrix cores. Subgroups split the tile DOWN x ACROSS, and SLICES sets of them share each step's K,
// which keeps a small tile's threads busy.

#define ROWS (BM / DOWN / MM)
#define COLUMNS (BN / ACROSS / MN)
#define PARTS (BK / MK / SLICES)
// A subgroup hands its sums to the epilogue one strip of MM rows at a time.
#define STRIP_GROUPS (COLUMNS * MN / 8)
#define STRIP_STRIDE (2 * STRIP_GROUPS + 1)
#define STRIP_WORDS (MM * STRIP_STRIDE)

void run(int group, int thread) {
    Tile own;
    if (!find_tile(group, own)) return;
    int row = own.row, column = own.column, subgroup = int(gl_SubgroupID), lane = int(gl_SubgroupInvocationID);
    int slice = subgroup & SLICES - 1, place = int(gl_SubgroupID / SLICES);
    int top = int(uint(place) / ACROSS) * (ROWS * MM), left = int(uint(place) % ACROSS) * (COLUMNS * MN);
    Sums sums[ROWS][COLUMNS];
    UNROLLED(i, ROWS) UNROLLED(j, COLUMNS) sums[i][j] = Sums(0.0);

    if (own.first_step < own.end_step) fetch(own, own.first_step, thread);
    for (int step = own.first_step; step < own.end_step; step++) {
        int start = bring(own, step, thread);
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
            finish(own.target, row + top + i * MM + y, (column + left) / 8 + x, lanes);
        }
        if (i + 1 < ROWS) { if (SLICES > 1) barrier(); else subgroup_sync(); }
    }
}
