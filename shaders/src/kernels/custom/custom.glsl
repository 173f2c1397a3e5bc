// A user's op, which defines compute().

void run(int group, int thread) {
    int item = group * THREADS + thread;
    if (item < ITEMS) finish(item, T[](compute(uint(item))));
}
