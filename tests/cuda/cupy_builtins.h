// What CuPy's own kernels need of CUDA beyond `threads.h`.
#undef fmax
#undef fmaxf
#include <stddef.h>

#include <algorithm>
#include <cmath>

#define __host__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __popcll __builtin_popcountll
#define __float_as_int emulator::bits_as<int, float>
#define __syncwarp(...) emulator::ballot(false, __LINE__)

using std::isinf, std::isnan, std::max, std::min, std::signbit;

template <class T, class Value>
static T atomicCAS(T* at, T expected, Value value) {
  return atomicExch(at, *at == expected ? T(value) : *at);
}
