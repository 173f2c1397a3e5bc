// Softmax and the norms: a team finds one or two statistics of a row and rescales it. A row that fits STEPS groups a
// thread is read once and kept in registers; with STEPS 0 it is read again for each pass.

// Softmax's first pass takes a maximum, and every other pass a sum.
bool maximising;

Partial merge(Partial a, Partial b) { return maximising ? max(a, b) : a + b; }
#if SUBGROUPS
Partial shuffled(Partial partial, uint mask) { return subgroupShuffleXor(partial, mask); }
#endif

#if STEPS > 0
#define FOR_GROUPS [[unroll]] for (int step = 0, at = member; step < STEPS; step++, at += TEAM) if (at < LEN / LANES)
#define READ lanes = kept[step]
#else
#define FOR_GROUPS for (int at = member; at < LEN / LANES; at += TEAM)
#define READ load_x(row, at, lanes)
#endif
#define FOR_LANES [[unroll]] for (int lane = 0; lane < LANES; lane++)

void run(int group, int thread) {
    int item = group * (THREADS / TEAM) + thread / TEAM, member = thread % TEAM, row = min(item, ITEMS - 1);
    T lanes[LANES];
#if STEPS > 0
    T kept[STEPS][LANES];
    [[unroll]] for (int step = 0; step < STEPS; step++) load_x(row, min(member + step * TEAM, LEN / LANES - 1), kept[step]);
#endif

    // What is subtracted from each element: the maximum, the mean or nothing.
    T centre = T(0);
    maximising = SOFTMAX == 1;
#if SOFTMAX
    centre = LOWEST;
    FOR_GROUPS { READ; FOR_LANES centre = max(centre, lanes[lane]); }
    centre = team_total(centre, thread);
#elif CENTRED
    FOR_GROUPS { READ; FOR_LANES centre += lanes[lane]; }
    centre = DIVIDE(team_total(centre, thread), T(LEN));
#endif

    // A logarithm counts the maxima apart, so that the small terms are not rounded away beside their 1.
    T sum = T(0), maxima = T(0);
    maximising = false;
    FOR_GROUPS {
        READ;
        FOR_LANES {
            precise T gap = lanes[lane] - centre;
            if (LOGARITHM == 1 && gap == T(0)) maxima += T(1);
            else sum += SOFTMAX == 1 ? EXP(gap) : gap * gap;
        }
    }
    sum = team_total(sum, thread);
#if LOGARITHM
    precise T other_maxima = team_total(maxima, thread) - T(1);
    sum += other_maxima;
#endif
    if (item >= ITEMS) return;

#if SOFTMAX
    T factor = LOGARITHM == 1 ? LOG1P(sum) : T(1) / sum;
#else
    T factor = inversesqrt(sum / T(LEN) + EPSILON);
#endif
    FOR_GROUPS {
        READ;
        FOR_LANES {
            precise T gap = lanes[lane] - centre;
            lanes[lane] = SOFTMAX == 0 ? gap * factor : LOGARITHM == 1 ? gap - factor : EXP(gap) * factor;
        }
        finish(row, at, lanes);
    }
}
