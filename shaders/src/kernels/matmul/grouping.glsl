// Sorts a product's ROWS by which of CHOICES matrices they pick, into TILES tiles of BM rows that pick the same. Rows
// whose index is out of range come last. A place that no row takes holds -1, and so does an empty tile's choice.

shared int counts[CHOICES + 1], starts[CHOICES + 2];

#define FOR_EACH(at, count) for (int at = thread; at < (count); at += THREADS)

int choice_of(int row) {
    int choice = load_index(row);
    return choice < 0 ? CHOICES : choice;
}

void run(int group, int thread) {
    FOR_EACH(choice, CHOICES + 1) counts[choice] = 0;
    barrier();
    FOR_EACH(row, ROWS) atomicAdd(counts[choice_of(row)], 1);
    barrier();
    FOR_EACH(choice, CHOICES + 2) {
        int start = 0;
        for (int earlier = 0; earlier < choice; earlier++) start += (counts[earlier] + BM - 1) / BM;
        starts[choice] = start;
    }
    barrier();
    FOR_EACH(tile, TILES) {
        int choice = 0;
        for (int step = 1 << findMSB(CHOICES + 1); step > 0; step /= 2) {
            if (choice + step <= CHOICES + 1 && starts[choice + step] <= tile) choice += step;
        }
        store_choice(tile, int[](choice > CHOICES ? -1 : choice));
    }
    FOR_EACH(at, (CHOICES + 1) * BM) {
        int place = starts[at / BM] * BM + counts[at / BM] + at % BM;
        if (place < starts[at / BM + 1] * BM) store_member(place, int[](-1));
    }
    barrier();
    FOR_EACH(row, ROWS) {
        int choice = choice_of(row);
        store_member(starts[choice] * BM + atomicAdd(counts[choice], -1) - 1, int[](row));
    }
}
