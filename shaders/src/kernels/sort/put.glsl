// In each pass of a sort, an element finds its own place by counting those that go before it.

// Of two equal keys, the earlier goes first.
bool goes_before(T theirs, bool is_earlier, T own) { return is_earlier ? !precedes(own, theirs) : precedes(theirs, own); }

void put(int row, int place, T key, int position) {
#if LAST
    finish(row, place, uvec2[](uvec2(position, 0)));
#else
    store_key(row, place, T[](key));
    store_position(row, place, int[](position));
#endif
}
