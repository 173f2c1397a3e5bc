// What the attention kernels share. Both keep a running maximum and sum for each query, so no row of scores is stored.

#define UNROLLED(name, count) [[unroll]] for (int name = 0; name < (count); name++)
// A device need not compute with infinities, so a hidden key's score is the least finite float. The next one up stands
// for that float in a mask, where it is a bias like any other.
#define HIDDEN uintBitsToFloat(0xff7fffffu)
#define FAINTEST uintBitsToFloat(0xff7ffffeu)

// The last queries go first: under a causal mask they have the most keys.
void find_queries(int group, int per_group, out int batch, out int head, out int query) {
    int tiles = (QUERIES + per_group - 1) / per_group, lines = BATCHES * HEADS;
    batch = group % lines / HEADS;
    head = group % lines % HEADS;
    query = (tiles - 1 - group / lines) * per_group;
}

// No key from this one on may be seen.
int key_limit(int batch, int head, int query) {
#if LIMITED
    int limit[1];
    load_limit(batch, head, query, limit);
    return limit[0];
#else
    return KEYS;
#endif
}

float biased(float score, float bias) { return is_lowest_f32(bias) ? HIDDEN : score + (bias == HIDDEN ? FAINTEST : bias); }

// The score that a query starts with, as if it had seen one key whose value is zero.
float sink_of(int batch, int head, int query) {
#if SINKS
    float sink[1];
    load_sink(batch, head, query, sink);
    return biased(0.0, sink[0]);
#else
    return HIDDEN;
#endif
}

#if MASK == 1
#define Mask bool
float masked(float score, bool visible) { return visible ? score : HIDDEN; }
#elif MASK == 2
#define Mask float
#define masked biased
#endif

// What scores are measured from. A query that has seen nothing yet must still give its hidden keys no weight.
float reference(float best) { return best == HIDDEN ? 0.0 : best; }

// The greatest score must give 0, so this is never fused with the scaling. In a function of its own, `precise` does
// not spread to the products that made the score.
float gap_of(float score, float from) {
    precise float gap = score - from;
    return gap;
}

// The weight of a score that lies `gap` from the reference. Within exp, a huge gap would become an infinity.
float weight_of(float gap) { return mix(mix(exp(gap), 0.0, gap < -104.0), gap, is_nan_f32(gap)); }

vec4 weights_of(vec4 scores, float from) {
    vec4 gaps = vec4(gap_of(scores.x, from), gap_of(scores.y, from), gap_of(scores.z, from), gap_of(scores.w, from));
    return vec4(weight_of(gaps.x), weight_of(gaps.y), weight_of(gaps.z), weight_of(gaps.w));
}

float normaliser(float sum) { return sum != 0.0 ? 1.0 / sum : EMPTY; }

#if SKIPPED
// The keys are cut into at most 256 stretches, each a multiple of SKIPPED. A stretch has a bit, which is set if the mask
// shows any of its keys to any of the workgroup's queries.
#define STRETCH (max((KEYS + 256 * SKIPPED - 1) / (256 * SKIPPED), 1) * SKIPPED)
shared uint shown[8];

// A thread goes down eight columns of the mask until it finds a key, which in a dense mask is at once.
void survey_mask(int batch, int head, int first, int queries, int limit, int thread) {
    if (thread < 8) shown[thread] = 0u;
    barrier();
    for (int key = 8 * thread; key < limit; key += 8 * THREADS) {
        bool found = false;
        for (int query = first; query < min(first + queries, QUERIES) && !found; query += 2) UNROLLED(r, 2) {
            Mask mask[8];
            load_mask_run(batch, head, min(query + r, QUERIES - 1), key / 8, mask);
            UNROLLED(c, 8) found = any(bvec2(found, masked(0.0, mask[c]) != HIDDEN));
        }
        if (found) atomicOr(shown[key / STRETCH / 32], 1u << key / STRETCH % 32);
    }
    barrier();
}

// The first key from this one on that lies in a stretch that is shown.
int next_shown(int key) {
    for (int at = key / STRETCH; at < 256; at = (at | 31) + 1) {
        uint bits = shown[at / 32] >> at % 32;
        if (bits != 0u) return max(key, (at + findLSB(bits)) * STRETCH);
    }
    return KEYS;
}
#else
#define survey_mask(batch, head, first, queries, limit, thread)
#define next_shown(key) (key)
#endif
