// Softmax over segments of an array, and the pieces of it that CTC shares.
#pragma once

#include "functions.h"

// The largest value, in every lane. It may miss a NaN; the sum below does not.
template <class Real, class In>
INLINE Vec<Real> peak_of(const In* x, int64_t count) {
  constexpr Real NOTHING = -Format<Real>::INF;
  constexpr int STRIDE = 4 * LANES<Real>;
  Vec<Real> peak = splat(NOTHING);
  int64_t at = 0;
  for (; at + STRIDE <= count; at += STRIDE) {
    auto part = [&](int i) ALWAYS { return load<Real>(x + at + i * LANES<Real>); };
    peak = max(peak, max(max(part(0), part(1)), max(part(2), part(3))));
  }
  for_vectors<Real>(count - at, [&](auto place) ALWAYS { peak = max(peak, place.get(x + at, NOTHING)); });
  return fold_max(peak);
}

// The sum of exp(x - peak), with the softmax written to `out` if WRITE. It is NaN if a value is NaN
// or +inf, or all are -inf. It adds in float64: float32 would drop a confident frame's small terms.
template <bool WRITE, class Real, class In>
INLINE double softmax_denominator(In* out, const In* x, int64_t count, Vec<Real> peak) {
  F64 sums{};
  for_vectors<Real>(count, [&](auto place) ALWAYS {
    // The next segment arrives from memory while this one is computed.
    __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(x + place.at) + count * sizeof(In)));
    Vec<Real> term = exp_below(place.get(x, -Format<Real>::INF), peak);
    if (WRITE) place.put(out, term);
    sums = add_in_float64(sums, term);
  });
  double sum = fold_sum(sums)[0];
  if (WRITE) {
    Real share = Real(1 / sum);
    for_vectors<Real>(count, [&](auto place) ALWAYS { place.put(out, place.get(out) * share); });
  }
  return sum;
}

template <class T>
static void softmax(T* out, const T* x, const int64_t* offsets, int64_t segments) {
  FlushSubnormals flush;
  for (int64_t i = 0; i < segments; i++) {
    int64_t start = offsets[i], count = offsets[i + 1] - start;
    softmax_denominator<true, T>(out + start, x + start, count, peak_of<T>(x + start, count));
  }
}

template <class T>
static void log_softmax(T* out, const T* x, const int64_t* offsets, int64_t segments) {
  FlushSubnormals flush;
  for (int64_t i = 0; i < segments; i++) {
    int64_t start = offsets[i], count = offsets[i + 1] - start;
    if (count == 0) continue;
    Vec<T> peak = peak_of<T>(x + start, count);
    T shift = T(__builtin_log(softmax_denominator<false, T>(out, x + start, count, peak)));
    for_vectors<T>(count, [&](auto place) ALWAYS {
      place.put(out + start, place.get(x + start) - peak - shift);
    });
  }
}
