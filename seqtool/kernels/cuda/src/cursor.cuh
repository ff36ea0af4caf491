// A thread's place among the sequences. Its warp searches once, and from there it only moves on.
#include "offsets.cuh"

struct Cursor {
  const i64* offsets;
  i64 last, sequence;

  // The whole warp must ask for one position.
  INLINE Cursor(const i64* offsets, i64 sequences, i64 position)
      : offsets(offsets), last(sequences - 1), sequence(owner_by_warp(offsets, 0, last, position)) {}

  // The leaps double, so that the next sequence takes two looks, and a long run of empty ones few.
  INLINE i64 move_to(i64 position) {
    i64 leap = 1;
    while (sequence + leap <= last && offsets[sequence + leap] <= position) sequence += leap, leap *= 2;
    return sequence = owner(offsets, sequence, least(last, sequence + leap - 1), position);
  }
};
