// Attention with no matrix cores, and for decoding. A team takes ROWS queries. SPLIT clusters of it take turns at the
// keys, and the CLUSTER threads of a cluster each hold a part of the head. Keys are read where they lie.
//
// With SPANS, each workgroup takes one span of the keys. Only as many spans are used as the filled part of a cache needs,
// and the workgroup that ends last merges them, so a short context costs no second dispatch.

#define KEY_PARTS ((KEY_WIDTH + LANES * CLUSTER - 1) / (LANES * CLUSTER))
#define VALUE_PARTS ((VALUE_WIDTH + LANES * CLUSTER - 1) / (LANES * CLUSTER))
#define TEAM (CLUSTER * SPLIT)
#define LINE (VALUE_PARTS * CLUSTER * LANES + 1)

// With no subgroups, a cluster adds up its scores in shared memory, and so all threads take as many steps.
#define EXCHANGES (CLUSTER > 1 && SUBGROUPS == 0)
#if EXCHANGES
shared float shares[ROWS][DEPTH][THREADS];
#endif
#if SPLIT > 1
shared float bests[THREADS / CLUSTER * ROWS];
// Each cluster's weighted values, and last its sum of weights.
shared float lines[THREADS / CLUSTER * ROWS][LINE];
#endif

#if SPANS > 1
shared bool is_last;

// Whether all spans are written, and this workgroup may read them.
bool ends_last(int group, int spans, int thread) {
    memoryBarrierBuffer();
    barrier();
    if (thread == 0) {
        memoryBarrierBuffer();
        is_last = count(group, 1) == spans - 1;
        if (is_last) count(group, -spans);
        memoryBarrierBuffer();
    }
    barrier();
    memoryBarrierBuffer();
    return is_last;
}
#endif

float q[ROWS][KEY_PARTS][LANES], sums[ROWS][VALUE_PARTS][LANES], best[ROWS], weight_sum[ROWS];
int limits[ROWS], newest[1];

#if NEWEST
#define LOAD(x, d, p) { if (is_newest) load_newest_##x(batch, key_head, 0, p * CLUSTER + part, x[d][p]); \
    else load_##x(batch, key_head, places[d], p * CLUSTER + part, x[d][p]); }
#else
#define LOAD(x, d, p) load_##x(batch, key_head, places[d], p * CLUSTER + part, x[d][p])
#endif
#define FOR_KEYS UNROLLED(d, DEPTH) if (d == 0 || !is_newest)

// One step: DEPTH keys for each cluster, from `start` on. Or, if `is_newest`, which is a literal: the one key that is not
// in the cache yet.
void take_keys(int batch, int head, int first, int start, int limit, int thread, bool is_newest) {
    int part = thread % CLUSTER, turn = thread / CLUSTER % SPLIT, key_head = head / (HEADS / KEY_HEADS), places[DEPTH];
    float scores[ROWS][DEPTH], k[DEPTH][KEY_PARTS][LANES], v[DEPTH][VALUE_PARTS][LANES];
    FOR_KEYS {
        places[d] = is_newest ? clamp(newest[0], 0, KEYS - 1) : min(start + turn + d * SPLIT, limit - 1);
        // Where the newest key will go, the cache may hold even what no weight of zero hides.
        if (NEWEST == 1 && !is_newest && places[d] == newest[0]) places[d] = int(places[d] == 0);
        UNROLLED(p, KEY_PARTS) LOAD(k, d, p);
        if (LATE_VALUES == 0) UNROLLED(p, VALUE_PARTS) LOAD(v, d, p);
    }
    UNROLLED(r, ROWS) FOR_KEYS {
        scores[r][d] = 0.0;
        UNROLLED(p, KEY_PARTS) UNROLLED(lane, LANES) scores[r][d] += q[r][p][lane] * k[d][p][lane];
    }
#if EXCHANGES
    barrier();
    UNROLLED(r, ROWS) FOR_KEYS shares[r][d][thread] = scores[r][d];
    barrier();
#endif
    UNROLLED(r, ROWS) FOR_KEYS {
        int key = is_newest ? places[d] : start + turn + d * SPLIT;
        bool counts = NEWEST == 0 || (is_newest ? turn == 0 : key != newest[0]);
        float score = scores[r][d];
#if EXCHANGES
        score = 0.0;
        UNROLLED(other, CLUSTER) score += shares[r][d][thread - part + other];
#elif CLUSTER > 1
        [[unroll]] for (uint mask = 1u; mask < CLUSTER; mask *= 2u) score += subgroupShuffleXor(score, mask);
#endif
#ifdef capped
        score = capped(score);
#endif
        score *= SCALE;
#if MASK
        Mask mask[1];
        load_mask(batch, head, min(first + r, QUERIES - 1), places[d], mask);
        score = masked(score, mask[0]);
#endif
        scores[r][d] = counts && key < limits[r] ? score : HIDDEN;
    }
    UNROLLED(r, ROWS) {
        float earlier = best[r];
        FOR_KEYS best[r] = max(best[r], scores[r][d]);
        float from = reference(best[r]), fade = weight_of(earlier - from);
        weight_sum[r] *= fade;
        UNROLLED(p, VALUE_PARTS) UNROLLED(lane, LANES) sums[r][p][lane] *= fade;
        FOR_KEYS {
            float weight = weight_of(gap_of(scores[r][d], from));
            weight_sum[r] += weight;
            UNROLLED(p, VALUE_PARTS) {
                if (LATE_VALUES == 1) LOAD(v, d, p);
                UNROLLED(lane, LANES) sums[r][p][lane] += weight * v[d][p][lane];
            }
        }
    }
}

