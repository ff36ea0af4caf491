// One expression at every position of some arrays. The launcher defines the type T, EXPRESSION (in
// terms of x, y and number), OPERANDS (1 or 2), THREADS and PACKS (for each thread).
#include "functions.cuh"

INLINE T apply(T x, T y, T number) { return EXPRESSION; }

KERNEL(THREADS) elementwise(T* out, const T* x, const T* y, double number, i64 count) {
  using P = Pack<T>;
  constexpr int TILE = THREADS * PACKS * P::SIZE;
  const i64 start = i64(blockIdx.x) * TILE;
  const bool aligned = (u64(out) | u64(x) | u64(y)) % sizeof(P) == 0;
  if (!aligned || start + TILE > count) {
    for (i64 i = start + threadIdx.x; i < least(count, start + TILE); i += THREADS)
      out[i] = apply(x[i], OPERANDS > 1 ? y[i] : 0, T(number));
    return;
  }
  // Every load is in flight before the first is used.
  P xs[PACKS], ys[PACKS] = {};
#pragma unroll
  for (int p = 0; p < PACKS; p++) {
    xs[p] = reinterpret_cast<const P*>(x + start)[p * THREADS + threadIdx.x];
    if (OPERANDS > 1) ys[p] = reinterpret_cast<const P*>(y + start)[p * THREADS + threadIdx.x];
  }
#pragma unroll
  for (int p = 0; p < PACKS; p++) {
    P result;
#pragma unroll
    for (int i = 0; i < P::SIZE; i++) result.values[i] = apply(xs[p].values[i], ys[p].values[i], T(number));
    result.store(out + start + (p * THREADS + threadIdx.x) * P::SIZE);
  }
}
