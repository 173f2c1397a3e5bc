// In each pass of a sort, an element finds its own place by counting those that go before it. Where only the first
// WANTED positions are read, as for top-k, each run drops all its later elements.

// Of two equal keys, the earlier goes first.
bool goes_before(Key theirs, bool is_earlier, Key own) { return LESS(theirs, own) || is_earlier && theirs == own; }

void put(int row, int place, Key key, int position) {
#if LAST
    finish(row, place, uvec2[](uvec2(position, 0)));
#else
    store_key(row, place, Key[](key));
    store_position(row, place, int[](position));
#endif
}
