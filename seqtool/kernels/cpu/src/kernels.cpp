// The one translation unit. setup.py compiles it into a library for each instruction set.
#include "abi.h"
#include "align.h"
#include "ctc.h"
#include "elementwise.h"
#include "enumerate.h"
#include "hashes.h"
#include "reduce.h"
#include "scaled.h"
#include "script.h"
#include "softmax.h"

#define DEFINE(Result, name, T, suffix, parameters, arguments) \
  Result name##_##suffix parameters { return name<T> arguments; }
ALL_KERNELS(DEFINE)

int widest_build(void) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
  bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return avx512 ? 2 : 1;
#else
  return 0;
#endif
}
