// A workgroup takes a row of boxes, best first, THREADS at a time. It settles those among themselves, and then strikes
// out each later box that one of their survivors overlaps. A box's flag is only ever touched by one thread.

shared vec4 batch[THREADS], winners[THREADS];
// For each box of the batch, a bit for each before it that overlaps it.
shared uvec4 rivals[THREADS];
shared bool candidates[THREADS];
shared int winner_count;

vec4 box_at(int row, int at) {
    float corners[4];
    load_box(row, at, 0, corners);
    vec2 first = vec2(corners[0], corners[1]), second = vec2(corners[2], corners[3]);
    return vec4(min(first, second), max(first, second));
}

bool overlaps(vec4 a, vec4 b, float threshold) {
    precise vec2 both = max(min(a.zw, b.zw) - max(a.xy, b.xy), 0.0), first = a.zw - a.xy, second = b.zw - b.xy;
    precise float inside = both.x * both.y, covered = first.x * first.y + second.x * second.y - inside;
    return (inside > 0.0 ? div_f32(inside, covered) : 0.0) > threshold;
}

bool is_candidate(int row, int at) {
    int flag[1];
    load_flag(row, at, flag);
    return flag[0] != 0;
}

// Leaves the batch's survivors among the candidates, and their boxes in `winners`.
void settle(int room) {
    uvec4 kept = uvec4(0);
    int count = 0;
    for (int i = 0; i < THREADS; i++) {
        candidates[i] = candidates[i] && count < room && (rivals[i] & kept) == uvec4(0);
        if (candidates[i]) {
            kept[i / 32] |= 1u << (i % 32);
            winners[count++] = batch[i];
        }
    }
    winner_count = count;
}

void run(int row, int thread) {
    int room[1];
    float threshold[1];
    load_most(0, room);
    load_threshold(0, threshold);
    for (int at = thread; at < BOXES; at += THREADS) {
        bool eligible[1];
        load_eligible(row, at, eligible);
        store_flag(row, at, int[](int(eligible[0])));
    }
    for (int start = 0; start < BOXES; start += THREADS) {
        int own = start + thread;
        bool competes = own < BOXES && room[0] > 0 && is_candidate(row, own);
        vec4 box = competes ? box_at(row, own) : vec4(0);
        batch[thread] = box;
        candidates[thread] = competes;
        if (thread == 0) winner_count = 0;
        barrier();
        if (competes) {
            uvec4 found = uvec4(0);
            for (int first = 0; first < thread; first += 8) [[unroll]] for (int i = 0; i < 8; i++) {
                if (overlaps(box, batch[first + i], threshold[0])) found[first / 32] |= 1u << (first % 32 + i);
            }
            rivals[thread] = found;
            atomicOr(winner_count, 1);
        }
        barrier();
        if (thread == 0 && winner_count != 0) settle(room[0]);
        barrier();
        int count = winner_count;
        room[0] -= count;
        if (own < BOXES) finish(row, own, int[](int(candidates[thread])));
        for (int at = own + THREADS; at < BOXES && count > 0 && room[0] > 0; at += THREADS) if (is_candidate(row, at)) {
            vec4 later = box_at(row, at);
            bool struck = false;
            for (int first = 0; first < count && !struck; first += 8) [[unroll]] for (int i = 0; i < 8; i++) {
                if (overlaps(later, winners[min(first + i, count - 1)], threshold[0])) struck = true;
            }
            if (struck) store_flag(row, at, int[](0));
        }
        barrier();
    }
}
