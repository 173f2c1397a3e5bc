// Merges a Partial across a team: TEAM neighbouring threads, a power of two. Every thread of the workgroup must call
// team_total together, and every member gets the same total.

Partial merge(Partial a, Partial b);
#if SUBGROUPS
Partial shuffled(Partial partial, uint mask);
#endif

#if TEAM > 1
shared Partial partials[THREADS];
#endif

// For a kernel whose teams each take SPAN of a row's STEPS loads: those of one member.
#define FOR_SPAN(at, span, member)                                                                                  \
    for (int turn = 0; turn < SPAN; turn += 4 * TEAM) [[unroll]] for (int part = 0, at = (span) * SPAN + turn + (member); \
        part < 4; part++, at += TEAM) if (STEPS % SPAN == 0 || at < STEPS)

Partial team_total(Partial partial, int thread) {
#if TEAM > 1 && SUBGROUPS
    int width = int(gl_SubgroupSize);
    [[unroll]] for (int mask = 1; mask < TEAM; mask *= 2) {
        if (mask < width) partial = merge(partial, shuffled(partial, mask));
    }
    if (TEAM > width) {
        if (thread % width == 0) partials[thread / width] = partial;
        barrier();
        int first = thread / TEAM * (TEAM / width);
        partial = partials[first];
        for (int other = 1; other < TEAM / width; other++) partial = merge(partial, partials[first + other]);
        barrier();
    }
#elif TEAM > 1
    partials[thread] = partial;
    barrier();
    for (int reach = TEAM / 2; reach > 0; reach /= 2) {
        if (thread % TEAM < reach) partials[thread] = merge(partials[thread], partials[thread + reach]);
        barrier();
    }
    partial = partials[thread - thread % TEAM];
    barrier();
#endif
    return partial;
}