void run(int group, int thread) {
    int batch, head, first, first_key = 0, span = 0, spans = 1;
#if SPANS > 1
    span = group / (GROUPS / SPANS);
    group %= GROUPS / SPANS;
#endif
    find_queries(group, THREADS / TEAM * ROWS, batch, head, first);
    int part = thread % CLUSTER, turn = thread / CLUSTER % SPLIT, limit = 0, longest = 0;
#if SPANS > 1 || EXCHANGES || SKIPPED
    for (int r = 0; r < THREADS / TEAM * ROWS; r++) longest = max(longest, key_limit(batch, head, min(first + r, QUERIES - 1)));
#endif
#if SPANS > 1
    int steps = (longest + SPANS * DEPTH * SPLIT - 1) / (SPANS * DEPTH * SPLIT);
    int each = longest <= MOST_ALONE ? MOST_ALONE : steps * DEPTH * SPLIT;
    first_key = span * each;
    if (span > 0 && first_key >= longest) return;
    if (longest > each) spans = (longest + each - 1) / each;
#endif
    survey_mask(batch, head, first, THREADS / TEAM * ROWS, longest, thread);
    first += thread / TEAM * ROWS;

    UNROLLED(r, ROWS) {
        int query = min(first + r, QUERIES - 1);
        UNROLLED(p, KEY_PARTS) load_q(batch, head, query, p * CLUSTER + part, q[r][p]);
        UNROLLED(p, VALUE_PARTS) UNROLLED(lane, LANES) sums[r][p][lane] = 0.0;
        best[r] = turn == 0 && span == 0 ? sink_of(batch, head, query) : HIDDEN;
        weight_sum[r] = float(best[r] != HIDDEN);
        limits[r] = key_limit(batch, head, query);
        limit = max(limit, limits[r]);
    }

    if (EXCHANGES) limit = longest;
#if NEWEST
    load_newest_place(batch, head, 0, newest);
    if (newest[0] == limit - 1) limit--;
#endif
#if SPANS > 1
    limit = min(limit, first_key + each);
#endif
    if (NEWEST == 1 && span == 0) take_keys(batch, head, first, 0, 0, thread, true);
    for (int start = next_shown(first_key); start < limit; start = next_shown(start + DEPTH * SPLIT)) {
        take_keys(batch, head, first, start, limit, thread, false);
    }

#if SPLIT == 1
    UNROLLED(r, ROWS) UNROLLED(p, VALUE_PARTS) {
        UNROLLED(lane, LANES) sums[r][p][lane] *= normaliser(weight_sum[r]);
        finish(batch, head, first + r, p * CLUSTER + part, sums[r][p]);
    }
#else
    int team_start = thread / TEAM * ROWS * SPLIT;
    [[dont_unroll]] for (;;) {
        if (part == 0) UNROLLED(r, ROWS) bests[team_start + r * SPLIT + turn] = best[r];
        barrier();
        UNROLLED(r, ROWS) {
            int line = team_start + r * SPLIT;
            float overall = HIDDEN;
            for (int other = 0; other < SPLIT; other++) overall = max(overall, bests[line + other]);
#if SPANS > 1
            if (spans > 1 && thread % TEAM == 0) store_span(group, span, thread / TEAM * ROWS + r, LINE - 1, float[](overall));
#endif
            float fade = weight_of(best[r] - reference(overall));
            UNROLLED(p, VALUE_PARTS) UNROLLED(lane, LANES) {
                lines[line + turn][(p * CLUSTER + part) * LANES + lane] = sums[r][p][lane] * fade;
            }
            if (part == 0) lines[line + turn][LINE - 1] = weight_sum[r] * fade;
        }
        barrier();
        for (int at = thread % TEAM; at < ROWS * VALUE_WIDTH; at += TEAM) {
            int r = at / VALUE_WIDTH, column = at % VALUE_WIDTH;
            float sum = 0.0, weights = 0.0;
            for (int other = 0; other < SPLIT; other++) {
                sum += lines[team_start + r * SPLIT + other][column];
                weights += lines[team_start + r * SPLIT + other][LINE - 1];
            }
            if (spans == 1) finish(batch, head, first + r, column, float[](sum * normaliser(weights)));
#if SPANS > 1
            if (spans > 1) store_span(group, span, thread / TEAM * ROWS + r, column, float[](sum));
            if (spans > 1 && column == 0) store_span(group, span, thread / TEAM * ROWS + r, LINE, float[](weights));
#endif
        }
        if (spans == 1) return;
#if SPANS > 1
        // Clusters now take turns at the spans, as they did at the keys.
        if (!ends_last(group, spans, thread)) return;
        UNROLLED(r, ROWS) {
            best[r] = HIDDEN;
            weight_sum[r] = 0.0;
            UNROLLED(p, VALUE_PARTS) UNROLLED(lane, LANES) sums[r][p][lane] = 0.0;
            for (int other = turn; other < spans; other += SPLIT) {
                float measures[LANES], values[VALUE_PARTS][LANES], earlier = best[r];
                load_span(group, other, thread / TEAM * ROWS + r, VALUE_PARTS * CLUSTER, measures);
                UNROLLED(p, VALUE_PARTS) load_span(group, other, thread / TEAM * ROWS + r, p * CLUSTER + part, values[p]);
                best[r] = max(earlier, measures[0]);
                float fade = weight_of(earlier - reference(best[r])), weight = weight_of(measures[0] - reference(best[r]));
                weight_sum[r] = weight_sum[r] * fade + weight * measures[1];
                UNROLLED(p, VALUE_PARTS) UNROLLED(lane, LANES) sums[r][p][lane] = sums[r][p][lane] * fade + weight * values[p][lane];
            }
        }
        spans = 1;
#endif
    }
#endif
}
