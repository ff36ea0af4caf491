// The rolling hash of each full window (docs/windows.md).
//
// The loop is scalar in every build. Each hash follows from the one before it, and only scalar code
// has a whole 64-bit product in one instruction.
#pragma once

#include "abi.h"
#include "simd.h"

namespace window_hash {

using Wide = unsigned __int128;
constexpr uint64_t PRIME = (uint64_t(1) << 61) - 1, BASE = 0x09E3779B97F4A7C7, HIGH_WEIGHT = 0x06A09E667F3BCC90;

// These two keep the remainder by PRIME, but do not reach it. `factor` is below 2^61. As BASE is
// below 2^60, multiplying by it halves what is above 2^61, so that Horner's rule needs no folding.
INLINE constexpr uint64_t times(uint64_t x, uint64_t factor) {
  Wide product = Wide(x) * (factor << 3);
  return uint64_t(product >> 64) + (uint64_t(product) >> 3);
}
INLINE constexpr uint64_t folded(uint64_t x) { return (x & PRIME) + (x >> 61); }

INLINE uint64_t reduced(uint64_t x) {
  x = folded(x);
  return (x + ((x + 1) >> 61)) & PRIME;
}

INLINE uint64_t scrambled(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

template <class T>
INLINE uint64_t coefficient(T token) {
  if constexpr (sizeof(T) == 8) return uint32_t(token) + times(uint64_t(token) >> 32, HIGH_WEIGHT);
  else if constexpr (std::is_unsigned_v<T>) return token;
  else return uint32_t(token) + (uint64_t(int64_t(token) >> 63) & times(0xFFFFFFFF, HIGH_WEIGHT));
}

// The hashes of `count` windows, `stride` apart. `top` is BASE^win.
template <class T>
static void roll(uint64_t* out, const T* in, int64_t count, int64_t win, int64_t stride, uint64_t top) {
  uint64_t sum = 0;
  const auto start_over = [&] {
    sum = 0;
    for (int64_t k = 0; k < win; k++) sum = times(sum, BASE) + coefficient(in[k]);
  };
  const auto step = [&] {
    sum = times(sum, BASE) + folded(coefficient(in[win]) + times(coefficient(in[0]), PRIME - top));
    in++;
  };
  const auto write = [&](int64_t i) { out[i] = scrambled(reduced(sum + top)); };
  start_over();
  write(0);
  if (stride == 1) {
    for (int64_t i = 1; i < count; i++) step(), write(i);
    return;
  }
  for (int64_t i = 1; i < count; i++) {
    if (stride >= win) in += stride, start_over();
    else for (int64_t k = 0; k < stride; k++) step();
    write(i);
  }
}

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
  uint64_t top = 1;
  for (int bit = 62; bit >= 0; bit--) {
    top = reduced(times(top, top));
    if (windows.win >> bit & 1) top = reduced(times(top, BASE));
  }
  for (int64_t s = 0; s < windows.sequences; s++) {
    int64_t count = windows.out_offsets[s + 1] - windows.out_offsets[s];
    if (!count) continue;
    uint64_t* hashes = out + windows.out_offsets[s];
    const T* tokens = in + windows.offsets[s] + windows.first;
    if (is_signed) roll(hashes, (const std::make_signed_t<T>*)tokens, count, windows.win, windows.stride, top);
    else roll(hashes, tokens, count, windows.win, windows.stride, top);
    if (buckets) take_remainders(hashes, count, buckets);
  }
}
