// Softmax and the norms: a team finds a few statistics of a row and rescales it. A long row is cut into SPANS, which one
// dispatch will MEASURE and the next RESCALE. A span that fits KEPT loads a thread is read once and kept in registers;
// with KEPT 0 it is read again for each pass.
//
// A device need not compute with infinities, so softmax knows its hidden elements, -inf, by their bits.

// Softmax's first pass takes a maximum, and every other pass a sum.
bool maximising;

Partial merge(Partial a, Partial b) { return maximising ? max(a, b) : a + b; }
#if SUBGROUPS
Partial shuffled(Partial partial, uint mask) { return subgroupShuffleXor(partial, mask); }
#endif

// In a function of its own, `precise` does not spread to the sums that made the centre.
T gap_of(T x, T centre) {
#if SOFTMAX || CENTRED
    precise T gap = x - centre;
    return gap;
#else
    return x;
#endif
}

#if KEPT > 0
#define FOR_LOADS [[unroll]] for (int step = 0, at = first; step < KEPT; step++, at += TEAM) if (at < end)
#define READ lanes = kept[step]
#else
#define FOR_LOADS for (int at = first; at < end; at += TEAM)
#define READ load_x(row, at, lanes)
#endif
#define FOR_LANES [[unroll]] for (int lane = 0; lane < LANES; lane++)
#define FOR_SPANS for (int other = member; other < SPANS; other += TEAM)

void run(int group, int thread) {
    if (LEN == 0) return;
    int item = group * (THREADS / TEAM) + thread / TEAM, member = thread % TEAM;
    int row = min(item, ITEMS - 1) / SPANS, start = min(item, ITEMS - 1) % SPANS * SPAN;
    int first = start + member, end = min(start + SPAN, LEN / LANES);
    T lanes[LANES];
#if KEPT > 0
    T kept[KEPT][LANES];
    [[unroll]] for (int step = 0; step < KEPT; step++) load_x(row, min(first + step * TEAM, end - 1), kept[step]);
#endif

    // The centre is subtracted from each element: it is the maximum, the mean or nothing. A logarithm counts the maxima
    // apart from the sum, so that the small terms are not rounded away beside their 1.
    T centre = SOFTMAX == 1 ? LEAST : T(0), sum = T(0), maxima = T(0), count = T((end - start) * LANES);
    maximising = SOFTMAX == 1;
#if RESCALE
    // A span's centre, sum, maxima and count.
    T measures[4];
#if SOFTMAX
    FOR_SPANS { load_measures(row * SPANS + other, measures); centre = max(centre, measures[0]); }
    centre = team_total(centre, thread);
#elif CENTRED
    FOR_SPANS { load_measures(row * SPANS + other, measures); centre += measures[0] * measures[3]; }
    centre = DIVIDE(team_total(centre, thread), T(LEN));
#endif
    FOR_SPANS {
        load_measures(row * SPANS + other, measures);
        T gap = gap_of(measures[0], centre);
#if SOFTMAX
        sum += gap == T(0) ? measures[1] : (measures[1] + measures[2]) * EXP(gap);
        maxima += gap == T(0) ? measures[2] : T(0);
#else
        sum += measures[1] + gap * gap * measures[3];
#endif
    }
#else
#if SOFTMAX
    FOR_LOADS { READ; FOR_LANES centre = max(centre, IS_HIDDEN(lanes[lane]) ? LEAST : lanes[lane]); }
    centre = team_total(centre, thread);
#elif CENTRED
    FOR_LOADS { READ; FOR_LANES centre += lanes[lane]; }
    centre = DIVIDE(team_total(centre, thread), count);
#endif
    FOR_LOADS {
        READ;
        FOR_LANES {
            T gap = gap_of(lanes[lane], centre);
#if SOFTMAX
            if (LOGARITHM == 1 && gap == T(0) && !IS_HIDDEN(lanes[lane])) maxima += T(1);
            else sum += IS_HIDDEN(lanes[lane]) ? T(0) : EXP(gap);
#else
            sum += gap * gap;
#endif
        }
    }
#endif
    maximising = false;
    sum = team_total(sum, thread);
    if (LOGARITHM == 1) maxima = team_total(maxima, thread);
    if (item >= ITEMS) return;

#if MEASURE
    if (member == 0) store_measures(item, T[](centre, sum, maxima, count));
#else
#if LOGARITHM
    T factor = LOG1P(sum + gap_of(maxima, T(1)));
#elif SOFTMAX
    T factor = T(1) / sum;
#else
    T factor = RSQRT(sum / T(LEN) + EPSILON);
#endif
    FOR_LOADS {
        READ;
        FOR_LANES {
            T gap = gap_of(lanes[lane], centre);
#if LOGARITHM
            lanes[lane] = maxima == T(0) || sum != sum ? NOT_A_NUMBER : IS_HIDDEN(lanes[lane]) ? lanes[lane] : gap - factor;
#elif SOFTMAX
            lanes[lane] = sum == T(0) ? NOT_A_NUMBER : (IS_HIDDEN(lanes[lane]) ? T(0) : EXP(gap)) * factor;
#else
            lanes[lane] = gap * factor;
#endif
        }
        finish(row, at, lanes);
    }
#endif
}
