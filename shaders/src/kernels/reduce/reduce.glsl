// A team folds a row of STEPS loads, or if it is SPLIT, one span of it. Its lanes lie along the row, or ACROSS the
// results if these are what is contiguous.

Partial merge(Partial a, Partial b) { return combine(a, b); }
#if SUBGROUPS
Partial shuffled(Partial partial, uint mask) { return subgroupShuffleXor(partial, mask); }
#endif

void run(int group, int thread) {
    int item = group * (THREADS / TEAM) + thread / TEAM, member = thread % TEAM, safe_item = min(item, ITEMS - 1);
    Partial totals[LANES], lanes[LANES];
    [[unroll]] for (int lane = 0; lane < LANES; lane++) totals[lane] = IDENTITY;
#if SPLIT
    int row = safe_item % TEAMS;
    FOR_SPAN(at, safe_item / TEAMS, member) {
#else
    int row = safe_item;
    LOOP for (int at = member; at < STEPS; at += TEAM) {
#endif
#if ACROSS
        load_x(at, row, lanes);
#else
        load_x(row, at, lanes);
#endif
        [[unroll]] for (int lane = 0; lane < LANES; lane++) totals[lane] = combine(totals[lane], lanes[lane]);
    }
#if ACROSS
    [[unroll]] for (int lane = 0; lane < LANES; lane++) totals[lane] = team_total(totals[lane], thread);
    if (member == 0 && item < ITEMS) finish(item, totals);
#else
    [[unroll]] for (int lane = 1; lane < LANES; lane++) totals[0] = combine(totals[0], totals[lane]);
    Partial total = team_total(totals[0], thread);
    if (member == 0 && item < ITEMS) finish(item, Partial[](total));
#endif
}
