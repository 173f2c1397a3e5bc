// A thread applies one update. If SERIAL, it applies in order all that could meet in one element.

void run(int group, int thread) {
    int item = group * THREADS + thread;
    if (item >= ITEMS) return;
    int inner = item % INNER, rest = item / INNER;
#if SERIAL
    for (int update = 0; update < UPDATES; update++) scatter(rest, update, inner);
#else
    scatter(rest / UPDATES, rest % UPDATES, inner);
#endif
}
