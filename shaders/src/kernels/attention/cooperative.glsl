// Flash attention on matrix cores. Each of DOWN subgroups takes MM queries, and SPLIT sets of them take SPAN keys each
// of every tile. A matrix's layout is the driver's secret, so scores pass through shared memory for their softmax,
// unless numbered matrices show that a thread holds the same places in the sums as in a left operand.

#define TILE_KEYS (SPLIT * SPAN)
// Widths are padded with zeros to whole matrices.
#define KEY_LINE (KEY_PADDED / 8)
#define VALUE_LINE (VALUE_PADDED / 8)
#define KEY_LOADS ((TILE_KEYS * KEY_LINE + THREADS - 1) / THREADS)
#define VALUE_LOADS ((TILE_KEYS * VALUE_LINE + THREADS - 1) / THREADS)
#define VALUES_START (TILE_KEYS * (KEY_LINE + 1))
#define SCORES_START (VALUES_START + TILE_KEYS * (VALUE_LINE + 1))
#define SCORE_STRIDE (SPAN / 4 + 1)
#define WEIGHT_STRIDE (SPAN / 8 + 1)
// Results leave through shared memory, RESULT_WIDTH columns at a time.
#define RESULT_STRIDE (RESULT_WIDTH / 4 + 1)
// A query's scores are shared by this many threads, each with OWN groups of eight.
#define SHARERS (SUBGROUP / MM)
#define OWN (SPAN / 8 / SHARERS)
#define HALF_NUMBERS_START (NUMBERS_START + MM * MN / 4)
#define MAY_SETTLE (MASK == 0 && MN == MK)
#define LOG2_E 1.44269504
// Weights may grow to two to this power before their row is rescaled, well within the range of a half.
#define HEADROOM 10.0

shared uvec4 tile[SHARED_WORDS];
shared float fades[DOWN * SPLIT * MM], bests[DOWN * SPLIT * MM];
shared int limits[DOWN * MM];
uvec4 next_keys[KEY_LOADS], next_values[VALUE_LOADS];
bool keys_present[KEY_LOADS], values_present[VALUE_LOADS];

#define FOR_WORDS(LINES, LINE)                                                                          \
    [[unroll]] for (int i = 0, at = thread; i * THREADS < LINES * (LINE); i++, at += THREADS)             \
        if (LINES * (LINE) % THREADS == 0 || at < LINES * (LINE))

void fetch(int batch, int key_head, int key, int thread) {
    FOR_WORDS(TILE_KEYS, KEY_LINE) next_keys[i] = load_k(batch, key_head, key + at / KEY_LINE, at % KEY_LINE, keys_present[i]);
    FOR_WORDS(TILE_KEYS, VALUE_LINE) next_values[i] = load_v(batch, key_head, key + at / VALUE_LINE, at % VALUE_LINE, values_present[i]);
}

uvec4 halves(vec4 low, vec4 high) {
    return uvec4(convert_to_halves(low.xy), convert_to_halves(low.zw), convert_to_halves(high.xy), convert_to_halves(high.zw));
}

// Merges the sets' sums for eight results of query `y`.
void put(int batch, int head, int first, int piece, int y, int x) {
    int line = y / MM * SPLIT * MM + y % MM;
    float overall = HIDDEN, weights = 0.0;
    vec4 low = vec4(0.0), high = vec4(0.0);
    UNROLLED(other, SPLIT) overall = max(overall, bests[line + other * MM]);
    UNROLLED(other, SPLIT) {
        int own = line + other * MM;
        float fade = weight_of(bests[own] - reference(overall));
        weights += fade * fades[own];
        low += fade * uintBitsToFloat(tile[own * RESULT_STRIDE + 2 * x]);
        high += fade * uintBitsToFloat(tile[own * RESULT_STRIDE + 2 * x + 1]);
    }
    low *= normaliser(weights);
    high *= normaliser(weights);
    finish(batch, head, first + y, piece * (RESULT_WIDTH / 8) + x, float[](low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w));
}

