// exp, log, sigmoid and tanh: within 3 ULP over the whole range, and exact at NaN and the infinities.
#pragma once

#include "simd.h"

constexpr double LN2 = 0.6931471805599453;
constexpr double LOG2E = 1.4426950408889634;

template <class V, class T, int N>
INLINE V polynomial(V x, const T (&highest_first)[N], T factor = 1) {
  V sum = splat(highest_first[0] * factor);
#pragma GCC unroll 16
  for (int i = 1; i < N; i++) sum = mul_add(sum, x, splat(highest_first[i] * factor));
  return sum;
}

// Chebyshev fits of (exp(r) - 1 - r) / r^2 on |r| <= 0.35; they miss exp by 8e-9 and 1.4e-17.
INLINE F32 exp_curvature(F32 r, float factor = 1) {
  constexpr float terms[] = {0.0013926926767453551f, 0.008363774046301842f, 0.04166654869914055f,
                             0.16666573286056519f, 0.5f};
  return polynomial(r, terms, factor);
}
INLINE F64 exp_curvature(F64 r, double factor = 1) {
  constexpr double terms[] = {2.510134692835034e-08,  2.7621338669142925e-07, 2.75572664186123e-06,
                              2.4801518641395993e-05, 0.00019841269864380513, 0.0013888888918939168,
                              0.008333333333329793,   0.04166666666662064,    0.16666666666666669,
                              0.5000000000000001};
  return polynomial(r, terms, factor);
}

// exp(x) = exp(rest) * 2^exponent, with exp(rest) in about [0.7, 1.42].
template <class V, class T = Lane<V>>
struct ExpParts {
  V rest, exponent;
  Bits<T> low_exponent_bits;  // The exponent as an integer, below other bits.
  // Times `factor`, which costs nothing if it is a constant.
  ALWAYS V mantissa(T factor = 1) const {
    return mul_add(rest, mul_add(rest, exp_curvature(rest, factor), splat(factor)), splat(factor));
  }
  ALWAYS V mantissa_less_one() const { return mul_add(rest * rest, exp_curvature(rest), rest); }
};

// ln 2 in two pieces; the first is short, so that its product with an exponent is exact.
template <class T>
constexpr T LN2_HIGH = sizeof(T) == 4 ? 0.693359375 : 0x1.62e42f8p-1;
template <class T>
constexpr T LN2_LOW = sizeof(T) == 4 ? -0.00021219444005469057 : 1.2996506893889889e-08;

// For |x| below 2^(mantissa bits - 2).
template <class V, class T = Lane<V>>
INLINE ExpParts<V> exp_parts(V x) {
  V rounded = mul_add(x, splat<T>(LOG2E), splat(Format<T>::ROUNDER)), exponent = rounded - Format<T>::ROUNDER;
  V rest = mul_add(exponent, splat(-LN2_LOW<T>), mul_add(exponent, splat(-LN2_HIGH<T>), x));
  return {rest, exponent, Bits<T>(rounded)};
}

// Beyond this magnitude exp is 0 or infinite.
template <class T>
constexpr T EXP_LIMIT = sizeof(T) == 4 ? 104 : 746;

template <class V, class T = Lane<V>>
INLINE V exp(V x) {
  ExpParts<V> parts = exp_parts(min(splat(EXP_LIMIT<T>), max(splat(-EXP_LIMIT<T>), x)));
  return scale_far(parts.mantissa(), parts.exponent);
}

// value * 2^x, in half the instructions of `exp`. The fit misses by 8e-8, but an x that was rounded
// near 100 costs 3e-6 of the result.
INLINE F32 times_exp2(F32 value, F32 x) {
  constexpr float terms[] = {0.00186713f, 0.009017031f, 0.055799913f, 0.24016444f, 0.6931513f, 1.f};
  auto [whole, fraction] = split_exponent(x);
  return scale_far(value * polynomial(fraction, terms), whole);
}

// exp(x - peak) for x <= peak. In float32 the subtraction's rounding is put back: it is the same in
// equal frames, and would add up to more than the loss may be off.
template <class V, class T = Lane<V>>
INLINE V exp_below(V x, V peak) {
  V gap = x - peak;
  ExpParts<V> parts = exp_parts(max(splat(-EXP_LIMIT<T>), gap));
  if constexpr (sizeof(T) == 4) {
    V lost_peak = x - gap, rounding = (x - (gap + lost_peak)) + (lost_peak - peak);
    parts.rest = gap > -EXP_LIMIT<T> ? parts.rest + rounding : parts.rest;
  }
  return scale(parts.mantissa(), parts.exponent);
}

