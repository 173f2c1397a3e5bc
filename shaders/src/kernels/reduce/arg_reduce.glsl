// The position of each row's best element. Ties go to the first, whichever thread saw it. If it is SPLIT, a team takes
// one span of a row, and a second dispatch chooses among the spans, which it reads ACROSS the rows.

Partial merge(Partial a, Partial b) {
    bool b_wins = b.at >= 0 && (a.at < 0 || precedes(b.value, a.value) || (!precedes(a.value, b.value) && b.at < a.at));
    return Partial(b_wins ? b.value : a.value, b_wins ? b.at : a.at);
}
#if SUBGROUPS
Partial shuffled(Partial partial, uint mask) {
    return Partial(subgroupShuffleXor(partial.value, mask), subgroupShuffleXor(partial.at, mask));
}
#endif

void run(int group, int thread) {
    int item = group * (THREADS / TEAM) + thread / TEAM, member = thread % TEAM;
    int row = min(item, ITEMS - 1) % TEAMS;
    Partial best = Partial(T(0), -1);
#if SPLIT
    FOR_SPAN(at, min(item, ITEMS - 1) / TEAMS, member) {
#else
    for (int at = member; at < STEPS; at += TEAM) {
#endif
        T lanes[LANES];
        load_x(ACROSS == 1 ? at : row, ACROSS == 1 ? row : at, lanes);
        [[unroll]] for (int lane = 0; lane < LANES; lane++) {
            if (best.at < 0 || precedes(lanes[lane], best.value)) best = Partial(lanes[lane], at * LANES + lane);
        }
    }
    best = team_total(best, thread);
    if (member != 0 || item >= ITEMS) return;
    int position[1] = int[](max(best.at, 0));
#if SPLIT
    finish(item, T[](best.value));
    store_position(item, position);
#else
#if ACROSS
    load_position(best.at, row, position);
#endif
    finish(item, uvec2[](uvec2(position[0], 0)));
#endif
}
