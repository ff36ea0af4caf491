// GELU, SiLU, softplus and ELU, accurate relative to their own size on the negative tail too.
//
// The first three, except float32 SiLU, are relu(x) plus or minus a small term that depends only on |x|.
// That term is multiplied by its power of two last, since its exponential alone may underflow where it does not.
#pragma once

#include "functions.h"

template <class V>
INLINE V relu(V x) { return max(V{}, x); }

// |x|, but no more than a limit at which the small term is 0. NaN is left to relu(x).
template <class V, class T = Lane<V>>
INLINE V size_up_to(V x, T for_float32, T for_float64) {
  return min(magnitude(x), splat(sizeof(T) == 4 ? for_float32 : for_float64));
}

// exp(-factor * (a * b + c)). The exponent is taken out of the product before anything is added or
// scaled: each rounding of a float32 near -87 would cost 4e-6 of the result.
template <class V, class T = Lane<V>>
INLINE ExpParts<V> exp_of_product(double factor, V a, V b, V c) {
  const double unit = LN2 / factor, unit_high = int(unit * 512) / 512.;  // Its multiples are exact.
  V rounded = mul_add(mul_add(a, b, c), splat(T(-1 / unit)), splat(Format<T>::ROUNDER));
  V exponent = rounded - Format<T>::ROUNDER;
  V high = mul_add(a, b, exponent * T(unit_high)), low = mul_add(exponent, splat(T(unit - unit_high)), c);
  return {(high + low) * T(-factor), exponent, Bits<T>(rounded)};
}

// size * e / (1 + e), which is size * sigmoid(log e).
template <class V, class T = Lane<V>>
INLINE V times_sigmoid(V size, ExpParts<V> e) {
  V mantissa = e.mantissa();
  return scale_far(size * mantissa / (scale(mantissa, e.exponent) + T(1)), e.exponent);
}

template <class V, class T = Lane<V>>
INLINE V silu(V x) {
  V size = size_up_to<V, T>(x, 120, 760);
  return relu(x) - times_sigmoid(size, exp_parts(T(0) - size));
}