// The series of (2 atanh(s) - 2s) / s^3 in s^2, for |s| <= 0.172.
INLINE F32 atanh_curvature(F32 square) {
  constexpr float terms[] = {2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3};
  return polynomial(square, terms);
}
INLINE F64 atanh_curvature(F64 square) {
  constexpr double terms[] = {2. / 21, 2. / 19, 2. / 17, 2. / 15, 2. / 13, 2. / 11, 2. / 9, 2. / 7, 2. / 5, 2. / 3};
  return polynomial(square, terms);
}

// x = (1 + f) * 2^exponent with 1 + f in [0.71, 1.42), and log(1 + f) = 2 atanh(f / (2 + f)).
template <class V, class T = Lane<V>>
INLINE V logarithm(V x) {
  using F = Format<T>;
  constexpr T LEAST_NORMAL = sizeof(T) == 4 ? 0x1p-126 : 0x1p-1022;
  auto is_subnormal = x < LEAST_NORMAL;
  Bits<T> bits = Bits<T>(is_subnormal ? x * T(0x1p54) : x), one = Bits<T>(splat(T(1)));
  Bits<T> biased = (bits + one - Bits<T>(splat(T(0.7071067811865476)))) >> F::MANTISSA_BITS;
  V f = V(bits + one - (biased << F::MANTISSA_BITS)) - 1;
  V exponent = V(biased + Bits<T>(splat(F::ROUNDER))) - (F::ROUNDER + F::BIAS);
  exponent = is_subnormal ? exponent - 54 : exponent;
  V s = f / (f + 2), square = s * s;
  V small = mul_add(s, mul_add(square, atanh_curvature(square), T(0) - f), exponent * LN2_LOW<T>);
  V result = mul_add(exponent, splat(LN2_HIGH<T>), f + small);
  V outside = x == 0 ? splat(-F::INF) : splat(T(__builtin_nan("")));
  return x > 0 ? (x < F::INF ? result : x) : outside;
}

// Where exp(-x) overflows, the true result is subnormal.
template <class V, class T = Lane<V>>
INLINE V sigmoid(V x) { return T(1) / (exp(T(0) - x) + T(1)); }

template <class V, class T = Lane<V>>
INLINE V magnitude(V x) { return V(Bits<T>(x) & ~Bits<T>(splat(T(-0.0)))); }

template <class V, class T = Lane<V>>
INLINE V with_sign_of(V x, V positive) { return V(Bits<T>(positive) | (Bits<T>(x) & Bits<T>(splat(T(-0.0))))); }

// tanh |x| = -m / (m + 2) with m = exp(-2|x|) - 1, which keeps its precision near 0.
INLINE F64 tanh(F64 x) {
  ExpParts<F64> parts = exp_parts(max(splat(-40.0), magnitude(x) * -2));
  F64 power = scale(splat(1.0), parts.exponent), fraction = parts.mantissa_less_one();
  F64 ratio = mul_add(fraction, power, power - 1) / mul_add(fraction, power, power + 1);
  return with_sign_of(x, magnitude(ratio));
}

// tanh(a + r) = (tanh a + tanh r) / (1 + tanh a tanh r), with a the nearest multiple of STEP. This
// step's multiples are exact, and its first table entries happen to round by under 0.13 ULP.
INLINE F32 tanh(F32 x) {
  constexpr float STEP = 19 / 64.f, ROUNDER = Format<float>::ROUNDER;
  alignas(64) static constexpr float TANH_OF_STEPS[SMALL_TABLE] = {
      0.f,         0.2884502f,  0.5325873f,  0.7117023f,  0.8298019f,  0.90228444f, 0.94482946f, 0.9691509f,
      0.982845f,   0.9904896f,  0.9947367f,  0.99708986f, 0.9983918f,  0.9991116f,  0.9995093f,  0.999729f,
      0.99985033f, 0.9999173f,  0.99995434f, 0.9999748f,  0.99998605f, 0.9999923f,  0.99999577f, 0.9999977f,
      0.9999987f,  0.9999993f,  0.9999996f,  0.99999976f, 0.9999999f,  0.99999994f, 0.99999994f, 1.f};
  F32 size = min(splat(31 * STEP), magnitude(x));
  F32 steps = mul_add(size, splat(1 / STEP), splat(ROUNDER));
  F32 r = mul_add(steps - ROUNDER, splat(-STEP), size), square = r * r;
  F32 near = mul_add(r * square, mul_add(square, splat(0.13169119f), splat(-0.33332216f)), r);
  F32 far = look_up<true>(TANH_OF_STEPS, Vec<int32_t>(steps));
  return with_sign_of(x, (far + near) / mul_add(far, near, splat(1.f)));
}
