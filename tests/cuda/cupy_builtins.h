// What CuPy's own kernels need of CUDA beyond `threads.h`.
#undef fmax
#undef fmaxf
#undef __shfl_xor_sync
#undef __shfl_up_sync
#include <stddef.h>

#include <algorithm>
#include <cmath>

#define __host__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __popcll __builtin_popcountll
#define __float_as_int emulator::bits_as<int, float>
// These also name the width, which is the warp's.
#define __shfl_xor_sync(lanes, value, bits, ...) emulator::shuffle(value, threadIdx.x % 32 ^ (bits), __LINE__)
#define __shfl_up_sync(lanes, value, by, ...) emulator::shuffle(value, threadIdx.x % 32 - (by), __LINE__)
#define __syncwarp(...) emulator::ballot(false, __LINE__)

using std::isinf, std::isnan, std::max, std::min, std::signbit;

template <class T, class Value>
static T atomicCAS(T* at, T expected, Value value) {
  return atomicExch(at, *at == expected ? T(value) : *at);
}
