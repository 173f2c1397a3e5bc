// A running combination along each row. Each member of a team totals its own stretch, adds up the stretches before it,
// and walks its stretch again.

shared T totals[THREADS];

void run(int group, int thread) {
    int item = group * (THREADS / TEAM) + thread / TEAM, member = thread % TEAM;
    int stretch = (LEN + TEAM - 1) / TEAM, first = member * stretch, end = item < ITEMS ? min(first + stretch, LEN) : 0;
    T running = IDENTITY, x[1];
#if TEAM > 1
    for (int at = first; at < end; at++) {
        load_x(item, at, x);
        running = combine(running, x[0]);
    }
    totals[thread] = running;
    barrier();
    running = IDENTITY;
    for (int earlier = thread - member; earlier < thread; earlier++) running = combine(running, totals[earlier]);
#endif
    for (int at = first; at < end; at++) {
        load_x(item, at, x);
        running = combine(running, x[0]);
        finish(item, at, T[](running));
    }
}
