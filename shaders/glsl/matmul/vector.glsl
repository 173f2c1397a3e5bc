// One row times a matrix, bound by memory. Eight neighbouring threads read neighbouring groups of a column, TEAMS such
// clusters take different columns and so share each read of the row, and SLICES sets of teams split K.

#define UNROLLED(name, count) [[unroll]] for (int name = 0; name < (count); name++)
#define WIDTH (TEAMS * COLUMNS)
#define K_GROUPS ((K + LANES - 1) / LANES)
#define STRIDE (8 * SLICES)
// How many partial sums of a column reach shared memory.
#define PARTIALS (SUBGROUPS == 1 ? SLICES : STRIDE)

// The last line holds the sums of squares, for a norm.
shared T partials[WIDTH + 1][PARTIALS + 1];

void publish(int line, int position, T sum) {
#if SUBGROUPS
    UNROLLED(bit, 3) sum += subgroupShuffleXor(sum, 1u << bit);
    if (position % 8 == 0 && line >= 0) partials[line][position / 8] = sum;
#else
    if (line >= 0) partials[line][position] = sum;
#endif
}

T total(int line) {
    T sum = T(0);
    for (int i = 0; i < PARTIALS; i++) sum += partials[line][i];
    return sum;
}

void run(int group, int thread) {
    int blocks = (N + WIDTH - 1) / WIDTH, row = group % M, column = group / M % blocks * WIDTH, batch = group / M / blocks;
    int team = thread / 8 % TEAMS, position = thread / (8 * TEAMS) * 8 + thread % 8;
    T sums[COLUMNS], squares = T(0);
    UNROLLED(c, COLUMNS) sums[c] = T(0);

    // Groups past the end are read again and dropped: with no branch between them, all loads are in flight at once.
    for (int first = 0; first < K_GROUPS; first += DEPTH * STRIDE) UNROLLED(step, DEPTH) {
        int wanted = first + step * STRIDE + position, at = min(wanted, K_GROUPS - 1);
        bool counts = K_GROUPS % (DEPTH * STRIDE) == 0 || wanted < K_GROUPS;
        T x[LANES], weights[LANES];
        load_a(batch, row, at, x);
        UNROLLED(c, COLUMNS) {
            int own = min(column + team * COLUMNS + c, N - 1);
            load_b(batch, own, at, weights);
            T sum = x[0] * weights[0];
            UNROLLED(lane, LANES - 1) sum += x[lane + 1] * weights[lane + 1];
#if FACTORED
            T scale[1];
            load_b_scale(batch, own, at, scale);
            sum *= scale[0];
#endif
            sums[c] += counts ? sum : T(0);
        }
#if NORMED
        load_unnormed(at, x);
        T sum = 0.0;
        UNROLLED(lane, LANES) sum += x[lane] * x[lane];
        squares += counts ? sum : 0.0;
#endif
    }

    UNROLLED(c, COLUMNS) publish(team * COLUMNS + c, position, sums[c]);
#if NORMED
    publish(team == 0 ? WIDTH : -1, position, squares);
#endif
    barrier();
    if (thread >= WIDTH / RESULTS) return;
    T results[RESULTS];
    UNROLLED(i, RESULTS) results[i] = total(thread * RESULTS + i);
#if NORMED
    T factor = inversesqrt(total(WIDTH) / float(K) + EPSILON);
    UNROLLED(i, RESULTS) results[i] *= factor;
#endif
    finish(batch, row, column / RESULTS + thread, results);
}
