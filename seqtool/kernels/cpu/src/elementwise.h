// Functions of one or two arrays, value by value. `out` may be one of the inputs.
#pragma once

#include "activations.h"

template <class T, class Function, class... Inputs>
INLINE void map(T* out, int64_t count, Function function, const Inputs*... inputs) {
  // A short head brings the stores onto cache lines: a store across two costs twice as much.
  int64_t head = least(count, -uintptr_t(out) % VECTOR_BYTES / sizeof(T));
  if (head) {
    Tail<T> place{0, head};
    place.put(out, function(place.get(inputs)...));
  }
  // Independent vectors, side by side, hide the latency of a long polynomial.
  constexpr int ABREAST = VECTOR_BYTES == 64 ? 8 : 4, N = LANES<T>;
  int64_t at = head;
  for (; at + ABREAST * N <= count; at += ABREAST * N) {
    Vec<T> results[ABREAST];
#pragma GCC unroll 8
    for (int i = 0; i < ABREAST; i++) results[i] = function(load<T>(inputs + at + i * N)...);
#pragma GCC unroll 8
    for (int i = 0; i < ABREAST; i++) store(out + at + i * N, results[i]);
  }
  for_vectors<T>(count - at, [&](auto place) ALWAYS {
    place.put(out + at, function(place.get(inputs + at)...));
  });
}

template <class T>
static void vmul(T* out, const T* x, const T* y, int64_t count) {
  map(out, count, [](Vec<T> a, Vec<T> b) { return a * b; }, x, y);
}
template <class T>
static void vadd(T* out, const T* x, const T* y, int64_t count) {
  map(out, count, [](Vec<T> a, Vec<T> b) { return a + b; }, x, y);
}
template <class T>
static void vaddrelu(T* out, const T* x, const T* y, int64_t count) {
  map(out, count, [](Vec<T> a, Vec<T> b) { return relu(a + b); }, x, y);
}
template <class T>
static void vsub(T* out, const T* x, const T* y, int64_t count) {
  map(out, count, [](Vec<T> a, Vec<T> b) { return a - b; }, x, y);
}
template <class T>
static void vdiv(T* out, const T* x, const T* y, int64_t count) {
  map(out, count, [](Vec<T> a, Vec<T> b) { return a / b; }, x, y);
}
template <class T>
static void vmaximum(T* out, const T* x, const T* y, int64_t count) {
  map(out, count, [](Vec<T> a, Vec<T> b) { return b == b ? max(b, a) : b; }, x, y);
}
template <class T>
static void vminimum(T* out, const T* x, const T* y, int64_t count) {
  map(out, count, [](Vec<T> a, Vec<T> b) { return b == b ? min(b, a) : b; }, x, y);
}
template <class T>
static void vclip(T* out, const T* x, T low, T high, int64_t count) {
  map(out, count, [=](Vec<T> a) { return min(splat(high), max(splat(low), a)); }, x);
}
template <class T>
static void vscal(T* out, const T* x, T factor, int64_t count) {
  map(out, count, [=](Vec<T> a) { return a * factor; }, x);
}
template <class T>
static void vaddbias(T* out, const T* x, T bias, int64_t count) {
  map(out, count, [=](Vec<T> a) { return a + bias; }, x);
}
template <class T>
static void vrelu(T* out, const T* x, int64_t count) {
  map(out, count, [](Vec<T> a) { return relu(a); }, x);
}
template <class T>
static void videntity(T* out, const T* x, int64_t count) {
  map(out, count, [](Vec<T> a) { return a; }, x);
}
template <class T>
static void vexp(T* out, const T* x, int64_t count) {
  FlushSubnormals flush;
  map(out, count, [](Vec<T> a) ALWAYS { return exp(a); }, x);
}
template <class T>
static void vsigmoid(T* out, const T* x, int64_t count) {
  FlushSubnormals flush;
  map(out, count, [](Vec<T> a) ALWAYS { return sigmoid(a); }, x);
}
template <class T>
static void vtanh(T* out, const T* x, int64_t count) {
  FlushSubnormals flush;
  map(out, count, [](Vec<T> a) ALWAYS { return tanh(a); }, x);
}
template <class T>
static void vgelu(T* out, const T* x, int64_t count) {
  FlushSubnormals flush;
  map(out, count, [](Vec<T> a) ALWAYS { return gelu(a); }, x);
}
template <class T>
static void vgelu_tanh(T* out, const T* x, int64_t count) {
  FlushSubnormals flush;
  map(out, count, [](Vec<T> a) ALWAYS { return gelu_tanh(a); }, x);
}
template <class T>
static void vsilu(T* out, const T* x, int64_t count) {
  FlushSubnormals flush;
  map(out, count, [](Vec<T> a) ALWAYS { return silu(a); }, x);
}
template <class T>
static void vsoftplus(T* out, const T* x, int64_t count) {
  FlushSubnormals flush;
  map(out, count, [](Vec<T> a) ALWAYS { return softplus(a); }, x);
}
template <class T>
static void vlog_sigmoid(T* out, const T* x, int64_t count) {
  FlushSubnormals flush;
  map(out, count, [](Vec<T> a) ALWAYS { return log_sigmoid(a); }, x);
}
template <class T>
static void vleaky_relu(T* out, const T* x, T alpha, int64_t count) {
  if (alpha == 0) return vrelu(out, x, count);  // 0 * -inf would be NaN.
  map(out, count, [=](Vec<T> a) { return a < 0 ? a * alpha : a; }, x);
}
template <class T>
static void velu(T* out, const T* x, T alpha, int64_t count) {
  FlushSubnormals flush;
  map(out, count, [=](Vec<T> a) ALWAYS { return elu(a, alpha); }, x);
}
template <class T>
static void vlog(T* out, const T* x, int64_t count) {
  map(out, count, [](Vec<T> a) ALWAYS { return logarithm(a); }, x);
}
template <class T>
static void vabs(T* out, const T* x, int64_t count) {
  map(out, count, [](Vec<T> a) ALWAYS { return magnitude(a); }, x);
}
template <class T>
static void vsqrt(T* out, const T* x, int64_t count) {
  map(out, count, [](Vec<T> a) ALWAYS { return square_root(a); }, x);
}
