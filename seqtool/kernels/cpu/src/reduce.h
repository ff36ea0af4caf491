// The sum, maximum and minimum of each sequence, by channel. The results are float64.
#pragma once

#include "simd.h"

struct Sum {
  static constexpr double NOTHING = 0;
  template <class T>
  using Lanes = double;
  INLINE F64 combine(F64 total, F64 v) { return total + v; }
};

// `max` and `min` keep a NaN only in their second operand.
struct Largest {
  static constexpr double NOTHING = -Format<double>::INF;
  template <class T>
  using Lanes = T;
  template <class V>
  INLINE V combine(V total, V v) { return v == v ? max(v, total) : v; }
};
struct Smallest {
  static constexpr double NOTHING = Format<double>::INF;
  template <class T>
  using Lanes = T;
  template <class V>
  INLINE V combine(V total, V v) { return v == v ? min(v, total) : v; }
};

// Memory holds `readable` values from `x` on.
template <class How, class T>
INLINE double reduce_values(const T* x, int64_t count, int64_t readable) {
  using Real = typename How::template Lanes<T>;
  constexpr int N = LANES<Real>;
  constexpr Real NOTHING = How::NOTHING;
  Vec<Real> total = splat(NOTHING);
  int64_t at = 0;
  for (; at + 4 * N <= count; at += 4 * N) {
    auto pair = [&](int i) ALWAYS { return How::combine(load<Real>(x + at + i * N), load<Real>(x + at + (i + 1) * N)); };
    total = How::combine(total, How::combine(pair(0), pair(2)));
  }
  if (at + 4 * N <= readable) {
    // Masking the next sequence's values costs less than the branches of a short tail.
    Vec<Real> lanes;
    for (int lane = 0; lane < N; lane++) lanes[lane] = lane;
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++, at += N)
      total = How::combine(total, lanes < Real(count - at) ? load<Real>(x + at) : splat(NOTHING));
  } else {
    for_vectors<Real>(count - at, [&](auto place) ALWAYS { total = How::combine(total, place.get(x + at, NOTHING)); });
  }
  return fold(total, [](Vec<Real> a, Vec<Real> b) { return How::combine(a, b); })[0];
}

template <class How, class T>
INLINE void reduce(double* out, const T* x, const int64_t* offsets, int64_t sequences, int64_t channels) {
  for (int64_t i = 0; i < sequences; i++, out += channels) {
    if (channels == 1) {
      *out = reduce_values<How>(x + offsets[i], offsets[i + 1] - offsets[i], offsets[sequences] - offsets[i]);
      continue;
    }
    for (int64_t channel = 0; channel < channels; channel++) out[channel] = How::NOTHING;
    for (int64_t step = offsets[i]; step < offsets[i + 1]; step++) {
      for_vectors<double>(channels, [&](auto place) ALWAYS {
        place.put(out, How::combine(place.get(out), place.get(x + step * channels)));
      });
    }
  }
}

template <class T>
static void reduce_sum(double* out, const T* x, const int64_t* offsets, int64_t sequences, int64_t channels) {
  reduce<Sum>(out, x, offsets, sequences, channels);
}
template <class T>
static void reduce_max(double* out, const T* x, const int64_t* offsets, int64_t sequences, int64_t channels) {
  reduce<Largest>(out, x, offsets, sequences, channels);
}
template <class T>
static void reduce_min(double* out, const T* x, const int64_t* offsets, int64_t sequences, int64_t channels) {
  reduce<Smallest>(out, x, offsets, sequences, channels);
}
