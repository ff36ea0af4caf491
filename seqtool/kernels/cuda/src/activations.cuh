// GELU, SiLU, softplus, leaky ReLU, ELU and bounds. The first three are relu(x) plus or minus a
// small term that depends only on |x|, which keeps the negative tail accurate.
#include "functions.cuh"

INLINE float scaled_erfc(float x) { return erfcxf(x); }
INLINE double scaled_erfc(double x) { return erfcx(x); }
INLINE float log_one_plus(float x) { return log1pf(x); }
INLINE double log_one_plus(double x) { return log1p(x); }
INLINE float exp_less_one(float x) { return expm1f(x); }
INLINE double exp_less_one(double x) { return expm1(x); }

// value * exp(power), also where the exponential alone would underflow. The power is a float64,
// since rounding it to float32 near -87 would cost 4e-6 of the result.
template <class T>
INLINE T times_exp(T value, double power) {
  const Wide<T> parts = exp_parts(T(power));
  const T half = rounded_product(parts.exponent, T(0.5)), lost = T(power - T(power));
  return value * mul_add(parts.mantissa, lost, parts.mantissa) * power_of_two(half) * power_of_two(parts.exponent - half);
}

// size * sigmoid(power), for a power of at most 0.
template <class T>
INLINE T times_sigmoid(T size, double power) { return times_exp(size / (1 + exp_nonpositive(T(power))), power); }

// Beyond each limit on the size, the small term is 0.
template <class T>
INLINE T vsilu(T x) {
  const T size = least(vabs(x), T(760));
  return vrelu(x) - times_sigmoid(size, -size);
}

template <class T>
INLINE T vgelu_tanh(T x) {
  const double size = least(vabs(x), T(23));
  return vrelu(x) - times_sigmoid(T(size), -1.5957691216057308 * size * (1 + 0.044715 * size * size));
}

template <class T>
INLINE T vgelu(T x) {
  const T size = least(vabs(x), T(39));
  return vrelu(x) - times_exp(size * scaled_erfc(size * T(0.7071067811865476)) / 2, -0.5 * size * size);
}

template <class T>
INLINE T vsoftplus(T x) { return vrelu(x) + log_one_plus(exp_nonpositive(-vabs(x))); }

template <class T>
INLINE T vlog_sigmoid(T x) { return -vsoftplus(-x); }

template <class T>
INLINE T vleaky_relu(T x, T alpha) { return x < 0 ? (alpha == 0 ? 0 : x * alpha) : x; }

template <class T>
INLINE T velu(T x, T alpha) { return x < 0 ? alpha * exp_less_one(x) : x; }

template <class T>
INLINE T vmaximum(T x, T y) { return y > x || y != y ? y : x; }

template <class T>
INLINE T vminimum(T x, T y) { return y < x || y != y ? y : x; }
