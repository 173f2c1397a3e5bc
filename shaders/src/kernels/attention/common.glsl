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

#if MASK == 1
#define Mask bool
float masked(float score, bool visible) { return visible ? score : HIDDEN; }
#elif MASK == 2
#define Mask float
float masked(float score, float bias) { return is_lowest_f32(bias) ? HIDDEN : score + (bias == HIDDEN ? FAINTEST : bias); }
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
float weight_of(float gap) { return gap < -104.0 ? 0.0 : exp(gap); }

vec4 weights_of(vec4 scores, float from) {
    vec4 gaps = vec4(gap_of(scores.x, from), gap_of(scores.y, from), gap_of(scores.z, from), gap_of(scores.w, from));
    return vec4(weight_of(gaps.x), weight_of(gaps.y), weight_of(gaps.z), weight_of(gaps.w));
}

float normaliser(float sum) { return sum != 0.0 ? 1.0 / sum : EMPTY; }