// x / (1 + exp(-x)). Where that exponential could overflow, both parts are divided by 2^32.
INLINE F32 silu(F32 x) {
  x = max(splat(-120.f), x);
  auto is_far = x < -64;
  F32 power = x * float(-LOG2E);
  return (is_far ? x * 0x1p-32f : x) / (times_exp2(splat(1.f), is_far ? power - 32 : power) + 1);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
template <class V, class T = Lane<V>>
INLINE V gelu_tanh(V x) {
  constexpr double CUBIC = 0.044715, TWICE_ROOT_OF_2_OVER_PI = 1.5957691216057308;
  V size = size_up_to<V, T>(x, 12, 23);
  auto e = exp_of_product(TWICE_ROOT_OF_2_OVER_PI * CUBIC, size, size * size, size * T(1 / CUBIC));
  return relu(x) - times_sigmoid(size, e);
}

// Chebyshev fits of s * Phi(-s) * exp(s^2 / 2) / u in u = s / (1 + s / 4), for s up to 14 and 39.
// Phi is the normal distribution. They miss by 7e-7 and 2e-15.
INLINE F32 normal_tail(F32 u) {
  constexpr float terms[] = {5.044817e-07f, -4.607807e-06f, -6.164208e-06f, 0.00017516354f, 0.000287134f,
                             -0.012469162f, 0.08177873f,    -0.2739423f,    0.5f};
  return polynomial(u, terms);
}
INLINE F64 normal_tail(F64 u) {
  constexpr double terms[] = {
      3.166166727350365e-16,  -1.0228885967857434e-14, 1.4631087022636243e-13, -1.2299323924814567e-12,
      6.894842787942024e-12,  -2.8105324792598866e-11, 8.694473918220461e-11,  -1.978480490918224e-10,
      3.584627362754207e-10,  -7.626330224641099e-10,  -2.839718402514479e-10, 5.43762200645464e-09,
      6.752925874912938e-08,  -7.607580409382067e-09,  -3.3243153556848e-06,   -7.343543573374801e-06,
      0.00017481272845920698, 0.0002884723407746306,   -0.012469937709060198,  0.08177885979928319,
      -0.2739422804014327,    0.5};
  return polynomial(u, terms);
}

template <class V, class T = Lane<V>>
INLINE V gelu(V x) {
  V size = size_up_to<V, T>(x, 15, 39), u = size / mul_add(size, splat(T(0.25)), splat(T(1)));
  ExpParts<V> e = exp_of_product(0.5, size, size, splat(T(-0.0)));
  return relu(x) - scale_far(u * normal_tail(u) * e.mantissa(), e.exponent);
}

#if defined(__AVX512F__)
// Here a look-up is one instruction, which beats the long polynomial. It takes log2 Phi(-s) from a cubic
// around the nearest multiple of 1/2. Those minimax fits miss Phi by 2e-6.
INLINE F32 gelu(F32 x) {
  alignas(64) static constexpr float TERMS[4][SMALL_TABLE] = {
      {-0.049113948f, -0.03914533f, -0.028170878f, -0.020038985f, -0.014304884f, -0.010332763f, -0.0075824186f,
       -0.0056611123f, -0.0043005976f, -0.0033219615f, -0.0026064494f, -0.0020748354f, -0.0016737159f, -0.0013666244f,
       -0.0011283032f, -0.0009410036f, -0.0007920727f, -0.0006723646f, -0.0005751802f, -0.00049555f, -0.00042974344f,
       -0.00037492873f, -0.0003289333f, -0.00029007383f, -0.00025703388f, -0.00022877502f, -0.00020447117f,
       -0.00018346019f, -0.00016520759f, -0.00014927884f, -0.00013531829f, -0.00012303321f},
      {-0.4597027f, -0.5272932f, -0.5774314f, -0.6132593f, -0.6387643f, -0.657064f, -0.6703786f, -0.68022895f,
       -0.6876444f, -0.69332314f, -0.6977429f, -0.7012352f, -0.7040332f, -0.7063037f, -0.7081678f, -0.7097144f,
       -0.71101016f, -0.7121054f, -0.7130386f, -0.71383977f, -0.71453226f, -0.71513456f, -0.71566147f, -0.71612495f,
       -0.7165347f, -0.7168985f, -0.717223f, -0.71751356f, -0.71777475f, -0.71801037f, -0.7182236f, -0.71841717f},
      {-1.1510844f, -1.6462263f, -2.200304f, -2.796919f, -3.4238255f, -4.0723596f, -4.73651f, -5.412113f, -6.0962625f,
       -6.7868986f, -7.4825435f, -8.182116f, -8.884812f, -9.590029f, -10.297301f, -11.006272f, -11.716658f, -12.428234f,
       -13.140821f, -13.854273f, -14.568469f, -15.283311f, -15.998716f, -16.714615f, -17.43095f, -18.14767f,
       -18.864737f, -19.582108f, -20.299755f, -21.017649f, -21.73577f, -22.45409f},
      {-1.0f, -1.696485f, -2.6560352f, -3.9038541f, -5.4579825f, -7.3312697f, -9.532934f, -12.069681f, -14.946467f,
       -18.16702f, -21.7342f, -25.650219f, -29.916834f, -34.53545f, -39.507206f, -44.833035f, -50.513714f, -56.54989f,
       -62.942116f, -69.69086f, -76.79651f, -84.25943f, -92.07992f, -100.25823f, -108.7946f, -117.68925f, -126.94233f,
       -136.55403f, -146.52449f, -156.85382f, -167.54218f, -178.58963f}};
  constexpr int LEAST_MAGNITUDE = 0b1010, FROM_NEAREST_HALF = 1 << 4 | _MM_FROUND_NO_EXC;
  F32 size = _mm512_range_ps(x, splat(15.5f), LEAST_MAGNITUDE), rest = _mm512_reduce_ps(size, FROM_NEAREST_HALF);
  F32 rounded = size + Format<float>::ROUNDER / 2;
  auto term = [&](int k) ALWAYS { return look_up<true>(TERMS[k], Vec<int32_t>(rounded)); };
  return relu(x) - times_exp2(size, mul_add(mul_add(mul_add(term(0), rest, term(1)), rest, term(2)), rest, term(3)));
}
#endif

// log(1 + exp(-|x|)), by the series of log(1 + e) = 2 atanh(w / 2) in w = e / (1 + e / 2).
template <class V, class T = Lane<V>>
INLINE V softplus_excess(V x) {
  ExpParts<V> parts = exp_parts(T(0) - size_up_to<V, T>(x, 120, 760));
  V e = scale(parts.mantissa(), parts.exponent), w = e / mul_add(e, splat(T(0.5)), splat(T(1)));
  constexpr int LAST = sizeof(T) == 4 ? 6 : 15;
  auto term = [](int k) ALWAYS { return splat(T(1. / ((2 * k + 1) * (int64_t(1) << 2 * k)))); };
  V sum = term(LAST);
#pragma GCC unroll 16
  for (int k = LAST - 1; k >= 0; k--) sum = mul_add(sum, w * w, term(k));
  return w * sum;
}

template <class V>
INLINE V softplus(V x) { return relu(x) + softplus_excess(x); }

template <class V>
INLINE V log_sigmoid(V x) { return min(V{}, x) - softplus_excess(x); }

template <class V, class T = Lane<V>>
INLINE V elu(V x, T alpha) {
  ExpParts<V> parts = exp_parts(max(x, splat(T(-40))));
  V power = scale(splat(T(1)), parts.exponent);
  return x < 0 ? mul_add(parts.mantissa_less_one(), power, power - 1) * alpha : x;
}
