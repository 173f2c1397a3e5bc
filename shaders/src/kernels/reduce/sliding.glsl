// Folds of wide windows, as in depthwise convolution. A team gives LANES channels of RUN neighbouring results. Its members
// take turns at the windows' rows, and one load covers a row of TAPS for the whole run, so what those share is read once.

Partial merge(Partial a, Partial b) { return combine(a, b); }
#if SUBGROUPS
Partial shuffled(Partial partial, uint mask) { return subgroupShuffleXor(partial, mask); }
#endif

void run(int group, int thread) {
    int item = group * (THREADS / TEAM) + thread / TEAM, member = thread % TEAM;
    uint safe_item = uint(min(item, ITEMS - 1)), place = safe_item / uint(CHANNEL_GROUPS), runs = uint(WIDTH + RUN - 1) / RUN;
    int channels = int(safe_item % uint(CHANNEL_GROUPS)), line = int(place / runs), first = int(place % runs) * RUN;
    // The last run overlaps the one before.
    int start = min(first, WIDTH - RUN);
    Partial totals[RUN][LANES], terms[TAPS * RUN * LANES];
    [[unroll]] for (int i = 0; i < RUN * LANES; i++) totals[i / LANES][i % LANES] = IDENTITY;
    [[dont_unroll]] for (int row = member; row < ROWS; row += TEAM) {
        load_x(line, start, row, channels, terms);
        [[unroll]] for (int tap = 0; tap < TAPS; tap++) [[unroll]] for (int i = 0; i < RUN * LANES; i++) {
            totals[i / LANES][i % LANES] = combine(totals[i / LANES][i % LANES], terms[tap * RUN * LANES + i]);
        }
    }
    [[unroll]] for (int i = 0; i < RUN * LANES; i++) totals[i / LANES][i % LANES] = team_total(totals[i / LANES][i % LANES], thread);
    [[unroll]] for (int at = 0; at < RUN; at++) {
        if (member == 0 && item < ITEMS && start + at >= first) finish(line, start + at, channels, totals[at]);
    }
}
