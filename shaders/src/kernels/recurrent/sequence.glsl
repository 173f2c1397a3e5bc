// A workgroup walks one sequence through the cell, and takes its units in turns.

#define FOR_TURNS for (int turn = 0, unit = thread; turn < TURNS; turn++, unit += UNITS)

void run(int sequence, int thread) {
    float h[TURNS], c[TURNS], one[1];
    FOR_TURNS if (OWNS) {
        load_initial(0, sequence, unit, one);
        h[turn] = one[0];
        load_initial(CARRIED - 1, sequence, unit, one);
        c[turn] = one[0];
    }
    for (int time = 0; time < STEPS; time++) {
        FOR_TURNS if (OWNS) hidden[unit] = h[turn];
        FOR_TURNS advance(sequence, time, turn, thread, h[turn], c[turn]);
    }
}
