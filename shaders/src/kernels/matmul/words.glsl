// Brings the operands' tiles to shared memory as 16-byte words of eight halves. The next step's words wait in
// registers while this one is multiplied.

// Words in one line of an operand's tile. One more between lines spreads them over the banks.
#define A_LINE ((A_ALONG_K == 1 ? BK : BM) / 8)
#define B_LINE ((B_ALONG_K == 1 ? BK : BN) / 8)
#define A_WORDS (BM * BK / 8)
#define B_WORDS (BN * BK / 8)
#define B_START (A_WORDS / A_LINE * (A_LINE + 1))
#define BUFFER_WORDS (B_START + B_WORDS / B_LINE * (B_LINE + 1))
#define A_LOADS ((A_WORDS + THREADS - 1) / THREADS)
#define B_LOADS ((B_WORDS + THREADS - 1) / THREADS)

shared uvec4 tile[SHARED_WORDS];
uvec4 a_next[A_LOADS], b_next[B_LOADS];
bool a_present[A_LOADS], b_present[B_LOADS];

// Eight neighbouring threads store together. Where that takes two lines, lines four apart share no bank.
int word_for(int turn, int line_words) {
    return line_words == 4 ? turn & ~28 | (turn & 4) << 2 | (turn & 24) >> 1 : turn;
}

#define FOR_WORDS(LOADS, WORDS, LINE)                                                              \
    [[unroll]] for (int i = 0, at = word_for(thread, LINE); i < LOADS; i++, at += THREADS)         \
        if (WORDS % THREADS == 0 || at < WORDS)

void fetch(Tile own, int step, int thread) {
    int k = step * BK;
    FOR_WORDS(A_LOADS, A_WORDS, A_LINE) {
        int line = A_LINE_AT(own.row, k, int(uint(at) / A_LINE));
        a_next[i] = load_a(own.source, line, ((A_ALONG_K == 1 ? k : own.row) >> 3) + int(uint(at) % A_LINE), a_present[i]);
    }
    FOR_WORDS(B_LOADS, B_WORDS, B_LINE) {
        int line = B_LINE_AT(own.column, k, B_COLUMN(int(uint(at) / B_LINE)));
        b_next[i] = load_b(own.source, line, ((B_ALONG_K == 1 ? k : own.column) >> 3) + int(uint(at) % B_LINE), b_present[i]);
    }
}

// For a step that has been fetched. Gives the word from which its tiles lie.
int bring(Tile own, int step, int thread) {
    int start = (step & BUFFERS - 1) * BUFFER_WORDS;
    FOR_WORDS(A_LOADS, A_WORDS, A_LINE) tile[start + at + uint(at) / A_LINE] = a_present[i] ? a_next[i] : uvec4(0);
    FOR_WORDS(B_LOADS, B_WORDS, B_LINE) tile[start + B_START + at + uint(at) / B_LINE] = b_present[i] ? b_next[i] : uvec4(0);
    barrier();
    // With two buffers the loads run best among the products, and so with no branch; with one, ahead of them.
    if (BUFFERS == 2 || step + 1 < own.end_step) fetch(own, min(step + 1, own.end_step - 1), thread);
    return start;
}
