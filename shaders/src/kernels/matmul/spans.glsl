// Adds up the SPANS partial products of a split product, and finishes them. A team takes four neighbouring results.

Partial merge(Partial a, Partial b) { return a + b; }
#if SUBGROUPS
Partial shuffled(Partial partial, uint mask) { return subgroupShuffleXor(partial, mask); }
#endif

void run(int group, int thread) {
    int item = group * (THREADS / TEAM) + thread / TEAM, words = (N + 3) / 4, at = min(item, ITEMS - 1);
    int word = at % words, row = at / words % M, batch = at / words / M;
    Partial total = Partial(0);
    [[unroll]] for (int turn = 0; turn < SPANS / TEAM; turn++) {
        T lanes[4];
        load_partial((turn * TEAM + thread % TEAM) * BATCHES + batch, row, word, lanes);
        total += Partial(lanes[0], lanes[1], lanes[2], lanes[3]);
    }
    total = team_total(total, thread);
    if (thread % TEAM == 0 && item < ITEMS) finish(batch, row, word, T[](total.x, total.y, total.z, total.w));
}
