#include <string.h>

#include <algorithm>

#include "abi.h"

// The open blocks are kept in order of their room, and then of their number.
static bool comes_before(OpenBlock a, OpenBlock b) { return a.room < b.room || (a.room == b.room && a.number < b.number); }

void best_fit(int64_t* blocks, const int64_t* lengths, const int64_t* order, int64_t count, int64_t size,
              OpenBlock* open) {
  OpenBlock *first = open, *end = open;
  for (int64_t i = 0, made = 0; i < count; i++) {
    const int64_t length = lengths[order[i]];
    OpenBlock* best = std::lower_bound(first, end, OpenBlock{length, 0}, comes_before);
    if (best == end) *end++ = {size, made++};
    const OpenBlock block{best->room - length, best->number};
    OpenBlock* place = std::lower_bound(first, best, block, comes_before);
    std::copy_backward(place, best, best + 1);
    *place = block;
    blocks[order[i]] = block.number;
    first += block.room == 0;  // A full block has sorted to the front.
  }
}

void copy_ranges(char* out, const char* values, const int64_t* starts, const int64_t* sizes, int64_t count) {
  for (int64_t i = 0; i < count; out += sizes[i++]) memcpy(out, values + starts[i], sizes[i]);
}
