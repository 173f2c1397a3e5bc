// The first pass: RUN threads sort one run in shared memory.

shared T keys[THREADS];

void run(int group, int thread) {
    int runs = (LEN + RUN - 1) / RUN, item = group * (THREADS / RUN) + thread / RUN, member = thread % RUN;
    int row = item / runs, start = item % runs * RUN, count = min(RUN, LEN - start), place = start;
    T own[1];
    load_x(min(row, ROWS - 1), start + min(member, count - 1), own);
    keys[thread] = own[0];
    barrier();
    if (row >= ROWS || member >= count) return;
    for (int other = 0; other < count; other++) place += int(goes_before(keys[thread - member + other], other < member, own[0]));
    put(row, place, own[0], start + member);
}
