// Probabilities of almost unlimited range: a mantissa with an exponent of its own.
#include "functions.cuh"

// An exponent at or below this is a zero. Some dozens of them still add up to a finite number.
template <class T>
INLINE T zero_exponent() { return sizeof(T) == 4 ? -1e30 : -1e306; }

template <class T>
INLINE Wide<T> wide_zero() { return {1, zero_exponent<T>()}; }

template <class T>
INLINE bool is_zero(Wide<T> a) { return a.exponent <= zero_exponent<T>(); }

template <class T>
INLINE Wide<T> select(bool flag, Wide<T> yes, Wide<T> no) {
  return {flag ? yes.mantissa : no.mantissa, flag ? yes.exponent : no.exponent};
}

template <class T>
INLINE Wide<T> operator+(Wide<T> a, Wide<T> b) {
  const bool a_leads = a.exponent >= b.exponent;
  const Wide<T> top = select(a_leads, a, b), other = select(a_leads, b, a);
  return {mul_add(other.mantissa, power_of_two(other.exponent - top.exponent), top.mantissa), top.exponent};
}

template <class T>
INLINE Wide<T> operator*(Wide<T> a, Wide<T> b) { return {a.mantissa * b.mantissa, a.exponent + b.exponent}; }

// Moves the mantissa's own exponent bits into the exponent. It rounds nothing.
template <class T>
INLINE Wide<T> renormalise(Wide<T> a) {
  T own;
  if constexpr (sizeof(T) == 4) own = int(__float_as_uint(a.mantissa) >> 23) - 127;
  else own = int(__double_as_longlong(a.mantissa) >> 52) - 1023;
  return {a.mantissa * power_of_two(-own), larger(a.exponent + own, zero_exponent<T>())};
}

template <class T>
INLINE double wide_log(Wide<T> a) {
  return is_zero(a) ? -infinity<double>() : log(double(a.mantissa)) + a.exponent * LN2;
}

// exp(x) for x <= 0, -inf included.
template <class T>
INLINE Wide<T> wide_exp(T x) {
  // Below this a mantissa would be less than the rounding of x itself.
  constexpr T FAR = -T(i64(1) << (sizeof(T) == 4 ? 20 : 49));
  const Wide<T> parts = exp_parts(larger(x, FAR));
  return {parts.mantissa, x < FAR ? larger(x * T(LOG2E), zero_exponent<T>()) : parts.exponent};
}

// The value of the lane below, or above, in the warp. Past the warp's ends it is zero.
template <class T>
INLINE Wide<T> from_lane_below(Wide<T> a) {
  const Wide<T> got{__shfl_up_sync(ALL_LANES, a.mantissa, 1), __shfl_up_sync(ALL_LANES, a.exponent, 1)};
  return {got.mantissa, lane() == 0 ? zero_exponent<T>() : got.exponent};
}

template <class T>
INLINE Wide<T> from_lane_above(Wide<T> a) {
  const Wide<T> got{__shfl_down_sync(ALL_LANES, a.mantissa, 1), __shfl_down_sync(ALL_LANES, a.exponent, 1)};
  return {got.mantissa, lane() == WARP - 1 ? zero_exponent<T>() : got.exponent};
}
