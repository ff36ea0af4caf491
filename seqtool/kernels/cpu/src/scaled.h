// Scaled integers. All arithmetic is float64, so the integers are the reference's exactly.
#pragma once

#include <limits>

#include "abi.h"
#include "simd.h"

// Calls body(first value, count, single) over a sequence's values, in runs along which the
// channel rises with the value. A single channel makes one run, whose channel stays 0.
template <class Body>
INLINE void for_runs(int64_t start, int64_t end, int64_t channels, Body body) {
  if (channels == 1) return body(start, end - start, std::true_type());
  for (int64_t step = start; step < end; step++) body(step * channels, channels, std::false_type());
}

template <class T>
static void extremes(double* low, double* high, const T* x, const int64_t* offsets, int64_t sequences,
                     int64_t channels) {
  for (int64_t i = 0; i < sequences; i++, low += channels, high += channels) {
    memset(low, 0, channels * sizeof(double));
    memset(high, 0, channels * sizeof(double));
    for_runs(offsets[i], offsets[i + 1], channels, [&](int64_t first, int64_t count, auto single) ALWAYS {
      // v * 0 is NaN for a value that is not finite, and `max` keeps a NaN in its second operand.
      if constexpr (single) {
        Vec<T> lows{}, highs{}, poison{};
        for_vectors<T>(count, [&](auto place) ALWAYS {
          Vec<T> v = place.get(x + first);
          lows = min(v, lows), highs = max(v, highs), poison += v * T(0);
        });
        *low = T(0) - fold_max(T(0) - lows)[0];
        *high = fold_max(highs)[0] + fold_sum(poison)[0];
      } else {
        for_vectors<double>(count, [&](auto place) ALWAYS {
          F64 v = place.get(x + first);
          place.put(low, min(v, place.get(low)));
          place.put(high, max(v, place.get(high)) + v * 0.0);
        });
      }
    });
  }
}

template <class Q>
struct NarrowLanes {
  typedef Q type __attribute__((vector_size(LANES<double> * sizeof(Q))));
};

template <class Q>
INLINE void put_integers(Q* to, int64_t count, F64 whole) {
  auto wide = __builtin_convertvector(whole, typename NarrowLanes<int32_t>::type);
  auto narrow = __builtin_convertvector(wide, typename NarrowLanes<Q>::type);
  if (count == LANES<double>) memcpy(to, &narrow, sizeof narrow);
  else for (int64_t lane = 0; lane < count; lane++) to[lane] = narrow[lane];
}

template <class T, class Q>
static void quantize_to(Q* q, const T* x, const int64_t* offsets, int64_t sequences, int64_t channels,
                        const double* scales, bool round_down) {
  constexpr double HIGHEST = std::numeric_limits<Q>::max(), LOWEST = std::numeric_limits<Q>::min();
  for (int64_t i = 0; i < sequences; i++, scales += channels) {
    for_runs(offsets[i], offsets[i + 1], channels, [&](int64_t first, int64_t count, auto single) ALWAYS {
      const F64 common = splat(scales[0]);
      for_vectors<double>(count, [&](auto place) ALWAYS {
        F64 v = place.get(x + first) * (single ? common : place.get(scales));
        v = min(max(v, splat(LOWEST)), splat(HIGHEST));
        F64 whole = v + Format<double>::ROUNDER - Format<double>::ROUNDER;
        if (round_down) whole = whole > v ? whole - 1 : whole;
        put_integers(q + first + place.at, place.count, whole);
      });
    });
  }
}

// Plain loops, which the compiler makes into vector code: division is all that they wait for.
template <class T, class Q>
static void dequantize_from(T* __restrict x, const Q* __restrict q, const int64_t* offsets, int64_t sequences,
                            int64_t channels, const double* __restrict scales) {
  for (int64_t i = 0; i < sequences; i++, scales += channels) {
    for_runs(offsets[i], offsets[i + 1], channels, [&](int64_t first, int64_t count, auto single) ALWAYS {
      for (int64_t k = 0; k < count; k++) x[first + k] = T(q[first + k] / scales[single ? 0 : k]);
    });
  }
}

template <class Call>
INLINE void with_integers(void* q, int type, Call call) {
  if (type == SCALED_INT8) call(static_cast<int8_t*>(q));
  else if (type == SCALED_UINT8) call(static_cast<uint8_t*>(q));
  else call(static_cast<int32_t*>(q));
}

template <class T>
static void quantize(const Scaled& s, const T* x, int round_down) {
  with_integers(s.integers, s.type, [&](auto* q) {
    quantize_to(q, x, s.offsets, s.sequences, s.channels, s.scales, round_down);
  });
}

template <class T>
static void dequantize(const Scaled& s, T* x) {
  with_integers(s.integers, s.type, [&](auto* q) {
    dequantize_from(x, q, s.offsets, s.sequences, s.channels, s.scales);
  });
}
