// A dispatch is one step, since workgroups cannot wait for each other. Each takes UNITS units of one sequence.

float before(int which, int sequence, int unit) {
    float one[1];
    if (repetition == 0) load_initial(which * (CARRIED - 1), sequence, unit, one);
    else load_carried(which == 0 ? repetition & 1 : 2, sequence, unit, one);
    return one[0];
}

void run(int group, int thread) {
    int sequence = group / TURNS, turn = group % TURNS, unit = turn * UNITS + thread;
    float h = 0.0, c = 0.0;
    if (OWNS) h = before(0, sequence, unit);
    if (OWNS && CARRIED > 1) c = before(1, sequence, unit);
    UNROLLED(i, (HIDDEN + THREADS - 1) / THREADS) {
        if (i * THREADS + thread < HIDDEN) hidden[i * THREADS + thread] = before(0, sequence, i * THREADS + thread);
    }
    advance(sequence, repetition, turn, thread, h, c);
    if (OWNS) store_carried(~repetition & 1, sequence, unit, float[](h));
    if (OWNS && CARRIED > 1) store_carried(2, sequence, unit, float[](c));
}
