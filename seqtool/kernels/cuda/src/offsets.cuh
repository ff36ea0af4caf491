// Finds the sequence that a position belongs to.
#include "base.cuh"

// The last i in [low, high] with offsets[i] <= position.
INLINE i64 owner(const i64* offsets, i64 low, i64 high, i64 position) {
  while (low < high) {
    const i64 middle = (low + high + 1) >> 1;
    if (offsets[middle] <= position) low = middle;
    else high = middle - 1;
  }
  return low;
}

// The same for a whole warp that asks one question: 32 probes a step, so few trips to memory.
INLINE i64 owner_by_warp(const i64* offsets, i64 low, i64 high, i64 position) {
  while (low < high) {
    const i64 step = (high - low + WARP - 1) / WARP, probe = low + (lane() + 1) * step;
    low += step * __popc(__ballot_sync(ALL_LANES, probe <= high && offsets[probe] <= position));
    high = least(high, low + step - 1);
  }
  return low;
}
