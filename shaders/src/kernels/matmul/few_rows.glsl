// Up to ROWS rows times a matrix, each element of which is read and unpacked once. Threads lie as they do for one row.

#define K_GROUPS ((K + LANES - 1) / LANES)

// For the first `rows`, which is a literal. Those past the end repeat the last, so that no branch parts the loads.
void multiply(int rows, int batch, int column, int thread) {
    int team = thread / CLUSTER % TEAMS, position = thread / (CLUSTER * TEAMS) * CLUSTER + thread % CLUSTER;
    T sums[ROWS * COLUMNS];
    UNROLLED(i, ROWS * COLUMNS) sums[i] = T(0);
    for (int first = position; first - position < K_GROUPS; first += DEPTH * STRIDE) UNROLLED(step, DEPTH) {
        int at = min(first + step * STRIDE, K_GROUPS - 1);
        T x[LANES], weights[COLUMNS][LANES], scales[COLUMNS][1];
        UNROLLED(c, COLUMNS) {
            load_b(batch, min(column + c * TEAMS + team, N - 1), at, weights[c]);
#if FACTORED
            load_b_scale(batch, min(column + c * TEAMS + team, N - 1), at, scales[c]);
#endif
        }
        UNROLLED(r, ROWS) if (r < rows) {
            load_a(batch, min(r, M - 1), at, x);
            UNROLLED(c, COLUMNS) {
                T sum = T(0);
                UNROLLED(lane, LANES) sum += x[lane] * weights[c][lane];
                if (FACTORED == 1) sum *= scales[c][0];
                sums[r * COLUMNS + c] += first + step * STRIDE < K_GROUPS ? sum : T(0);
            }
        }
    }
    keep_partials(team, position, sums, T(0));
}

void run(int group, int thread) {
    int batch, row, column;
    find_columns(group, batch, row, column);
    if (ROWS > 4 && M <= 4) multiply(4, batch, column, thread);
    else multiply(ROWS, batch, column, thread);
    finish_columns(batch, row, column, thread);
}
