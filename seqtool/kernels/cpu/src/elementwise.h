// Functions of one or two arrays, value by value. `out` may be one of the inputs.
#pragma once

#include "functions.h"

template <class T, class Function, class... Inputs>
INLINE void map(T* out, int64_t count, Function function, const Inputs*... inputs) {
  // A short head brings the stores onto cache lines: a store across two costs twice as much.
  int64_t head = least(count, -uintptr_t(out) % VECTOR_BYTES / sizeof(T));
  if (head) {
    Tail<T> place{0, head};
    place.put(out, function(place.get(inputs)...));
  }
  for_vectors<T>(count - head, [&](auto place) ALWAYS {
    place.put(out + head, function(place.get(inputs + head)...));
  });
}

template <class V>
INLINE V relu(V x) { return max(V{}, x); }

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
