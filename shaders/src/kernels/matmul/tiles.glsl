// Which BM x BN tile of which product a workgroup computes. Tiles go down bands of rows, so that the workgroups that run
// together share their operands in the cache.

#define STEPS ((K + BK - 1) / BK)

struct Tile {
    // What the readers and the finisher take for a batch.
    int source, target;
    int row, column, first_step, end_step;
};

#if GROUPED
// Each batch is one tile of the rows that pick one matrix.
#undef M
#define M BM
int member(int tile, int row) { int found[1]; load_member(tile * BM + row, found); return found[0]; }
int choice(int tile) { int found[1]; load_choice(tile, found); return found[0]; }
#define load_a(tile, row, k, lanes) load_a(max(member(tile, row), 0), 0, k, lanes)
#define load_b(tile, line, along, lanes) load_b(choice(tile), line, along, lanes)
#define finish(tile, row, along, lanes) { int whose = member(tile, row); if (whose >= 0) finish(whose, 0, along, lanes); }
#endif

// False if there is nothing to do. With several SPANS, each takes a part of K and finishes into a batch of its own.
bool find_tile(int group, out Tile found) {
    const uint band_height = 8u;
    uint rows = uint(M + BM - 1) / BM, columns = uint(N + BN - 1) / BN, tile = uint(group) % (rows * columns);
    uint band = tile / (band_height * columns) * band_height, height = min(band_height, rows - band);
    tile -= band * columns;
    int batch = int(uint(group) / (rows * columns));
    found = Tile(batch, batch, int(band + tile % height) * BM, int(tile / height) * BN, 0, STEPS);
#if SPANS > 1
    int each = (STEPS + SPANS - 1) / SPANS;
    found.source = batch % BATCHES;
    found.first_step = batch / BATCHES * each;
    found.end_step = min(found.first_step + each, STEPS);
#elif GROUPED
    if (choice(batch) < 0) return false;
    if (choice(batch) == CHOICES) found.end_step = 0;
#endif
    return true;
}

// A line of an operand's tile. Where lines run along K, those past the end repeat the last one.
#define A_LINE_AT(row, k, line) (A_ALONG_K == 1 ? min(row + line, M - 1) : k + line)
#define B_LINE_AT(column, k, line) (B_ALONG_K == 1 ? min(column + line, N - 1) : k + line)
#define UNROLLED(name, count) [[unroll]] for (int name = 0; name < (count); name++)
