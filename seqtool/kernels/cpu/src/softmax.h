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

// Like `softmax_denominator`, but faster, since its log need only be right to 2e-7.
INLINE double quick_denominator(const float* x, int64_t count, F32 peak) {
  auto term = [&](F32 value) ALWAYS { return times_exp2(splat(1.f), (value - peak) * float(LOG2E)); };
  constexpr int N = LANES<float>;
  F64 sums{};
  int64_t at = 0;
  for (; at + 4 * N <= count; at += 4 * N) {
    auto part = [&](int i) ALWAYS {
      __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(x + at + i * N) + count * sizeof *x));
      return term(load<float>(x + at + i * N));
    };
    sums = add_in_float64(sums, (part(0) + part(1)) + (part(2) + part(3)));
  }
  for_vectors<float>(count - at, [&](auto place) ALWAYS {
    sums = add_in_float64(sums, term(place.get(x + at, -Format<float>::INF)));
  });
  return fold_sum(sums)[0];
}
INLINE double quick_denominator(const double* x, int64_t count, F64 peak) {
  return softmax_denominator<false, double, double>(nullptr, x, count, peak);
}

template <class T>
static void log_sum_exp(double* out, const T* x, const int64_t* offsets, int64_t segments) {
  FlushSubnormals flush;
  for (int64_t i = 0; i < segments; i++) {
    int64_t start = offsets[i], count = offsets[i + 1] - start;
    Vec<T> peak = peak_of<T>(x + start, count);
    out[2 * i] = peak[0];
    out[2 * i + 1] = __builtin_log(quick_denominator(x + start, count, peak));
  }
}

// With e = exp(x - peak), the entropy is log(sum(e)) + sum(e * (peak - x)) / sum(e).
template <class T>
static void entropy(double* out, const T* x, const int64_t* offsets, int64_t segments) {
  FlushSubnormals flush;
  for (int64_t i = 0; i < segments; i++) {
    int64_t start = offsets[i], count = offsets[i + 1] - start;
    Vec<T> peak = peak_of<T>(x + start, count);
    F64 sums{}, weighted{};
    for_vectors<T>(count, [&](auto place) ALWAYS {
      Vec<T> value = place.get(x + start, -Format<T>::INF), term = exp_below(value, peak);
      sums = add_in_float64(sums, term);
      weighted = add_in_float64(weighted, term * min(splat(EXP_LIMIT<T>), peak - value));
    });
    double sum = fold_sum(sums)[0];
    out[2 * i] = peak[0];
    out[2 * i + 1] = __builtin_log(sum) + fold_sum(weighted)[0] / sum;
  }
}
