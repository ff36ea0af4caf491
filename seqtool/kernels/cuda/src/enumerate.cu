// Sliding windows. A block fills a tile of the flat output, a thread 16 bytes of it at a time. The
// launcher defines the type T, THREADS and PACKS (for each thread).
#include "offsets.cuh"

KERNEL(THREADS) enumerate(T* __restrict__ out, const T* __restrict__ values, const i64* __restrict__ offsets,
                          const i64* __restrict__ out_offsets, i64 sequences, i64 win, i64 pad) {
  using P = Pack<T>;
  constexpr int TILE = THREADS * PACKS * P::SIZE;
  // Tiles are laid from the 16-byte boundary at or before the first output.
  const i64 first = out_offsets[0] * win;
  const i64 tile = first - i64(u64(out + first) % sizeof(P) / sizeof(T)) + i64(blockIdx.x) * TILE;
  const i64 start = most(tile, first), end = least(tile + TILE, out_offsets[sequences] * win);
  if (start >= end) return;

  // Counting from the tile's first window keeps the divisions below to 32 bits.
  const i64 base = start / win;
  const unsigned width = unsigned(win);
  const auto windows_before = [&](i64 at) { return unsigned(at - base * win) / width; };
  const i64 low = owner_by_warp(out_offsets, 0, sequences - 1, base);
  const i64 high = owner_by_warp(out_offsets, low, sequences - 1, base + windows_before(end - 1));

  for (i64 at = tile + threadIdx.x * P::SIZE; at < end; at += THREADS * P::SIZE) {
    const i64 from = most(at, start);
    i64 window = base + windows_before(from), sequence = low - 1, windows_end = window, shift = 0, values_end = 0;
    unsigned column = unsigned(from - window * win);
    const auto next = [&] {
      if (window == windows_end) {
        sequence = owner(out_offsets, sequence + 1, high, window);
        windows_end = out_offsets[sequence + 1];
        shift = offsets[sequence] - out_offsets[sequence];
        values_end = offsets[sequence + 1];
      }
      const i64 source = window + shift + column;
      if (++column == width) column = 0, window++;
      return source < values_end ? values[source] : T(pad);
    };
    if (at >= start && at + P::SIZE <= end) {
      P pack;
#pragma unroll
      for (int i = 0; i < P::SIZE; i++) pack.values[i] = next();
      pack.store(out + at);
    } else {
      for (i64 i = from; i < least(end, at + P::SIZE); i++) out[i] = next();
    }
  }
}
