// The rolling hash of each full window (docs/windows.md), in three passes: what each step changes,
// the polynomials, and their scrambling. Only the second is scalar, as each value needs the last.
#pragma once

#include "abi.h"
#include "simd.h"

namespace window_hash {

using Wide = unsigned __int128;
constexpr uint64_t PRIME = (uint64_t(1) << 61) - 1, BASE = 0x09E3779B97F4A7C7, HIGH_WEIGHT = 0x06A09E667F3BCC90;
constexpr int64_t TILE = 512;

// These three keep the remainder by PRIME, but do not reach it. A factor is below 2^61.
template <class X>
INLINE X folded(X x) { return (x & PRIME) + (x >> 61); }

// As BASE is below 2^60, multiplying by it halves what is above 2^61: Horner's rule needs no folding.
INLINE uint64_t times(uint64_t x, uint64_t factor) {
  return uint64_t(Wide(x) * (factor << 3) >> 64) + (x * (factor << 3) >> 3);
}

// Of the lanes' lower 32 bits. It is below 2^62 + 2^61.
INLINE U64 half_times(U64 x, uint64_t factor) {
  U64 low = half_product(x, splat(factor & 0x3FFFFFFF)), high = half_product(x, splat(factor >> 30));
  return low + (high >> 31) + (high << 33 >> 3);
}

INLINE uint64_t reduced(uint64_t x) {
  x = folded(x);
  return (x + ((x + 1) >> 61)) & PRIME;
}

INLINE uint64_t scrambled(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// A constant by which tokens are multiplied, for each of their halves.
struct Weight {
  uint64_t of_low, of_high, of_minus;

  explicit Weight(uint64_t factor)
      : of_low(factor),
        of_high(reduced(times(factor, HIGH_WEIGHT))),
        of_minus(reduced(times(0xFFFFFFFF, of_high))) {}

  // The upper half of a narrower type is all zeros or all ones.
  template <class T>
  U64 times_high(U64 tokens) const {
    if constexpr (sizeof(T) == 8) return folded(half_times(tokens >> 32, of_high));
    else if constexpr (std::is_signed_v<T>) return -(tokens >> 63) & of_minus;
    else return U64{};
  }
};

template <class T>
INLINE uint64_t coefficient(T token) { return uint32_t(token) + times(uint64_t(token) >> 32, HIGH_WEIGHT); }

template <class T, size_t... LANE>
INLINE U64 widened(const T* tokens, std::index_sequence<LANE...>) { return U64{uint64_t(tokens[LANE])...}; }

struct Roller {
  int64_t win, stride;
  Weight entering, leaving;

  template <class T>
  uint64_t polynomial(const T* in) const {
    uint64_t sum = 0;
    for (int64_t k = 0; k < win; k++) sum = times(sum, BASE) + coefficient(in[k]);
    return sum;
  }

  // From the polynomial of the window at `in`, those of the next `count`. Gives the last.
  template <class T>
  uint64_t roll(uint64_t* __restrict out, const T* __restrict in, int64_t count, uint64_t sum) const {
    constexpr auto lanes = std::make_index_sequence<LANES<uint64_t>>();
    int64_t done = 0;
    for (; done + LANES<uint64_t> <= count; done += LANES<uint64_t>) {
      const U64 enters = widened(in + done + win, lanes), leaves = widened(in + done, lanes);
      const U64 added = (enters & 0xFFFFFFFF) + entering.times_high<T>(enters);
      store(out + done, folded(added + half_times(leaves, leaving.of_low) + leaving.times_high<T>(leaves)));
    }
    for (; done < count; done++)
      out[done] = folded(coefficient(in[done + win]) + times(coefficient(in[done]), leaving.of_low));
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) out[i] = sum = times(sum, BASE) + out[i];
    return sum;
  }

  template <class T>
  void polynomials(uint64_t* out, const T* in, int64_t count) const {
    if (stride > 1 && 2 * stride >= win) {
      for (int64_t i = 0; i < count; i++) out[i] = polynomial(in + i * stride);
      return;
    }
    uint64_t sum = *out++ = polynomial(in), tile[TILE];
    const int64_t steps = (count - 1) * stride;
    for (int64_t at = 0, wanted = stride - 1; at < steps; at += TILE) {
      const int64_t size = least(TILE, steps - at);
      sum = roll(stride == 1 ? out + at : tile, in + at, size, sum);
      if (stride > 1)
        for (; wanted < at + size; wanted += stride) *out++ = tile[wanted - at];
    }
  }
};

// A division takes several times as long as this product, whose quotient is at most 1 too small.
static inline void take_remainders(uint64_t* hashes, int64_t count, uint64_t buckets) {
  uint64_t reciprocal = ~uint64_t(0) / buckets;
  for (int64_t i = 0; i < count; i++) {
    uint64_t rest = hashes[i] - uint64_t(Wide(hashes[i]) * reciprocal >> 64) * buckets;
    hashes[i] = rest >= buckets ? rest - buckets : rest;
  }
}

}  // namespace window_hash

template <class T>
static void hash_windows(uint64_t* out, const T* in, const Windows& windows, bool is_signed, uint64_t buckets) {
  using namespace window_hash;
  uint64_t top = 1;  // BASE^win
  for (int bit = 62; bit >= 0; bit--) {
    top = reduced(times(top, top));
    if (windows.win >> bit & 1) top = reduced(times(top, BASE));
  }
  const Roller roller{windows.win, windows.stride, Weight(1), Weight(PRIME - top)};
  const int64_t* out_offsets = windows.out_offsets;
  for (int64_t s = 0, done = out_offsets[0]; s < windows.sequences; s++) {
    if (const int64_t count = out_offsets[s + 1] - out_offsets[s]) {
      const T* tokens = in + windows.offsets[s] + windows.first;
      if (is_signed) roller.polynomials(out + out_offsets[s], (const std::make_signed_t<T>*)tokens, count);
      else roller.polynomials(out + out_offsets[s], tokens, count);
    }
    // Short sequences are scrambled together.
    const int64_t end = out_offsets[s + 1];
    if (end - done < TILE && s + 1 < windows.sequences) continue;
    for (int64_t i = done; i < end; i++) out[i] = scrambled(reduced(out[i] + top));
    if (buckets) take_remainders(out + done, end - done, buckets);
    done = end;
  }
}
