// Which BM x BN tile of which product a workgroup computes. Tiles go down bands of rows, so that the workgroups that run
// together share their operands in the cache.

void find_tile(int group, out int batch, out int row, out int column) {
    const uint band_height = 8u;
    uint rows = uint(M + BM - 1) / BM, columns = uint(N + BN - 1) / BN, tile = uint(group) % (rows * columns);
    uint band = tile / (band_height * columns) * band_height, height = min(band_height, rows - band);
    tile -= band * columns;
    batch = int(uint(group) / (rows * columns));
    row = int(band + tile % height) * BM;
    column = int(tile / height) * BN;
}

// A line of an operand's tile. Where lines run along K, those past the end repeat the last one.
#define A_LINE_AT(row, k, line) (A_ALONG_K == 1 ? min(row + line, M - 1) : k + line)
#define B_LINE_AT(column, k, line) (B_ALONG_K == 1 ? min(column + line, N - 1) : k + line)
#define STEPS ((K + BK - 1) / BK)
#define UNROLLED(name, count) [[unroll]] for (int name = 0; name < (count); name++)
