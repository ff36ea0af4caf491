// Quantizes or dequantizes, in float64. A block takes a tile of the flat values, a thread RUN of them
// at a time. The launcher defines the types From and To, THREADS, RUN, RUNS (for each thread) and, if To
// is an integer, its LOWEST and HIGHEST.
#include "offsets.cuh"
#include "subnormal.cuh"

template <class T>
struct alignas(RUN * sizeof(T) < 16 ? RUN * sizeof(T) : 16) Run {
  T values[RUN];

  INLINE void store(T* to) const {
    if constexpr (sizeof(Run) == 4) {
      unsigned bits;
      memcpy(&bits, values, sizeof bits);
      *reinterpret_cast<unsigned*>(to) = bits;
    } else {
#pragma unroll
      for (int i = 0; i < RUN; i += Pack<T>::SIZE) reinterpret_cast<const Pack<T>*>(values + i)->store(to + i);
    }
  }
};

INLINE To rescaled(From value, double scale, bool round_down) {
#ifdef HIGHEST
  const double product = widened(value) * scale;
  return To(least<double>(most<double>(round_down ? floor(product) : rint(product), LOWEST), HIGHEST));
#else
  To result;
  narrow(result, value / scale);
  return result;
#endif
}

// `scales` is [sequences, channels].
KERNEL(THREADS) rescale(To* __restrict__ out, const From* __restrict__ in, const i64* __restrict__ offsets,
                        const double* __restrict__ scales, i64 sequences, i64 channels, i64 round_down) {
  constexpr int TILE = THREADS * RUNS * RUN;
  // Tiles are laid from the input's aligned address at or before its first value.
  const i64 first = offsets[0] * channels;
  const i64 tile = first - i64(u64(in + first) % alignof(Run<From>) / sizeof(From)) + i64(blockIdx.x) * TILE;
  const i64 start = most(tile, first), end = least(tile + TILE, offsets[sequences] * channels);
  if (start >= end) return;
  const bool aligned = u64(out + tile) % alignof(Run<To>) == 0;

  // Counting from the tile's first step keeps the divisions below to 32 bits.
  const i64 base = start / channels;
  const unsigned width = unsigned(channels);
  const auto step_of = [&](i64 at) { return base + unsigned(at - base * channels) / width; };
  const i64 low = owner_by_warp(offsets, 0, sequences - 1, base);
  const i64 high = owner_by_warp(offsets, low, sequences - 1, step_of(end - 1));

  for (i64 at = tile + threadIdx.x * RUN; at < end; at += THREADS * RUN) {
    const i64 from = most(at, start);
    i64 step = step_of(from), sequence = low - 1, steps_end = step;
    unsigned channel = unsigned(from - step * channels);
    const auto next = [&](From value) {
      if (step == steps_end) {
        sequence = owner(offsets, sequence + 1, high, step);
        steps_end = offsets[sequence + 1];
      }
      const double scale = scales[sequence * channels + channel];
      if (++channel == width) channel = 0, step++;
      return rescaled(value, scale, round_down);
    };
    if (aligned && at >= start && at + RUN <= end) {
      const Run<From> given = *reinterpret_cast<const Run<From>*>(in + at);
      Run<To> result;
#pragma unroll
      for (int i = 0; i < RUN; i++) result.values[i] = next(given.values[i]);
      result.store(out + at);
    } else {
      for (i64 i = from; i < least(end, at + RUN); i++) out[i] = next(in[i]);
    }
  }
}
