// Elementwise work and views: each thread takes LANES neighbours of the result.

void run(int group, int thread) {
    int item = group * THREADS + thread;
    if (item >= ITEMS) return;
    T lanes[LANES];
    load_x(item, lanes);
    finish(item, lanes);
}
