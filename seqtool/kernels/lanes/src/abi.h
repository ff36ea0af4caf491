// The C interface of argmax and cumsum. The build reads this file for cffi too, through the
// preprocessor. Callers own all memory.
#ifndef SEQTOOL_LANES_ABI_H
#define SEQTOOL_LANES_ABI_H

#ifdef __cplusplus
#include <stdint.h>
extern "C" {
#pragma GCC visibility push(default)
#endif

enum Type { FLOAT32, FLOAT64, INT64, UINT64 };

// Value k of lane i is values[starts[i] + k * strides[i]].
typedef struct {
  const void* values;
  enum Type type;
  const int64_t *starts, *lengths, *strides;
  int64_t count;
} Lanes;

// Each lane's first NaN, or else its first maximum. 0 if it is empty.
void lane_argmax(int64_t* out, const Lanes* lanes);
// `out` is laid out like the values: as float64 for floats, and as 64-bit integers that wrap.
void lane_cumsum(void* out, const Lanes* lanes);

#ifdef __cplusplus
#pragma GCC visibility pop
}
#endif
#endif
