// Vectors as wide as the instruction set this copy is compiled for. All that differs between
// instruction sets is in this file, but for one form of GELU.
#pragma once

#include <stdint.h>
#include <string.h>

#include <type_traits>
#include <utility>

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define INLINE static inline __attribute__((always_inline))

#if defined(__AVX512F__)
constexpr int VECTOR_BYTES = 64;
#elif defined(__AVX2__)
constexpr int VECTOR_BYTES = 32;
#else
constexpr int VECTOR_BYTES = 16;
#endif

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(VECTOR_BYTES)));
};
template <class T>
using Vec = typename VectorOf<T>::type;
template <class V>
using Lane = std::decay_t<decltype(std::declval<V>()[0])>;
template <class T>
using Int = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
template <class T>
using Bits = Vec<std::make_unsigned_t<Int<T>>>;
template <class T>
constexpr int LANES = VECTOR_BYTES / sizeof(T);

using F32 = Vec<float>;
using F64 = Vec<double>;

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

template <class T>
struct Format {
  static constexpr int MANTISSA_BITS = sizeof(T) == 4 ? 23 : 52;
  static constexpr int BIAS = sizeof(T) == 4 ? 127 : 1023;
  // Adding this rounds to a whole number, and leaves that number in the low bits.
  static constexpr T ROUNDER = T(int64_t(3) << (MANTISSA_BITS - 1));
  static constexpr T INF = __builtin_inf();
};

template <class T>
INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};  // Subtracting keeps the sign of a zero.
}

// Both give `b` where either is NaN, as x86 does; callers rely on that to keep NaN.
#if defined(__AVX512F__)
INLINE F32 max(F32 a, F32 b) { return _mm512_max_ps(a, b); }
INLINE F64 max(F64 a, F64 b) { return _mm512_max_pd(a, b); }
INLINE F32 min(F32 a, F32 b) { return _mm512_min_ps(a, b); }
INLINE F64 min(F64 a, F64 b) { return _mm512_min_pd(a, b); }
#elif defined(__AVX2__)
INLINE F32 max(F32 a, F32 b) { return _mm256_max_ps(a, b); }
INLINE F64 max(F64 a, F64 b) { return _mm256_max_pd(a, b); }
INLINE F32 min(F32 a, F32 b) { return _mm256_min_ps(a, b); }
INLINE F64 min(F64 a, F64 b) { return _mm256_min_pd(a, b); }
#elif defined(__SSE2__)
INLINE F32 max(F32 a, F32 b) { return _mm_max_ps(a, b); }
INLINE F64 max(F64 a, F64 b) { return _mm_max_pd(a, b); }
INLINE F32 min(F32 a, F32 b) { return _mm_min_ps(a, b); }
INLINE F64 min(F64 a, F64 b) { return _mm_min_pd(a, b); }
#else
template <class V>
INLINE V max(V a, V b) { return a > b ? a : b; }
template <class V>
INLINE V min(V a, V b) { return a < b ? a : b; }
#endif

