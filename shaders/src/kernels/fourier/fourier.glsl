// One pass of a Stockham transform of POINTS points. The passes before it made transforms of DONE points, and a thread
// joins RADIX of those. An inverse transform is the forward one with real and imaginary parts exchanged.
//
// A length that has no small factors is a convolution with a chirp, by Bluestein's algorithm. Its first transform, in
// STAGE 1, takes the chirp as one more row, and STAGE 2 transforms the products.

#define UNROLLED(name, count) [[unroll]] for (int name = 0; name < (count); name++)

T2 times(T2 a, T2 b) { return T2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// exp(-2 pi i k / n), which is exact at quarter turns. The device's own sine may be wrong in its fourth digit.
T2 root(uint k, uint n) {
    uint quarters = (4u * k + n / 2u) / n;
    T x = T(int(4u * k - quarters * n)) / T(n) * QUARTER_TURN;
    T2 series = T2(1);
    [[unroll]] for (int term = 2 * TERMS; term > 0; term -= 2) {
        series = T2(1) - series * (x * x) * (T2(1) / T2((term - 1) * term, term * (term + 1)));
    }
    T2 turned = (quarters & 1u) == 0u ? T2(series.x, -x * series.y) : T2(-x * series.y, -series.x);
    return (quarters & 2u) == 0u ? turned : -turned;
}

#if STAGE > 0
T2 chirp(int at) { return root(rem_u64(mul_64(uvec2(at, 0), uvec2(at, 0)), uvec2(2 * LEN, 0)).x, uint(2 * LEN)); }
#endif

#if FIRST && STAGE < 2
T2 signal(int row, int at) {
    T re[1], im[1] = T[](T(0));
    load_re(row, at, re);
#if !REAL
    load_im(row, at, im);
#endif
    return INVERSE == 1 ? T2(im[0], re[0]) : T2(re[0], im[0]);
}
#else
T2 earlier(int row, int at) {
    T parts[2];
    load_points(row, at, 0, parts);
    return T2(parts[0], parts[1]);
}
#endif

T2 fetch(int row, int at) {
#if !FIRST
    return earlier(row, at);
#elif STAGE == 0
    return signal(row, at);
#elif STAGE == 1
    int from = row == ROWS ? min(at, POINTS - at) : at;
    if (from >= LEN) return T2(0);
    return row == ROWS ? chirp(from) * T2(1, -1) : times(signal(row, at), chirp(at));
#else
    return times(earlier(row, at), earlier(ROWS, at)).yx;
#endif
}

void put(int row, int at, T2 point) {
#if !LAST || STAGE == 1
    store_points(row, at, 0, T[](point.x, point.y));
#else
    if (at >= BINS) return;
#if STAGE == 2
    point = times(point.yx / T(POINTS), chirp(at));
#endif
    if (INVERSE == 1) point = point.yx;
    finish(row, at, 0, T[](point.x, REAL == 1 && (at == 0 || 2 * at == LEN) ? T(0) : point.y));
#endif
}

void run(int group, int thread) {
    int item = group * THREADS + thread, each = POINTS / RADIX;
    if (item >= ITEMS) return;
    int row = item / each, at = item % each, k = at % DONE, first = (at - k) * RADIX + k;
    T2 points[RADIX];
    UNROLLED(r, RADIX) points[r] = fetch(row, at + r * each);
    if (DONE > 1) UNROLLED(r, RADIX - 1) points[r + 1] = times(points[r + 1], root(uint(k * (r + 1)), uint(DONE * RADIX)));
#if HALVINGS > 0
    // Each halving splits the even results from the odd ones, which leaves them in bit-reversed order.
    UNROLLED(stage, HALVINGS) UNROLLED(pair, RADIX / 2) {
        int reach = RADIX / 2 >> stage, within = pair % reach, low = 2 * pair - within;
        T2 gap = points[low] - points[low + reach];
        points[low] += points[low + reach];
        points[low + reach] = within == 0 ? gap : times(gap, ROOTS[within << stage]);
    }
    UNROLLED(r, RADIX) put(row, first + int(bitfieldReverse(uint(r)) >> 32 - HALVINGS) * DONE, points[r]);
#else
    UNROLLED(r, RADIX) {
        T2 sum = points[0];
        UNROLLED(other, RADIX - 1) sum += times(points[other + 1], ROOTS[(other + 1) * r % RADIX]);
        put(row, first + r * DONE, sum);
    }
#endif
}
