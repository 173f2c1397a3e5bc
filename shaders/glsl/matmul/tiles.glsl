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

#define STEPS ((K + BK - 1) / BK)
#define UNROLLED(name, count) [[unroll]] for (int name = 0; name < (count); name++)
