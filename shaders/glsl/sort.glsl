// One pass of a stable merge sort of positions. Each element finds its own place among WAYS sorted runs, by a binary
// search in each.

int position(int row, int at) {
#if RUN == 1
    return at;
#else
    uvec2 sorted[1];
    load_sorted(row, at, sorted);
    return int(sorted[0].x);
#endif
}

T key(int row, int at) {
    T x[1];
    load_x(row, position(row, at), x);
    return x[0];
}

void run(int group, int thread) {
    int item = group * THREADS + thread;
    if (item >= ITEMS * LEN) return;
    int row = item / LEN, at = item % LEN, own_run = at / RUN, first_run = own_run - own_run % WAYS;
    int place = first_run * RUN + at % RUN;
    T own = key(row, at);
    for (int other = first_run; other < min(first_run + WAYS, (LEN - 1) / RUN + 1); other++) {
        if (other == own_run) continue;
        int start = other * RUN, low = 0, high = min(RUN, LEN - start);
        while (low < high) {
            int middle = (low + high) / 2;
            T theirs = key(row, start + middle);
            // Equal elements of an earlier run go first.
            if (other < own_run ? !precedes(own, theirs) : precedes(theirs, own)) low = middle + 1;
            else high = middle;
        }
        place += low;
    }
    finish(row, place, uvec2[](uvec2(position(row, at), 0)));
}
