// The rolling hash of each full window (docs/windows.md). The launcher defines the type T.
//
// A block is one warp, and rolls over `span` windows of the flat values as if they were one
// sequence. It writes only those that lie within a sequence. Each thread rolls over RUN neighbours,
// and a scan across the warp tells it what came before them.
#include "cursor.cuh"

constexpr u64 PRIME = (1ull << 61) - 1, BASE = 0x09E3779B97F4A7C7, HIGH_WEIGHT = 0x06A09E667F3BCC90;
constexpr int RUN = 8, TILE = WARP * RUN;

// These two keep the remainder by PRIME, but do not reach it. `factor` is below 2^61. As BASE is
// below 2^60, multiplying by it halves what is above 2^61, so that Horner's rule needs no folding.
INLINE u64 times(u64 x, u64 factor) { return __umul64hi(x, factor << 3) + (x * (factor << 3) >> 3); }
INLINE u64 folded(u64 x) { return (x & PRIME) + (x >> 61); }

INLINE u64 reduced(u64 x) {
  x = folded(x);
  return x >= PRIME ? x - PRIME : x;
}

INLINE u64 squared(u64 x) { return reduced(times(x, x)); }

INLINE u64 scrambled(u64 x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// `sign_bit` is 0 for an unsigned type.
INLINE u64 coefficient(T token, unsigned sign_bit) {
  if (sizeof(T) == 8) return unsigned(token) + times(u64(token) >> 32, HIGH_WEIGHT);
  const u64 below_zero = times(0xFFFFFFFF, HIGH_WEIGHT) + (0u - 2 * sign_bit);
  return token & sign_bit ? token + below_zero : token;
}

// Neither neighbouring threads nor neighbouring runs share a bank.
INLINE int slot(int i) { return i + i / (2 * RUN); }

// Turns each step's change into the polynomial after it. Takes and gives the one between tiles.
INLINE u64 roll_tile(u64* tile, u64 before) {
  u64 changes[RUN], sum = lane() == 0 ? before : 0;
#pragma unroll
  for (int k = 0; k < RUN; k++) {
    changes[k] = tile[slot(lane() * RUN + k)];
    sum = times(sum, BASE) + changes[k];
  }
  sum = folded(sum);
  static_assert(RUN == 8);
  u64 factor = squared(squared(squared(BASE)));
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const u64 earlier = __shfl_up_sync(ALL_LANES, sum, distance);
    if (lane() >= distance) sum = folded(sum + times(earlier, factor));
    factor = squared(factor);
  }
  const u64 after = __shfl_sync(ALL_LANES, sum, WARP - 1), earlier = __shfl_up_sync(ALL_LANES, sum, 1);
  sum = lane() == 0 ? before : earlier;
#pragma unroll
  for (int k = 0; k < RUN; k++) tile[slot(lane() * RUN + k)] = sum = times(sum, BASE) + changes[k];
  return after;
}

// `top` is BASE^win. With buckets, `reciprocal` is (2^64 - 1) / buckets.
KERNEL(WARP) hash_windows(u64* __restrict__ out, const T* __restrict__ values, const i64* __restrict__ offsets,
                          const i64* __restrict__ out_offsets, i64 sequences, i64 win, i64 stride,
                          i64 first_step, i64 is_signed, i64 buckets, i64 reciprocal, i64 top, i64 span) {
  __shared__ u64 tile[TILE + TILE / (2 * RUN)];
  // Steps are counted from the block's first, so that 32 bits hold them.
  const i64 base = offsets[0] + blockIdx.x * span;
  const int width = int(win), steps = int(least(span + win - 1, offsets[sequences] - base));
  const unsigned sign_bit = is_signed ? 1u << (8 * sizeof(T) - 1) % 32 : 0;
  const unsigned gap = unsigned(least(stride, span));
  const T *entering = values + base + lane(), *leaving = entering - win;

  // Of the thread's sequence: where it ends, and where those of its windows start that are wanted.
  Cursor cursor(offsets, sequences, base);
  int sequence_end = 0, wanted_start = 0, wanted_end = 0;
  u64* wanted = out;

  const auto hash_in_round = [&](int k) {
    const u64 hash = scrambled(reduced(tile[slot(k * WARP + lane())] + top));
    if (!buckets) return hash;
    // The quotient is at most 1 too small.
    const u64 rest = hash - __umul64hi(hash, reciprocal) * buckets;
    return rest >= u64(buckets) ? rest - buckets : rest;
  };

  u64 before = 0;
#pragma unroll 1
  for (int at = 0; at < steps; at += TILE) {
#pragma unroll
    for (int k = 0; k < RUN; k++) {
      const int i = at + k * WARP, step = i + lane();
      const T enters = step < steps ? entering[i] : 0, leaves = step >= width && step < steps ? leaving[i] : 0;
      tile[slot(k * WARP + lane())] =
          folded(coefficient(enters, sign_bit) + times(coefficient(leaves, sign_bit), PRIME - top));
    }
    __syncthreads();
    before = roll_tile(tile, before);
    __syncthreads();
    const int first_start = at + lane() - (width - 1);
    if (stride == 1 && first_start >= wanted_start && first_start + TILE - WARP < wanted_end) {
      u64* to = wanted + (first_start - wanted_start);
#pragma unroll
      for (int k = 0; k < RUN; k++) to[k * WARP] = hash_in_round(k);
      continue;
    }
#pragma unroll 1
    for (int k = 0; k < RUN; k++) {
      const int start = first_start + k * WARP;
      if (start >= sequence_end && start <= steps - width) {
        const i64 sequence = cursor.move_to(base + start), first = offsets[sequence] + first_step - base;
        // Only a sequence that began before the block has windows that are not the block's.
        const i64 passed = first < 0 ? (stride - 1 - first) / stride : 0;
        sequence_end = int(least<i64>(offsets[sequence + 1] - base, steps));
        wanted_start = int(least(first + passed * stride, span));
        wanted_end = sequence_end - (width - 1);
        wanted = out + out_offsets[sequence] + passed;
      }
      if (start < wanted_start || start >= wanted_end) continue;
      unsigned number = start - wanted_start;
      if (stride > 1) {
        if (number % gap) continue;
        number /= gap;
      }
      wanted[number] = hash_in_round(k);
    }
  }
}
