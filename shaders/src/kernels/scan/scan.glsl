// A running combination along each row, or if it is SPLIT, along one span of it. A team takes TEAM loads at a time.

Partial merge(Partial a, Partial b) { return combine(a, b); }
#if SUBGROUPS
Partial shuffled(Partial partial, uint mask) { return subgroupShuffleXor(partial, mask); }
#endif

// What the members before this one hold. `total` comes in as its own share, and leaves as the whole team's.
T before(inout T total, int thread) {
    T prefix = IDENTITY;
#if TEAM > 1
    [[unroll]] for (int mask = 1; mask < TEAM; mask *= 2) {
        T other;
#if SUBGROUPS
        if (mask < int(gl_SubgroupSize)) other = shuffled(total, mask); else
#endif
        {
            partials[thread] = total;
            barrier();
            other = partials[thread ^ mask];
            barrier();
        }
        if ((thread & mask) != 0) prefix = combine(other, prefix);
        total = combine(total, other);
    }
#endif
    return prefix;
}

void run(int group, int thread) {
    int item = group * (THREADS / TEAM) + thread / TEAM, member = thread % TEAM;
    int row = min(item, ITEMS - 1) % ROWS, span = min(item, ITEMS - 1) / ROWS;
    T carried = IDENTITY, lanes[LANES];
#if SPLIT
    for (int earlier = member; earlier < span; earlier += TEAM) {
        T total[1];
        load_total(earlier, row, total);
        carried = combine(carried, total[0]);
    }
    carried = team_total(carried, thread);
#endif
    for (int turn = 0; turn < SPAN; turn += TEAM) {
        int at = span * SPAN + turn + member;
        // What is read again past the end comes after every element that is kept.
        load_x(row, min(at, STEPS - 1), lanes);
        [[unroll]] for (int lane = 1; lane < LANES; lane++) lanes[lane] = combine(lanes[lane - 1], lanes[lane]);
        T total = lanes[LANES - 1], start = combine(carried, before(total, thread));
        [[unroll]] for (int lane = 0; lane < LANES; lane++) lanes[lane] = combine(start, lanes[lane]);
        if (item < ITEMS && at < STEPS) finish(row, at, lanes);
        carried = combine(carried, total);
    }
}
