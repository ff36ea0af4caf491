// exp, sigmoid and tanh: within 3 ULP over the whole range, and exact at NaN and the infinities.
#pragma once

#include "simd.h"

constexpr double LN2 = 0.6931471805599453;
constexpr double LOG2E = 1.4426950408889634;

// exp(x) = (1 + fraction) * 2^exponent, with 1 + fraction in about [0.7, 1.42].
template <class V>
struct ExpParts {
  V fraction, exponent;
};

template <class V, class T, int N>
INLINE V polynomial(V x, const T (&highest_first)[N]) {
  V sum = splat(highest_first[0]);
#pragma GCC unroll 16
  for (int i = 1; i < N; i++) sum = mul_add(sum, x, splat(highest_first[i]));
  return sum;
}

// Chebyshev fits of (exp(r) - 1 - r) / r^2 on |r| <= 0.35; they miss exp by 8e-9 and 1.4e-17.
INLINE F32 exp_curvature(F32 r) {
  constexpr float terms[] = {0.0013926926767453551f, 0.008363774046301842f, 0.04166654869914055f,
                             0.16666573286056519f, 0.5f};
  return polynomial(r, terms);
}
INLINE F64 exp_curvature(F64 r) {
  constexpr double terms[] = {2.510134692835034e-08,  2.7621338669142925e-07, 2.75572664186123e-06,
                              2.4801518641395993e-05, 0.00019841269864380513, 0.0013888888918939168,
                              0.008333333333329793,   0.04166666666662064,    0.16666666666666669,
                              0.5000000000000001};
  return polynomial(r, terms);
}

// For |x| below 2^(mantissa bits - 2).
template <class V, class T = Lane<V>>
INLINE ExpParts<V> exp_parts(V x) {
  // ln 2 in two pieces; the first is short, so that its product with the exponent is exact.
  constexpr T LN2_HIGH = sizeof(T) == 4 ? 0.693359375 : 0x1.62e42f8p-1;
  constexpr T LN2_LOW = sizeof(T) == 4 ? -0.00021219444005469057 : 1.2996506893889889e-08;
  V exponent = mul_add(x, splat<T>(LOG2E), splat(Format<T>::ROUNDER)) - Format<T>::ROUNDER;
  V r = mul_add(exponent, splat(-LN2_LOW), mul_add(exponent, splat(-LN2_HIGH), x));
  return {mul_add(r * r, exp_curvature(r), r), exponent};
}

// Beyond this magnitude exp is 0 or infinite.
template <class T>
constexpr T EXP_LIMIT = sizeof(T) == 4 ? 104 : 746;

template <class V, class T = Lane<V>>
INLINE V exp(V x) {
  ExpParts<V> parts = exp_parts(min(splat(EXP_LIMIT<T>), max(splat(-EXP_LIMIT<T>), x)));
  return scale_far(parts.fraction + T(1), parts.exponent);
}

template <class V, class T = Lane<V>>
INLINE V exp_nonpositive(V x) {
  ExpParts<V> parts = exp_parts(max(splat(-EXP_LIMIT<T>), x));
  return scale(parts.fraction + T(1), parts.exponent);
}

template <class V, class T = Lane<V>>
INLINE V sigmoid(V x) {
  V small = exp_nonpositive(V(Bits<T>(x) | Bits<T>(splat(T(-0.0)))));
  return (x < 0 ? small : splat<T>(1)) / (small + T(1));
}

// tanh |x| = -m / (m + 2) with m = exp(-2|x|) - 1, which keeps its precision near 0.
template <class V, class T = Lane<V>>
INLINE V tanh(V x) {
  Bits<T> sign = Bits<T>(splat(T(-0.0)));
  V negative = V(Bits<T>(x) | sign);
  ExpParts<V> parts = exp_parts(max(splat<T>(-40), negative + negative));
  V power = scale(splat<T>(1), parts.exponent);
  V ratio = mul_add(parts.fraction, power, power - T(1)) / mul_add(parts.fraction, power, power + T(1));
  return V((Bits<T>(ratio) & ~sign) | (Bits<T>(x) & sign));
}
