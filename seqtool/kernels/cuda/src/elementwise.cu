// One op graph at every position of some arrays. The launcher defines the type T, THREADS, PACKS (for
// each thread) and these:
//   PARAMETERS  the kernel's: a pointer for each input, and a double for each constant
//   INPUTS      the names of those pointers, and OPERANDS their number
//   STATEMENTS  which return the result from the constants and from x[i], the value of input i
#include "activations.cuh"

KERNEL(THREADS) elementwise(T* out, i64 count, PARAMETERS) {
  using P = Pack<T>;
  constexpr int TILE = THREADS * PACKS * P::SIZE;
  const T* const inputs[] = {INPUTS};
  const auto apply = [&](const T (&x)[OPERANDS]) -> T { STATEMENTS };
  const i64 start = i64(blockIdx.x) * TILE;
  u64 addresses = u64(out);
#pragma unroll
  for (int k = 0; k < OPERANDS; k++) addresses |= u64(inputs[k]);
  T x[OPERANDS];
  if (addresses % sizeof(P) || start + TILE > count) {
#pragma unroll 1
    for (i64 i = start + threadIdx.x; i < least(count, start + TILE); i += THREADS) {
#pragma unroll
      for (int k = 0; k < OPERANDS; k++) x[k] = inputs[k][i];
      out[i] = apply(x);
    }
    return;
  }
  // Every load is in flight before the first is used.
  P packs[PACKS][OPERANDS];
#pragma unroll
  for (int p = 0; p < PACKS; p++) {
#pragma unroll
    for (int k = 0; k < OPERANDS; k++) packs[p][k] = reinterpret_cast<const P*>(inputs[k] + start)[p * THREADS + threadIdx.x];
  }
#pragma unroll
  for (int p = 0; p < PACKS; p++) {
    P result;
#pragma unroll
    for (int i = 0; i < P::SIZE; i++) {
#pragma unroll
      for (int k = 0; k < OPERANDS; k++) x[k] = packs[p][k].values[i];
      result.values[i] = apply(x);
    }
    result.store(out + start + (p * THREADS + threadIdx.x) * P::SIZE);
  }
}