#if defined(__AVX512F__)
INLINE F32 mul_add(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
INLINE F64 mul_add(F64 a, F64 b, F64 c) { return _mm512_fmadd_pd(a, b, c); }
#elif defined(__AVX2__)
INLINE F32 mul_add(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
INLINE F64 mul_add(F64 a, F64 b, F64 c) { return _mm256_fmadd_pd(a, b, c); }
#elif defined(__aarch64__)
INLINE F32 mul_add(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
INLINE F64 mul_add(F64 a, F64 b, F64 c) { return vfmaq_f64(c, a, b); }
#else
template <class V>
INLINE V mul_add(V a, V b, V c) { return a * b + c; }
#endif

#if defined(__AVX512F__)
INLINE F32 square_root(F32 x) { return _mm512_sqrt_ps(x); }
INLINE F64 square_root(F64 x) { return _mm512_sqrt_pd(x); }
#elif defined(__AVX2__)
INLINE F32 square_root(F32 x) { return _mm256_sqrt_ps(x); }
INLINE F64 square_root(F64 x) { return _mm256_sqrt_pd(x); }
#elif defined(__SSE2__)
INLINE F32 square_root(F32 x) { return _mm_sqrt_ps(x); }
INLINE F64 square_root(F64 x) { return _mm_sqrt_pd(x); }
#else
template <class V>
INLINE V square_root(V x) {
  for (int lane = 0; lane < LANES<Lane<V>>; lane++) x[lane] = __builtin_sqrt(x[lane]);
  return x;
}
#endif

// `yes` in the lanes where the sign bit of `signs` is set, and `no` in the others.
template <class V, class T = Lane<V>>
INLINE V where_negative(V signs, V yes, V no) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  // Given the intrinsic, GCC 12 first compares `signs` with 0, which the instruction does not need.
  V picked;
  if constexpr (sizeof(T) == 4) asm("vblendvps %1, %2, %3, %0" : "=x"(picked) : "x"(signs), "xm"(yes), "x"(no));
  else asm("vblendvpd %1, %2, %3, %0" : "=x"(picked) : "x"(signs), "xm"(yes), "x"(no));
  return picked;
#else
  return Vec<Int<T>>(signs) < 0 ? yes : no;
#endif
}

// 2^exponent, for whole exponents up to the format's largest; 0 below its normal range.
template <class V, class T = Lane<V>>
INLINE V power_of_two(V exponent) {
  using F = Format<T>;
  V biased = max(exponent, splat<T>(-F::BIAS)) + (F::ROUNDER + F::BIAS);
  return V(Bits<T>(biased) << F::MANTISSA_BITS);
}

// value * 2^exponent, likewise.
#if defined(__AVX512F__)
constexpr bool SCALE_IS_AN_INSTRUCTION = true;
INLINE F32 scale(F32 value, F32 exponent) { return _mm512_scalef_ps(value, exponent); }
INLINE F64 scale(F64 value, F64 exponent) { return _mm512_scalef_pd(value, exponent); }
#else
constexpr bool SCALE_IS_AN_INSTRUCTION = false;
template <class V>
INLINE V scale(V value, V exponent) { return value * power_of_two(exponent); }
#endif

// As `scale`, for exponents up to twice the format's range either way.
template <class V, class T = Lane<V>>
INLINE V scale_far(V value, V exponent) {
#if defined(__AVX512F__)
  return scale(value, exponent);
#else
  using F = Format<T>;
  Bits<T> both = Bits<T>(exponent + (F::ROUNDER + 2 * F::BIAS)), half = both >> 1;
  return value * V(half << F::MANTISSA_BITS) * V((both - half) << F::MANTISSA_BITS);
#endif
}

// x = whole + fraction, with the fraction from 0 to 1. `whole` is only for `scale_far`, which in
// AVX-512 rounds down by itself. Elsewhere x is first brought within the range that `scale_far` takes.
struct WholeAndFraction {
  F32 whole, fraction;
};
INLINE WholeAndFraction split_exponent(F32 x) {
#if defined(__AVX512F__)
  return {x, _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
#else
  x = min(splat(250.f), max(splat(-250.f), x));
  F32 whole = (x - 0.5f + Format<float>::ROUNDER) - Format<float>::ROUNDER;
  return {whole, x - whole};
#endif
}

using U64 = Vec<uint64_t>;

// The whole products of the lanes' lower 32 bits.
#if defined(__AVX512F__)
INLINE U64 half_product(U64 a, U64 b) { return U64(_mm512_mul_epu32(__m512i(a), __m512i(b))); }
#elif defined(__AVX2__)
INLINE U64 half_product(U64 a, U64 b) { return U64(_mm256_mul_epu32(__m256i(a), __m256i(b))); }
#elif defined(__SSE2__)
INLINE U64 half_product(U64 a, U64 b) { return U64(_mm_mul_epu32(__m128i(a), __m128i(b))); }
#else
INLINE U64 half_product(U64 a, U64 b) { return (a & 0xFFFFFFFF) * (b & 0xFFFFFFFF); }
#endif

// Lane i of the result is lane Pick::at(i) of `a` followed by `b`.
template <class Pick, class V, size_t... I>
INLINE V shuffle(V a, V b, std::index_sequence<I...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Pick::at(I)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pick::at(I)...});
#endif
}
template <class Pick, class V>
INLINE V shuffle(V a, V b) {
  return shuffle<Pick>(a, b, std::make_index_sequence<LANES<Lane<V>>>());
}

template <int FIRST>
struct From {
  static constexpr int at(int lane) { return FIRST + lane; }
};
template <int DISTANCE>
struct Across {
  static constexpr int at(int lane) { return lane ^ DISTANCE; }
};

// Each lane's lower or upper neighbour in a long array of which `here` is one vector.
template <class V>
INLINE V lower_neighbours(V below, V here) { return shuffle<From<LANES<Lane<V>> - 1>>(below, here); }
template <class V>
INLINE V upper_neighbours(V here, V above) { return shuffle<From<1>>(here, above); }

// Combines all lanes, and leaves the result in every lane.
template <class V, class Combine, int DISTANCE = LANES<Lane<V>> / 2>
INLINE V fold(V v, Combine combine) {
  v = combine(v, shuffle<Across<DISTANCE>>(v, v));
  if constexpr (DISTANCE > 1) return fold<V, Combine, DISTANCE / 2>(v, combine);
  return v;
}
template <class V>
INLINE V fold_max(V v) { return fold(v, [](V a, V b) { return max(a, b); }); }
template <class V>
INLINE V fold_sum(V v) { return fold(v, [](V a, V b) { return a + b; }); }

// Bit i is set where lane i of `a` is greater.
template <class V>
INLINE unsigned greater_bits(V a, V b) {
  constexpr bool NARROW = sizeof(Lane<V>) == 4;
#if defined(__AVX512F__)
  if constexpr (NARROW) return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
  else return _mm512_cmp_pd_mask(a, b, _CMP_GT_OQ);
#elif defined(__AVX2__)
  return NARROW ? _mm256_movemask_ps(F32(a > b)) : _mm256_movemask_pd(F64(a > b));
#elif defined(__SSE2__)
  return NARROW ? _mm_movemask_ps(F32(a > b)) : _mm_movemask_pd(F64(a > b));
#else
  auto greater = a > b;
  unsigned bits = (greater[0] & 1) | (greater[1] & 2);
  if constexpr (NARROW) bits |= (greater[2] & 4) | (greater[3] & 8);
  return bits;
#endif
}

// HALF 0 is the lower lanes, 1 the upper.
template <int HALF>
INLINE F64 widen(F32 v) {
#if defined(__AVX512F__)
  return _mm512_cvtps_pd(_mm512_extractf32x8_ps(v, HALF));
#elif defined(__AVX2__)
  return _mm256_cvtps_pd(_mm256_extractf128_ps(v, HALF));
#else
  return F64{v[2 * HALF], v[2 * HALF + 1]};
#endif
}
INLINE F64 add_in_float64(F64 sum, F32 v) { return sum + (widen<0>(v) + widen<1>(v)); }
INLINE F64 add_in_float64(F64 sum, F64 v) { return sum + v; }

typedef float HalfF32 __attribute__((vector_size(VECTOR_BYTES / 2)));

// Loads and stores convert where memory holds float and the lanes are double.
template <class T, class Stored>
INLINE Vec<T> load(const Stored* from) {
  if constexpr (std::is_same_v<T, Stored>) {
    Vec<T> v;
    memcpy(&v, from, sizeof v);
    return v;
  } else {
#if defined(__AVX512F__)
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
    return F64{from[0], from[1]};
#endif
  }
}

template <class Stored, class V>
INLINE void store(Stored* to, V v) {
  if constexpr (std::is_same_v<Lane<V>, Stored>) {
    memcpy(to, &v, sizeof v);
  } else {
    HalfF32 narrow = __builtin_convertvector(v, HalfF32);
    memcpy(to, &narrow, sizeof narrow);
  }
}

enum class Float16 : uint16_t {};

// A vector's worth of float16, exactly.
INLINE F32 load_float16(const Float16* from) {
#if defined(__AVX512F__)
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#else
  uint16_t stored __attribute__((vector_size(VECTOR_BYTES / 2)));
  memcpy(&stored, from, sizeof stored);
  const Vec<int32_t> bits = __builtin_convertvector(stored, Vec<int32_t>), size = bits & 0x7fff;
  const F32 subnormal = __builtin_convertvector(size, F32) * 0x1p-24f;
  const F32 normal = F32((size << 13) + ((127 - 15) << 23)), not_finite = F32(size << 13 | 0xff << 23);
  const F32 positive = size < 0x400 ? subnormal : size < 0x7c00 ? normal : not_finite;
  return bits == size ? positive : -positive;
#endif
}

// The first `count` lanes only: memory beyond them is not touched.
template <class T, class Stored>
INLINE Vec<T> load_first(const Stored* from, int64_t count, T fill) {
  Vec<T> v = splat(fill);
#if defined(__AVX512F__)
  unsigned mask = (1u << count) - 1;
  if constexpr (sizeof(T) == 4) return _mm512_mask_loadu_ps(v, mask, from);
  else if constexpr (sizeof(Stored) == 8) return _mm512_mask_loadu_pd(v, mask, from);
  else return _mm512_mask_cvtps_pd(v, mask, _mm256_maskz_loadu_ps(mask, from));
#else
#if defined(__AVX2__)
  if constexpr (sizeof(T) == 4) {
    Vec<int32_t> wanted = Vec<int32_t>{0, 1, 2, 3, 4, 5, 6, 7} - int32_t(count);
    return where_negative(F32(wanted), _mm256_maskload_ps(from, __m256i(wanted)), v);
  }
#endif
  for (int lane = 0; lane < LANES<T>; lane++)
    if (lane < count) v[lane] = from[lane];
  return v;
#endif
}

template <class Stored, class V>
INLINE void store_first(Stored* to, int64_t count, V v) {
#if defined(__AVX512F__)
  unsigned mask = (1u << count) - 1;
  if constexpr (sizeof(Lane<V>) == 4) _mm512_mask_storeu_ps(to, mask, v);
  else if constexpr (sizeof(Stored) == 8) _mm512_mask_storeu_pd(to, mask, v);
  else _mm256_mask_storeu_ps(to, mask, _mm512_cvtpd_ps(v));
#else
  for (int lane = 0; lane < LANES<Lane<V>>; lane++)
    if (lane < count) to[lane] = Stored(v[lane]);
#endif
}

// One vector's place in an array. A loop body written once against these serves the whole vectors
// and the tail with the same arithmetic, so a value's result never depends on its position.
template <class T>
struct Whole {
  static constexpr int64_t count = LANES<T>;
  int64_t at;
  template <class Stored>
  Vec<T> get(const Stored* array, T = 0) const { return load<T>(array + at); }
  template <class Stored>
  void put(Stored* array, Vec<T> v) const { store(array + at, v); }
};
template <class T>
struct Tail {
  int64_t at, count;
  template <class Stored>
  Vec<T> get(const Stored* array, T fill = 0) const { return load_first<T>(array + at, count, fill); }
  template <class Stored>
  void put(Stored* array, Vec<T> v) const { store_first(array + at, count, v); }
};

#define ALWAYS __attribute__((always_inline))

template <class T, class Body>
INLINE void for_vectors(int64_t count, Body body) {
  int64_t at = 0;
  for (; at + LANES<T> <= count; at += LANES<T>) body(Whole<T>{at});
  if (at < count) body(Tail<T>{at, count - at});
}

// Calls body(place, read(place)). Four vectors are read before any is worked on, which lets the
// compiler interleave four long chains of arithmetic even where `body` stores.
template <class T, class Read, class Body>
INLINE void for_vectors_in_fours(int64_t count, Read read, Body body) {
  constexpr int N = LANES<T>;
  int64_t at = 0;
  for (; at + 4 * N <= count; at += 4 * N) {
    const Whole<T> a{at}, b{at + N}, c{at + 2 * N}, d{at + 3 * N};
    const auto at_a = read(a), at_b = read(b), at_c = read(c), at_d = read(d);
    body(a, at_a), body(b, at_b), body(c, at_c), body(d, at_d);
  }
  for (; at + N <= count; at += N) body(Whole<T>{at}, read(Whole<T>{at}));
  if (at < count) body(Tail<T>{at, count - at}, read(Tail<T>{at, count - at}));
}

// table[index] in each lane. Tables of up to SMALL_TABLE entries are held in registers and permuted
// where the instruction set can; such a table must be readable for that many entries, and only an
// index's low bits count.
constexpr int SMALL_TABLE = 32;

template <bool SMALL, class T>
INLINE Vec<T> look_up(const T* table, const Vec<Int<T>>& index) {
#if defined(__AVX512F__)
  __m512i i = __m512i(index);
  if constexpr (SMALL && sizeof(T) == 4) {
    return Vec<T>(_mm512_permutex2var_ps(F32(load<T>(table)), i, F32(load<T>(table + 16))));
  } else if constexpr (SMALL) {
    F64 low = _mm512_permutex2var_pd(load<T>(table), i, load<T>(table + 8));
    F64 high = _mm512_permutex2var_pd(load<T>(table + 16), i, load<T>(table + 24));
    return (index & 16) == 0 ? low : high;
  }
#elif defined(__AVX2__)
  if constexpr (SMALL && sizeof(T) == 4) {
    auto eighth = [&](int first) ALWAYS {
      return _mm256_permutevar8x32_ps(F32(load<T>(table + first)), __m256i(index));
    };
    F32 bit3 = F32(index << 28), bit4 = F32(index << 27);
    return Vec<T>(where_negative(bit4, where_negative(bit3, eighth(24), eighth(16)),
                                 where_negative(bit3, eighth(8), eighth(0))));
  }
#endif
  // Plain loads beat the gather instructions on AMD, and on Intel with current microcode.
  Int<T> const* lanes = reinterpret_cast<Int<T> const*>(&index);
  Vec<T> v;
#pragma GCC unroll 16
  for (int lane = 0; lane < LANES<T>; lane++) v[lane] = table[SMALL ? lanes[lane] & (SMALL_TABLE - 1) : lanes[lane]];
  return v;
}

// Subnormal results cost x86 processors a hundred cycles each; this flushes them for one scope.
struct FlushSubnormals {
#if defined(__SSE2__)
  unsigned saved = _mm_getcsr();
  FlushSubnormals() { _mm_setcsr(saved | _MM_FLUSH_ZERO_ON); }
  ~FlushSubnormals() { _mm_setcsr(saved); }
#else
  FlushSubnormals() {}
#endif
};
