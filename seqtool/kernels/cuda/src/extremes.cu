// How far each sequence reaches above and below 0, by channel. The launcher defines the type T, THREADS
// and DEPTH (steps for each thread).
//
// Blocks take tiles of steps whatever the sequences' lengths, and meet in integer atomics on the bits
// of the magnitudes, whose order does not matter. A NaN counts as the farthest above.
#include "offsets.cuh"
#include "subnormal.cuh"

using Ordinal = decltype(ordinal(T()));

struct Reach {
  Ordinal above, below;

  INLINE void cover(Reach other) { above = most(above, other.above), below = most(below, other.below); }
  INLINE void cover(T value) { cover(Reach{ordinal(value), -ordinal(value)}); }

  // The totals only grow, so a stale look at them can only cost a needless atomic.
  INLINE void join(Reach* total) const {
    if (above > total->above) atomicMax(&total->above, above);
    if (below > total->below) atomicMax(&total->below, below);
  }
};

// `totals` is [sequences, channels], and starts as zeros. A block's threads are rows of `columns`
// channels, and `bands` blocks side by side cover all the channels.
KERNEL(THREADS) extremes(Reach* totals, const T* __restrict__ x, const i64* __restrict__ offsets, i64 sequences,
                         i64 channels, i64 columns, i64 bands) {
  const int width = int(columns), rows = THREADS / width, row = threadIdx.x / width;
  const i64 channel = blockIdx.x % unsigned(bands) * columns + threadIdx.x % width;
  const bool busy = row < rows && channel < channels;
  const i64 start = offsets[0] + i64(blockIdx.x / unsigned(bands)) * rows * DEPTH;
  const i64 end = least(start + rows * DEPTH, offsets[sequences]);
  const i64 low = owner_by_warp(offsets, 0, sequences - 1, start);
  const i64 high = owner_by_warp(offsets, low, sequences - 1, end - 1);

  // Among several sequences a thread takes neighbouring steps, so that it meets few of them.
  if (low < high) {
    const i64 stop = least(end, start + (row + 1) * DEPTH);
    for (i64 step = start + row * DEPTH, sequence = low - 1; busy && step < stop;) {
      sequence = owner(offsets, sequence + 1, high, step);
      Reach reach{};
      for (const i64 until = least(stop, offsets[sequence + 1]); step < until; step++)
        reach.cover(x[step * channels + channel]);
      reach.join(totals + sequence * channels + channel);
    }
    return;
  }

  Reach reach{};
  if (busy) {
#pragma unroll 8
    for (i64 step = start + row; step < end; step += rows) reach.cover(x[step * channels + channel]);
  }
  __shared__ Reach of_threads[THREADS];
  for (int left = rows; left > 1;) {
    const int kept = (left + 1) / 2;
    if (row >= kept && row < left) of_threads[threadIdx.x] = reach;
    __syncthreads();
    if (row + kept < left) reach.cover(of_threads[threadIdx.x + kept * width]);
    left = kept;
  }
  if (busy && row == 0) reach.join(totals + low * channels + channel);
}
