// One row times a matrix, bound by memory. A thread takes COLUMNS columns, and every STRIDE-th group along K. Which
// threads are neighbours follows the matrix: CLUSTER of them lie along K, and then TEAMS along N.

#define K_GROUPS ((K + LANES - 1) / LANES)

void run(int group, int thread) {
    int batch, row, column;
    find_columns(group, batch, row, column);
    int team = thread / CLUSTER % TEAMS, position = thread / (CLUSTER * TEAMS) * CLUSTER + thread % CLUSTER;
    T sums[COLUMNS], squares = T(0);
    UNROLLED(c, COLUMNS) sums[c] = T(0);

    // Groups past the end are read again and dropped: with no branch between them, all loads are in flight at once.
#if FEW_REGISTERS
    [[dont_unroll]]
#endif
    for (int first = 0; first < K_GROUPS; first += DEPTH * STRIDE) UNROLLED(step, DEPTH) {
        int wanted = first + step * STRIDE + position, at = min(wanted, K_GROUPS - 1);
        bool counts = K_GROUPS % (DEPTH * STRIDE) == 0 || wanted < K_GROUPS;
        T x[LANES], weights[LANES];
        load_a(batch, row, at, x);
        UNROLLED(c, COLUMNS) {
            int own = min(column + c * TEAMS + team, N - 1);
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
    keep_partials(team, position, sums, squares);
    finish_columns(batch, row, column, thread);
}
