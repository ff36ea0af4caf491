// Sliding windows. A warp fills a tile of the flat output, a thread 16 bytes of it at a time. The
// launcher defines the type T, THREADS and PACKS (for each thread).
#include "cursor.cuh"

KERNEL(THREADS) enumerate(T* __restrict__ out, const T* __restrict__ values, const i64* __restrict__ offsets,
                          const i64* __restrict__ out_offsets, i64 sequences, i64 win, i64 stride,
                          i64 first_step, i64 pad) {
  using P = Pack<T>;
  constexpr int ROUND = WARP * P::SIZE, TILE = PACKS * ROUND;
  // Tiles are laid from the 16-byte boundary at or before the first output.
  const i64 first = out_offsets[0] * win, warp = (i64(blockIdx.x) * THREADS + threadIdx.x) / WARP;
  const i64 tile = first - i64(u64(out + first) % sizeof(P) / sizeof(T)) + warp * TILE;
  const i64 tile_start = most(tile, first), tile_end = least(tile + TILE, out_offsets[sequences] * win);
  if (tile_start >= tile_end) return;

  // Values and windows are counted from the tile's first window, so that 32 bits hold them.
  const i64 base = tile_start / win;
  const int width = int(win), start = int(tile_start - base * win), end = int(tile_end - base * win);
  out += base * win;

  // What the thread knows of the sequence that it is in.
  Cursor cursor(out_offsets, sequences, base);
  const T* tokens = values;
  i64 length = 0, step_of_base = 0;
  int windows_end = 0;

  for (int at = int(tile - base * win) + lane() * P::SIZE; at < end; at += ROUND) {
    const int from = most(at, start);
    int window = unsigned(from) / unsigned(width), column = from - window * width;
    i64 step = step_of_base + window * stride + column;
    const auto next = [&] {
      if (window >= windows_end) {
        const i64 sequence = cursor.move_to(base + window);
        tokens = values + offsets[sequence];
        length = offsets[sequence + 1] - offsets[sequence];
        windows_end = int(least<i64>(out_offsets[sequence + 1] - base, TILE + 1));
        step_of_base = first_step + (base - out_offsets[sequence]) * stride;
        step = step_of_base + window * stride + column;
      }
      const T value = u64(step) < u64(length) ? tokens[step] : T(pad);
      step++;
      if (++column == width) column = 0, window++, step += stride - win;
      return value;
    };
    if (at >= start && at + P::SIZE <= end) {
      P pack;
#pragma unroll
      for (int i = 0; i < P::SIZE; i++) pack.values[i] = next();
      pack.store(out + at);
    } else {
      for (int i = from; i < least(end, at + P::SIZE); i++) out[i] = next();
    }
  }
}
