// A copy that changes the innermost axis. A workgroup turns a SIDE x SIDE tile in shared memory, so that its threads
// read neighbours and write neighbours. The operand has LINES lines of WIDTH elements.

shared T tile[SIDE][SIDE + 1];

#define FOR_GROUPS                                                                                    \
    [[unroll]] for (int turn = 0, line = thread / (SIDE / LANES), along = thread % (SIDE / LANES);    \
        turn < SIDE * SIDE / LANES / THREADS; turn++, line += THREADS / (SIDE / LANES))
#define FOR_LANES [[unroll]] for (int lane = 0; lane < LANES; lane++)

void run(int group, int thread) {
    int across = (WIDTH + SIDE - 1) / SIDE, down = (LINES + SIDE - 1) / SIDE;
    int left = group % across * SIDE, top = group / across % down * SIDE, outer = group / across / down;
    T lanes[LANES];
    FOR_GROUPS {
        load_x(outer, top + line, left / LANES + along, lanes);
        FOR_LANES tile[line][along * LANES + lane] = lanes[lane];
    }
    barrier();
    FOR_GROUPS {
        FOR_LANES lanes[lane] = tile[along * LANES + lane][line];
        finish(outer, left + line, top / LANES + along, lanes);
    }
}
