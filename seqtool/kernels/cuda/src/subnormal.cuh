// Conversions and comparisons that keep float32 subnormals. CuPy compiles with -ftz=true, under which
// the plain ones take those for zero. An instruction written out in PTX is not given that flag.
#include "base.cuh"

INLINE double widened(double x) { return x; }
INLINE double exactly_larger(double a, double b) { return fmax(a, b); }
INLINE void narrow(double& to, double x) { to = x; }

#ifdef __CUDA_ARCH__
INLINE double widened(float x) {
  double wide;
  asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(x));
  return wide;
}
INLINE float exactly_larger(float a, float b) {
  asm("max.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
INLINE void narrow(float& to, double x) { asm("cvt.rn.f32.f64 %0, %1;" : "=f"(to) : "d"(x)); }
#else
INLINE double widened(float x) { return x; }
INLINE float exactly_larger(float a, float b) { return fmaxf(a, b); }
INLINE void narrow(float& to, double x) { to = float(x); }
#endif

template <class Bits>
INLINE Bits ordinal_of_bits(Bits bits, Bits infinite) {
  constexpr Bits UNSIGNED = Bits((u64(1) << (8 * sizeof(Bits) - 1)) - 1);
  const Bits magnitude = bits & UNSIGNED;
  return magnitude > infinite ? UNSIGNED : bits < 0 ? -magnitude : magnitude;
}

// An integer that sorts as the value does: its magnitude's bits, with its sign. NaN is above all.
INLINE int ordinal(float x) { return ordinal_of_bits(int(__float_as_uint(x)), 0x7f800000); }
INLINE i64 ordinal(double x) { return ordinal_of_bits<i64>(__double_as_longlong(x), 0x7ff0000000000000); }
