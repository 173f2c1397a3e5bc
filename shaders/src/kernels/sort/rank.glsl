// The first pass: RUN threads sort one run in shared memory. Each element becomes an unsigned key of the same order.

shared Key keys[THREADS];

void run(int group, int thread) {
    int runs = (LEN + RUN - 1) / RUN, item = group * (THREADS / RUN) + thread / RUN, member = thread % RUN;
    int row = item / runs, start = item % runs * RUN, rank = 0;
    T x[1];
    load_x(min(row, ROWS - 1), min(start + member, LEN - 1), x);
    // Places past the end go before nothing.
    Key own = start + member >= LEN ? ~Key(0u) : DESCENDING == 1 ? ~KEY(x[0]) : KEY(x[0]);
    keys[thread] = own;
    barrier();
    if (row >= ROWS || start + member >= LEN) return;
    for (int first = 0; first < RUN; first += 16) [[unroll]] for (int other = 0; other < min(RUN, 16); other++) {
        rank += int(goes_before(keys[thread / RUN * RUN + first + other], first + other < member, own));
    }
    if (rank < WANTED) put(row, start + rank, own, start + member);
}
