// A tiled product of operands that are 8-bit codes less a zero, by integer dot products. Each block of 32 along K is kept
// as bytes that count up from its least element, which makes the zero's type and place of no account. A thread keeps
// TM x TN sums.

#define ACROSS (BN / TN)
#define DOWN (BM / TM)
#define BLOCKS (BK / 32)
#if SCALED
#define Terms vec4
#else
#define Terms ivec4
#endif

// The left operand's lines, and then the right one's. A block's terms are its least element, its sum and its scale.
shared uvec4 bytes[BLOCKS][2][BM + BN];
shared Terms terms[BLOCKS][BM + BN];

// With a = x + least a and b = y + least b, the sum of a b is that of x y, plus least a times the sum of b, plus least b
// times the sum of x.
void keep(int block, int line, T lanes[32], T scale) {
    T least = lanes[0];
    UNROLLED(lane, 31) least = min(least, lanes[lane + 1]);
    uint sum = 0u;
    UNROLLED(word, 2) {
        uvec4 four = uvec4(0);
        UNROLLED(lane, 16) {
            T above = lanes[16 * word + lane] - least;
            four[lane / 4] |= uint(SCALED == 1 ? above + T(0.5) : above) << lane % 4 * 8;
        }
        UNROLLED(p, 4) sum += dotPacked4x8EXT(four[p], 0x01010101u);
        bytes[block][word][line] = four;
    }
    terms[block][line] = Terms(least, T(sum) + (line < BM ? T(0) : T(32) * least), scale, 0);
}

void run(int group, int thread) {
    Tile own;
    if (!find_tile(group, own)) return;
    int x = thread % ACROSS, y = thread / ACROSS;
    T sums[TM][TN];
    UNROLLED(i, TM) UNROLLED(j, TN) sums[i][j] = T(0);

    for (int step = own.first_step; step < own.end_step; step++) {
        for (int at = thread; at < (BM + BN) * BLOCKS; at += THREADS) {
            int line = at / BLOCKS, block = at % BLOCKS;
            T lanes[32], scale[1] = T[](T(1));
            if (line < BM) {
                load_a(own.source, min(own.row + line, M - 1), step * BLOCKS + block, lanes);
#if SCALED
                load_a_scale(own.source, min(own.row + line, M - 1), step * BLOCKS + block, scale);
#endif
            } else {
                // Neighbouring threads read neighbouring lines, and each finishes four neighbouring columns.
                int place = line - BM, column = place / (4 * ACROSS) * (4 * ACROSS) + place % ACROSS * 4 + place / ACROSS % 4;
                load_b(own.source, min(own.column + column, N - 1), step * BLOCKS + block, lanes);
#if SCALED
                load_b_scale(own.source, min(own.column + column, N - 1), step * BLOCKS + block, scale);
#endif
            }
            keep(block, line, lanes, scale[0]);
        }
        barrier();
        [[dont_unroll]] for (int block = 0; block < BLOCKS; block++) {
            uvec4 a[TM][2];
            Terms left[TM];
            UNROLLED(i, TM) {
                UNROLLED(word, 2) a[i][word] = bytes[block][word][i * DOWN + y];
                left[i] = terms[block][i * DOWN + y];
            }
            UNROLLED(j, TN) {
                int line = BM + j * ACROSS + x;
                uvec4 b[2] = uvec4[](bytes[block][0][line], bytes[block][1][line]);
                Terms right = terms[block][line];
                UNROLLED(i, TM) {
                    uint dotted = 0u;
                    UNROLLED(p, 8) dotted += dotPacked4x8EXT(a[i][p / 4][p % 4], b[p / 4][p % 4]);
                    T sum = T(dotted) + left[i].x * right.y + left[i].y * right.x;
                    sums[i][j] += SCALED == 1 ? sum * left[i].z * right.z : sum;
                }
            }
        }
        barrier();
    }

    UNROLLED(i, TM) UNROLLED(j, TN / 4) {
        T lanes[4] = T[](sums[i][4 * j], sums[i][4 * j + 1], sums[i][4 * j + 2], sums[i][4 * j + 3]);
        finish(own.target, own.row + i * DOWN + y, own.column / 4 + j * ACROSS + x, lanes);
    }
}
