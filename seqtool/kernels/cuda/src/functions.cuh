// exp, log, sigmoid and tanh: within 3 ULP over the whole range, and exact at NaN and the infinities.
// exp is the CPU kernels' own, because CTC needs its parts and sigmoid its last bit.
#include "subnormal.cuh"

constexpr double LN2 = 0.6931471805599453;
constexpr double LOG2E = 1.4426950408889634;

template <class T>
INLINE T infinity() { return T(__int_as_float(0x7f800000)); }

INLINE float mul_add(float a, float b, float c) { return fmaf(a, b, c); }
INLINE double mul_add(double a, double b, double c) { return fma(a, b, c); }

// One instruction for float32, unlike `most`. It ignores a NaN.
INLINE float larger(float a, float b) { return fmaxf(a, b); }
INLINE double larger(double a, double b) { return fmax(a, b); }

// 2^n for a whole n that does not overflow, and 0 where that would be subnormal. The sum leaves the
// biased exponent in the lowest bits, which spares a slow conversion to an integer.
INLINE float power_of_two(float n) {
  return __uint_as_float(__float_as_uint(larger(n, -127.f) + (8388608.f + 127)) << 23);
}
INLINE double power_of_two(double n) {
  return __longlong_as_double(u64(__double_as_longlong(larger(n, -1023.) + (4503599627370496. + 1023))) << 52);
}

// Chebyshev fits of (exp(r) - 1 - r) / r^2 on |r| <= 0.35.
INLINE float exp_curvature(float r) {
  float sum = mul_add(0.0013926926767453551f, r, 0.008363774046301842f);
  sum = mul_add(sum, r, 0.04166654869914055f);
  sum = mul_add(sum, r, 0.16666573286056519f);
  return mul_add(sum, r, 0.5f);
}
INLINE double exp_curvature(double r) {
  constexpr double terms[] = {2.510134692835034e-08,  2.7621338669142925e-07, 2.75572664186123e-06,
                              2.4801518641395993e-05, 0.00019841269864380513, 0.0013888888918939168,
                              0.008333333333329793,   0.04166666666662064,    0.16666666666666669,
                              0.5000000000000001};
  double sum = terms[0];
#pragma unroll
  for (int i = 1; i < 10; i++) sum = mul_add(sum, r, terms[i]);
  return sum;
}

// mantissa * 2^exponent. The exponent is a whole number held as a float.
template <class T>
struct alignas(2 * sizeof(T)) Wide {
  T mantissa, exponent;
};

// The nearest whole number to x * factor, for products below 2^(mantissa bits - 2).
template <class T>
INLINE T rounded_product(T x, T factor) {
  constexpr T ROUNDER = sizeof(T) == 4 ? 12582912. : 6755399441055744.;
  return mul_add(x, factor, ROUNDER) - ROUNDER;
}

// exp(x), with a mantissa in about [0.7, 1.42].
template <class T>
INLINE Wide<T> exp_parts(T x) {
  // ln 2 in two pieces; the first is short, so that its product with the exponent is exact.
  constexpr T LN2_HIGH = sizeof(T) == 4 ? 0.693359375 : 0x1.62e42f8p-1;
  constexpr T LN2_LOW = sizeof(T) == 4 ? -0.00021219444005469057 : 1.2996506893889889e-08;
  T exponent = rounded_product(x, T(LOG2E));
  T rest = mul_add(exponent, -LN2_LOW, mul_add(exponent, -LN2_HIGH, x));
  return {mul_add(rest, mul_add(rest, exp_curvature(rest), T(1)), T(1)), exponent};
}

// Beyond this magnitude exp is 0 or infinite.
template <class T>
INLINE T exp_limit() { return sizeof(T) == 4 ? 104 : 746; }

template <class T>
INLINE T exp_nonpositive(T x) {
  Wide<T> parts = exp_parts(most(x, -exp_limit<T>()));
  return parts.mantissa * power_of_two(parts.exponent);
}

template <class T>
INLINE T vexp(T x) {
  Wide<T> parts = exp_parts(least(most(x, -exp_limit<T>()), exp_limit<T>()));
  // In two steps, since the power alone can overflow where the result does not.
  T half = rounded_product(parts.exponent, T(0.5));
  return parts.mantissa * power_of_two(half) * power_of_two(parts.exponent - half);
}

// Where exp(-x) overflows, the true result is subnormal.
template <class T>
INLINE T vsigmoid(T x) { return 1 / (vexp(-x) + 1); }

INLINE float vtanh(float x) { return tanhf(x); }
INLINE double vtanh(double x) { return tanh(x); }

// The functions below go by a float32's bits, since its arithmetic takes a subnormal for zero.
template <class T>
INLINE T vrelu(T x) { return ordinal(x) < 0 ? 0 : x; }

INLINE float vabs(float x) { return __uint_as_float(__float_as_uint(x) & 0x7fffffff); }
INLINE double vabs(double x) { return fabs(x); }

// Such a value is its ordinal times 2^-149.
INLINE bool is_subnormal(float x) { return ordinal(x) != 0 && ordinal(vabs(x)) < 0x800000; }

INLINE float vlog(float x) { return is_subnormal(x) ? logf(float(ordinal(x))) - float(149 * LN2) : logf(x); }
INLINE double vlog(double x) { return log(x); }

INLINE float vsqrt(float x) { return is_subnormal(x) ? sqrtf(float(2 * ordinal(x))) * 0x1p-75f : sqrtf(x); }
INLINE double vsqrt(double x) { return sqrt(x); }
