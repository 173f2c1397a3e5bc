// What the kernels for few rows share. A workgroup computes WIDTH columns of ROWS rows.
// TEAMS teams take COLUMNS each, and the STRIDE threads of a team split K.

#define UNROLLED(name, count) [[unroll]] for (int name = 0; name < (count); name++)
#define WIDTH (TEAMS * COLUMNS)
#define STRIDE (THREADS / TEAMS)
// The threads that add up one result's partial sums.
#define ADDERS (SUBGROUPS == 1 && THREADS >= 8 * ROWS * WIDTH / RESULTS ? 8 : 1)

// The last lines hold the sums of squares, for a norm.
shared T partials[ROWS * WIDTH + SQUARE_LINES][STRIDE + 1];

T total(int line, int adder) {
    T sum = T(0);
    for (int i = 0; i < STRIDE; i += ADDERS) {
        if (STRIDE % ADDERS == 0 || i + adder < STRIDE) sum += partials[line][i + adder];
    }
#if SUBGROUPS
    if (ADDERS > 1) UNROLLED(bit, 3) sum += subgroupShuffleXor(sum, 1u << bit);
#endif
    return sum;
}

void find_columns(int group, out int batch, out int row, out int column) {
    uint blocks = uint(N + WIDTH - 1) / WIDTH, rows = uint(M + ROWS - 1) / ROWS, block = uint(group) / rows;
    row = int(uint(group) % rows) * ROWS;
    column = int(block % blocks) * WIDTH;
    batch = int(block / blocks);
}

// The `squares` of SQUARE_LINES teams, evenly spaced from team 0, add up to those of the row.
void keep_partials(int team, int position, T sums[ROWS * COLUMNS], T squares) {
    UNROLLED(c, ROWS * COLUMNS) partials[c * TEAMS + team][position] = sums[c];
    if (NORMED == 1 && team % (TEAMS / SQUARE_LINES) == 0) partials[WIDTH + team / (TEAMS / SQUARE_LINES)][position] = squares;
}

void finish_columns(int batch, int row, int column, int thread) {
    barrier();
    int adder = thread % ADDERS;
    for (int result = thread / ADDERS; result < (ROWS == 1 ? 1 : min(ROWS, M - row)) * WIDTH / RESULTS; result += THREADS / ADDERS) {
        T results[RESULTS];
        UNROLLED(i, RESULTS) results[i] = total(result * RESULTS + i, adder);
#if NORMED
        T all_squares = total(WIDTH, adder);
        UNROLLED(line, SQUARE_LINES - 1) all_squares += total(WIDTH + 1 + line, adder);
        T factor = rsqrt_f32(all_squares / float(K) + EPSILON);
        UNROLLED(i, RESULTS) results[i] *= factor;
#endif
        int lower = ROWS == 1 ? 0 : result / (WIDTH / RESULTS);
        if (adder == 0) finish(batch, row + lower, column / RESULTS + result - lower * (WIDTH / RESULTS), results);
    }
}
