// A workgroup walks one sequence through a recurrent cell, with the hidden state in shared memory. A thread owns every
// THREADS-th unit.

#define OWNED ((HIDDEN + THREADS - 1) / THREADS)
#define FOR_UNITS for (int slot = 0, unit = thread; slot < OWNED; slot++, unit += THREADS) if (unit < HIDDEN)
#define FOR_GATES [[unroll]] for (int gate = 0; gate < GATES; gate++)

shared float hidden[(HIDDEN + LANES - 1) / LANES * LANES];

void run(int sequence, int thread) {
    float h[OWNED], c[OWNED], one[1];
    if (HIDDEN + thread < hidden.length()) hidden[HIDDEN + thread] = 0.0;
    FOR_UNITS {
        load_initial(0, sequence, unit, one);
        h[slot] = one[0];
        load_initial(CARRIED - 1, sequence, unit, one);
        c[slot] = one[0];
    }
    for (int time = 0; time < STEPS; time++) {
        FOR_UNITS hidden[unit] = h[slot];
        barrier();
        FOR_UNITS {
            float x[GATES], r[GATES], weights[LANES];
            FOR_GATES {
                load_x(time, sequence, gate * HIDDEN + unit, one);
                x[gate] = one[0];
                load_bias(gate * HIDDEN + unit, one);
                r[gate] = one[0];
            }
            for (int part = 0; part * LANES < HIDDEN; part++) FOR_GATES {
                load_weight(gate * HIDDEN + unit, part, weights);
                [[unroll]] for (int lane = 0; lane < LANES; lane++) r[gate] += weights[lane] * hidden[part * LANES + lane];
            }
#if GATES == 4
            c[slot] = sigmoid_f32(x[1] + r[1]) * c[slot] + sigmoid_f32(x[0] + r[0]) * tanh_f32(x[2] + r[2]);
            h[slot] = sigmoid_f32(x[3] + r[3]) * tanh_f32(c[slot]);
            finish(1, time, sequence, unit, float[](c[slot]));
#elif GATES == 3
            float candidate = tanh_f32(x[2] + sigmoid_f32(x[0] + r[0]) * r[2]);
            h[slot] = candidate + sigmoid_f32(x[1] + r[1]) * (h[slot] - candidate);
#else
            h[slot] = RELU == 1 ? max_f32(x[0] + r[0], 0.0) : tanh_f32(x[0] + r[0]);
#endif
            finish(0, time, sequence, unit, float[](h[slot]));
        }
        barrier();
    }
}
