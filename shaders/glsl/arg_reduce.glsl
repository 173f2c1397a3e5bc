// The position of each row's best element. Ties go to the first, whichever thread saw it.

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
    Partial best = Partial(T(0), -1);
    for (int at = member; at < LEN / LANES; at += TEAM) {
        T lanes[LANES];
        load_x(min(item, ITEMS - 1), at, lanes);
        [[unroll]] for (int lane = 0; lane < LANES; lane++) {
            if (best.at < 0 || precedes(lanes[lane], best.value)) best = Partial(lanes[lane], at * LANES + lane);
        }
    }
    best = team_total(best, thread);
    if (member == 0 && item < ITEMS) finish(item, uvec2[](uvec2(max(best.at, 0), 0)));
}