void run(int group, int thread) {
    int batch, head, first, subgroup = int(gl_SubgroupID), lane = int(gl_SubgroupInvocationID);
    find_queries(group, DOWN * MM, batch, head, first);
    int key_head = head / (HEADS / KEY_HEADS), turn = subgroup % SPLIT, top = subgroup / SPLIT * MM;
    int row = lane % MM, share = lane / MM, query = min(first + top + row, QUERIES - 1);
    int scores_start = SCORES_START + subgroup * MM * SCORE_STRIDE;

    if (PREFETCH == 1 && SKIPPED == 0 && KEYS > 0) fetch(batch, key_head, 0, thread);
    FOR_WORDS(DOWN * MM, KEY_LINE) {
        bool present;
        uvec4 words = load_q(batch, head, first + at / KEY_LINE, at % KEY_LINE, present);
        tile[at + at / KEY_LINE] = present ? words : uvec4(0);
    }
    // Matrices whose elements are their own numbers tell which places this thread holds.
    const vec4 counting = vec4(0.0, 1.0, 2.0, 3.0);
    FOR_WORDS(MM, MN / 4) tile[NUMBERS_START + at] = floatBitsToUint(counting + float(4 * at));
    if (MAY_SETTLE) FOR_WORDS(MM, MN / 8) tile[HALF_NUMBERS_START + at] = halves(counting + float(8 * at), counting + float(8 * at + 4));
    int own_limit = key_limit(batch, head, query);
    if (LIMITED == 1 && turn == 0 && share == 0) limits[top + row] = own_limit;
    barrier();
    Left q[KEY_PADDED / MK];
    UNROLLED(d, KEY_PADDED / MK) coopMatLoad(q[d], tile, top * (KEY_LINE + 1) + d * (MK / 8), KEY_LINE + 1, BY_ROWS);
    Sums numbers, references = Sums(0.0), settled_sums = Sums(0.0), sums[VALUE_PADDED / MN];
    coopMatLoad(numbers, tile, NUMBERS_START, MN / 4, BY_ROWS);
    bool same_places = false;
#if MAY_SETTLE
    Left half_numbers;
    coopMatLoad(half_numbers, tile, HALF_NUMBERS_START, MN / 8, BY_ROWS);
    same_places = half_numbers.length() == numbers.length();
    if (same_places) UNROLLED(i, numbers.length()) same_places = same_places && float(half_numbers[i]) == numbers[i];
#endif
    UNROLLED(e, VALUE_PADDED / MN) sums[e] = Sums(0.0);
    int limit = LIMITED == 1 ? 0 : KEYS;
    if (LIMITED == 1) for (int i = 0; i < DOWN * MM; i++) limit = max(limit, limits[i]);
    float best = turn == 0 ? sink_of(batch, head, query) : HIDDEN, weight_sum = float(share == 0 && best != HIDDEN);

    survey_mask(batch, head, first, DOWN * MM, limit, thread);
    if (PREFETCH == 1 && SKIPPED > 0 && next_shown(0) < limit) fetch(batch, key_head, next_shown(0), thread);
    for (int start = next_shown(0), next; start < limit; start = next) {
        next = next_shown(start + TILE_KEYS);
        if (PREFETCH == 0) fetch(batch, key_head, start, thread);
        barrier();
        FOR_WORDS(TILE_KEYS, KEY_LINE) tile[at + at / KEY_LINE] = keys_present[i] ? next_keys[i] : uvec4(0);
        FOR_WORDS(TILE_KEYS, VALUE_LINE) tile[VALUES_START + at + at / VALUE_LINE] = values_present[i] ? next_values[i] : uvec4(0);
        barrier();
        if (PREFETCH == 1 && next < limit) fetch(batch, key_head, next, thread);
        int own_key = start + turn * SPAN + share * OWN * 8;
#if MASK
        Mask mask[OWN][8];
        UNROLLED(g, OWN) load_mask(batch, head, query, min(own_key / 8 + g, (KEYS - 1) / 8), mask[g]);
#endif
        Sums products[SPAN / MN];
        UNROLLED(j, SPAN / MN) {
            products[j] = Sums(0.0);
            UNROLLED(d, KEY_PADDED / MK) {
                Right k;
                coopMatLoad(k, tile, (turn * SPAN + j * MN) * (KEY_LINE + 1) + d * (MK / 8), KEY_LINE + 1, BY_COLUMNS);
                products[j] = coopMatMulAdd(q[d], k, products[j]);
            }
#ifdef capped
            UNROLLED(i, references.length()) products[j][i] = capped(products[j][i]);
#endif
        }

        // Scores that stay near the maxima found so far can be measured from those, element by element, in place.
        bool settled = false;
        Left weights[SPAN / MK];
#if MAY_SETTLE
        float highest = HIDDEN;
        UNROLLED(j, SPAN / MN) UNROLLED(i, references.length()) {
            highest = max(highest, fma(products[j][i], SCALE * LOG2_E, -references[i]));
        }
        settled = subgroupAll(same_places && start > 0 && start + TILE_KEYS <= own_limit && highest <= HEADROOM);
#endif
        if (settled) {
            UNROLLED(j, MAY_SETTLE ? SPAN / MK : 0) {
                UNROLLED(i, references.length()) {
                    products[j][i] = exp2(fma(products[j][i], SCALE * LOG2_E, -references[i]));
                    weights[j][i] = float16_t(products[j][i]);
                }
                settled_sums += products[j];
            }
            // As many as on the other path: lavapipe takes each for a barrier of the whole workgroup.
            UNROLLED(unused, 3) subgroup_sync();
        } else {
            UNROLLED(j, SPAN / MN) coopMatStore(products[j], tile, scores_start + j * (MN / 4), SCORE_STRIDE, BY_ROWS);
            subgroup_sync();
            vec4 scores[2 * OWN];
            float earlier = best;
            UNROLLED(w, 2 * OWN) {
                scores[w] = uintBitsToFloat(tile[scores_start + row * SCORE_STRIDE + share * 2 * OWN + w]) * SCALE;
#if MASK
                UNROLLED(c, 4) scores[w][c] = masked(scores[w][c], mask[w / 2][w % 2 * 4 + c]);
#endif
            }
            if (start + TILE_KEYS > own_limit) UNROLLED(w, 2 * OWN) UNROLLED(c, 4) if (own_key + 4 * w + c >= own_limit) scores[w][c] = HIDDEN;
            UNROLLED(w, 2 * OWN) best = max(best, max(max(scores[w].x, scores[w].y), max(scores[w].z, scores[w].w)));
            [[unroll]] for (uint other = MM; other < SUBGROUP; other *= 2u) best = max(best, subgroupShuffleXor(best, other));
            float from = reference(best), fade = weight_of(earlier - from);
            weight_sum *= fade;
            subgroup_sync();
            UNROLLED(g, OWN) {
                vec4 low = weights_of(scores[2 * g], from), high = weights_of(scores[2 * g + 1], from), both = low + high;
                weight_sum += (both.x + both.y) + (both.z + both.w);
                tile[scores_start + row * WEIGHT_STRIDE + share * OWN + g] = halves(low, high);
            }
            if (share == 0) {
                fades[subgroup * MM + row] = fade;
                bests[subgroup * MM + row] = best;
            }
            subgroup_sync();

            Sums factors;
            UNROLLED(i, factors.length()) {
                factors[i] = fades[subgroup * MM + int(uint(numbers[i]) / MN)];
                if (MAY_SETTLE) references[i] = reference(bests[subgroup * MM + int(uint(numbers[i]) / MN)]) * LOG2_E;
            }
            UNROLLED(e, VALUE_PADDED / MN) sums[e] *= factors;
            if (MAY_SETTLE) settled_sums *= factors;
            UNROLLED(j, SPAN / MK) coopMatLoad(weights[j], tile, scores_start + j * (MK / 8), WEIGHT_STRIDE, BY_ROWS);
        }
        UNROLLED(j, SPAN / MK) {
            UNROLLED(e, VALUE_PADDED / MN) {
                Right v;
                coopMatLoad(v, tile, VALUES_START + (turn * SPAN + j * MK) * (VALUE_LINE + 1) + e * (MN / 8), VALUE_LINE + 1, BY_ROWS);
                sums[e] = coopMatMulAdd(weights[j], v, sums[e]);
            }
        }
    }

#if MAY_SETTLE
    barrier();
    coopMatStore(settled_sums, tile, subgroup * MM * (MN / 4), MN / 4, BY_ROWS);
    subgroup_sync();
    if (share == 0) UNROLLED(w, MN / 4) weight_sum += dot(uintBitsToFloat(tile[(subgroup * MM + row) * (MN / 4) + w]), vec4(1.0));
#endif
    [[unroll]] for (uint other = MM; other < SUBGROUP; other *= 2u) weight_sum += subgroupShuffleXor(weight_sum, other);
    UNROLLED(piece, VALUE_PADDED / RESULT_WIDTH) {
        barrier();
        UNROLLED(e, RESULT_WIDTH / MN) {
            coopMatStore(sums[piece * (RESULT_WIDTH / MN) + e], tile, subgroup * MM * RESULT_STRIDE + e * (MN / 4), RESULT_STRIDE, BY_ROWS);
        }
        if (share == 0) {
            bests[subgroup * MM + row] = best;
            fades[subgroup * MM + row] = weight_sum;
        }
        barrier();
        FOR_WORDS(DOWN * MM, RESULT_WIDTH / 8) put(batch, head, first, piece, at / (RESULT_WIDTH / 8), at % (RESULT_WIDTH / 8));
    }
}
