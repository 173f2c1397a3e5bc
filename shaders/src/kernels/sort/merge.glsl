// A later pass: merges WAYS sorted runs, of which KEPT elements remain, by a binary search in each.

void run(int group, int thread) {
    int item = group * THREADS + thread;
    if (item >= ITEMS) return;
    int row = item / REMAINING, own_run = item % REMAINING / KEPT, rank = item % REMAINING % KEPT;
    int at = own_run * RUN + rank, first_run = own_run - own_run % WAYS;
    int position[1], starts[WAYS], counts[WAYS], found[WAYS];
    Key own[1], theirs[1];
    load_key(row, at, own);
    load_position(row, at, position);
    [[unroll]] for (int way = 0; way < WAYS; way++) {
        bool searched = first_run + way != own_run && first_run + way <= (LEN - 1) / RUN;
        starts[way] = searched ? (first_run + way) * RUN : 0;
        counts[way] = searched ? min(KEPT, LEN - starts[way]) : 0;
        found[way] = 0;
    }
    for (int step = 1 << findMSB(KEPT); step > 0; step /= 2) [[unroll]] for (int way = 0; way < WAYS; way++) {
        int tried = found[way] + step;
        load_key(row, starts[way] + max(min(tried, counts[way]) - 1, 0), theirs);
        if (tried <= counts[way] && goes_before(theirs[0], first_run + way < own_run, own[0])) found[way] = tried;
    }
    [[unroll]] for (int way = 0; way < WAYS; way++) rank += found[way];
    if (rank < WANTED) put(row, first_run * RUN + rank, own[0], position[0]);
}
