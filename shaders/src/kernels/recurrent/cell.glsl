// One step of a recurrent cell for UNITS units, with the hidden state in shared memory. For their product with the state,
// a thread takes LANES units of one gate, and one of SLICES slices of the state; then the first UNITS threads each update
// a unit.

#define TURNS ((HIDDEN + UNITS - 1) / UNITS)
#define GROUPS_OF_UNITS (GATES * UNITS / LANES)
#define UNROLLED(name, count) [[unroll]] for (int name = 0; name < (count); name++)
#define OWNS (thread < UNITS && unit < HIDDEN)

shared float hidden[HIDDEN], products[SLICES][GATES * UNITS];

void multiply(int turn, int thread) {
    int slice = thread / GROUPS_OF_UNITS, first = thread % GROUPS_OF_UNITS * LANES;
    if (slice >= SLICES) return;
    float sums[LANES], weights[LANES];
    UNROLLED(lane, LANES) sums[lane] = 0.0;
    for (int start = slice; start < HIDDEN; start += DEPTH * SLICES) UNROLLED(step, DEPTH) {
        int wanted = start + step * SLICES, at = min(wanted, HIDDEN - 1);
        load_weight(at, first / UNITS, min(turn * UNITS + first % UNITS, HIDDEN - 1) / LANES, weights);
        // A branch would keep the loads from overlapping.
        float state = HIDDEN % (DEPTH * SLICES) == 0 || wanted < HIDDEN ? hidden[at] : 0.0;
        UNROLLED(lane, LANES) sums[lane] += weights[lane] * state;
    }
    UNROLLED(lane, LANES) products[slice][first + lane] = sums[lane];
}

void update(int sequence, int time, int unit, int thread, float x[GATES], float r[GATES], inout float h, inout float c) {
    UNROLLED(gate, GATES) for (int slice = 0; slice < SLICES; slice++) r[gate] += products[slice][gate * UNITS + thread];
#if GATES == 4
    c = sigmoid_f32(x[1] + r[1]) * c + sigmoid_f32(x[0] + r[0]) * tanh_f32(x[2] + r[2]);
    h = sigmoid_f32(x[3] + r[3]) * tanh_f32(c);
    finish(1, time, sequence, unit, float[](c));
#elif GATES == 3
    float candidate = tanh_f32(x[2] + sigmoid_f32(x[0] + r[0]) * r[2]);
    h = candidate + sigmoid_f32(x[1] + r[1]) * (h - candidate);
#else
    h = RELU == 1 ? max_f32(x[0] + r[0], 0.0) : tanh_f32(x[0] + r[0]);
#endif
    finish(0, time, sequence, unit, float[](h));
}

// For a hidden state that has been written, but not yet waited for.
void advance(int sequence, int time, int turn, int thread, inout float h, inout float c) {
    int unit = turn * UNITS + thread;
    float x[GATES], r[GATES], one[1];
    if (OWNS) UNROLLED(gate, GATES) {
        load_x(time, sequence, gate * HIDDEN + unit, one);
        x[gate] = one[0];
        load_bias(gate * HIDDEN + unit, one);
        r[gate] = one[0];
    }
    barrier();
    multiply(turn, thread);
    barrier();
    if (OWNS) update(sequence, time, unit, thread, x, r, h, c);
}
