// Probabilities of almost unlimited range: a mantissa with an exponent of its own. Exponents are
// whole numbers held as floats, since every instruction set has a vector maximum for those.
#pragma once

#include "functions.h"

template <class T>
struct Wide {
  Vec<T> mantissa, exponent;

  // An exponent at or below this is a zero. Sixteen of them still add up to a finite number.
  static constexpr T ZERO = sizeof(T) == 4 ? -1e30 : -1e306;
  static Wide zero() { return {splat<T>(1), splat(ZERO)}; }

  void set_one(int lane) { mantissa[lane] = 1, exponent[lane] = 0; }
  Wide spread(int lane) const { return {splat<T>(mantissa[lane]), splat<T>(exponent[lane])}; }
  double log(int lane) const {
    if (exponent[lane] <= ZERO) return -Format<double>::INF;
    return __builtin_log(double(mantissa[lane])) + exponent[lane] * LN2;
  }
};

template <class T>
INLINE Wide<T> operator+(Wide<T> a, Wide<T> b) {
  Vec<T> top = max(a.exponent, b.exponent);
  if constexpr (SCALE_IS_AN_INSTRUCTION) {
    return {scale(a.mantissa, a.exponent - top) + scale(b.mantissa, b.exponent - top), top};
  } else {
    // Only the one with the lower exponent needs scaling.
    Vec<T> lead = a.exponent - b.exponent, minus_gap = Vec<T>(Bits<T>(lead) | Bits<T>(splat(T(-0.0))));
    Vec<T> upper = where_negative(lead, b.mantissa, a.mantissa), lower = where_negative(lead, a.mantissa, b.mantissa);
    return {mul_add(lower, power_of_two(minus_gap), upper), top};
  }
}

template <class T>
INLINE Wide<T> operator*(Wide<T> a, Wide<T> b) {
  return {a.mantissa * b.mantissa, a.exponent + b.exponent};
}

template <class T>
INLINE Wide<T> select(Vec<Int<T>> flags, Wide<T> yes, Wide<T> no) {
  const Vec<T> signs = Vec<T>(flags);
  return {where_negative(signs, yes.mantissa, no.mantissa), where_negative(signs, yes.exponent, no.exponent)};
}

template <class T>
INLINE Wide<T> lower_neighbours(Wide<T> below, Wide<T> here) {
  return {lower_neighbours(below.mantissa, here.mantissa), lower_neighbours(below.exponent, here.exponent)};
}

template <class T>
INLINE Wide<T> upper_neighbours(Wide<T> here, Wide<T> above) {
  return {upper_neighbours(here.mantissa, above.mantissa), upper_neighbours(here.exponent, above.exponent)};
}

// Moves the mantissa's own exponent bits into the exponent. It rounds nothing.
template <class T>
INLINE Wide<T> renormalise(Wide<T> a) {
  using F = Format<T>;
  Bits<T> bits = Bits<T>(a.mantissa), field = Bits<T>(splat(F::INF));
  Vec<T> own = Vec<T>((bits >> F::MANTISSA_BITS) | Bits<T>(splat(F::ROUNDER))) - (F::ROUNDER + F::BIAS);
  return {Vec<T>((bits & ~field) | Bits<T>(splat<T>(1))), max(a.exponent + own, splat(Wide<T>::ZERO))};
}

// exp(x) for x <= 0, -inf included.
template <class V, class T = Lane<V>>
INLINE Wide<T> wide_exp(V x) {
  // Below this a mantissa would be less than the rounding of x itself.
  constexpr T FAR = -T(int64_t(1) << (Format<T>::MANTISSA_BITS - 3));
  ExpParts<V> parts = exp_parts(max(x, splat(FAR)));
  return {parts.mantissa(), x < FAR ? max(x * T(LOG2E), splat(Wide<T>::ZERO)) : parts.exponent};
}

// Probabilities from about exp(-264) to exp(80), in 32 bits: a float whose sign bit is a ninth bit of
// its exponent. One look-up in a table of these gives both parts of a `Wide`.
using Packed = Vec<int32_t>;

// 1.25 exp(x). Beyond that range x counts as its end, and NaN as the upper one. Without the factor,
// confident log-probabilities would hold a path's mantissa still, and every frame would round it alike.
INLINE Packed packed_exp(F32 x) {
  using F = Format<float>;
  ExpParts<F32> parts = exp_parts(max(min(x, splat(80.f)), splat(-264.f)));
  return Packed(Bits<float>(parts.mantissa(1.25f)) + (parts.low_exponent_bits << F::MANTISSA_BITS));
}

// As a float: 0 below its range.
INLINE F32 plain(Packed packed) { return F32(packed > 0 ? packed : 0); }

// The value times 2^BIAS: a factor that all paths share is cheaper to take out once.
INLINE Wide<float> unpack_biased(Packed packed) {
  constexpr int BITS = Format<float>::MANTISSA_BITS;
  return {F32((packed & ((1 << BITS) - 1)) | Packed(splat(1.f))), __builtin_convertvector(packed >> BITS, F32)};
}
