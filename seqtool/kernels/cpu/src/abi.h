// The C interface of the vector kernels. The build reads this file for cffi too, through the
// preprocessor. Callers own all memory; kernels hold no state. seqtool/kernels/reference.py says
// what each kernel computes.
#ifndef SEQTOOL_ABI_H
#define SEQTOOL_ABI_H

#ifdef __cplusplus
#include <stdint.h>
extern "C" {
#pragma GCC visibility push(default)
#endif

enum { CTC_OK, CTC_BAD_LABEL, CTC_BAD_LOGIT, CTC_PROBABILITIES };

typedef struct {
  const void* logits;
  const int64_t* frame_offsets;
  const int64_t* labels;
  const int64_t* label_offsets;
  int64_t sequences, classes, blank;
  int refuse_probabilities, optional_last;
} CtcBatch;

// The number of the widest build that this processor runs: 0 baseline, 1 AVX2, 2 AVX-512.
int widest_build(void);

// Each kernel is listed once, as (name, parameters, arguments), for both its declaration here and
// its definition in kernels.cpp.
#define UNARY(KERNEL, name, T, suffix) \
  KERNEL(name, suffix, (T* out, const T* x, int64_t count), (out, x, count))
#define BINARY(KERNEL, name, T, suffix) \
  KERNEL(name, suffix, (T* out, const T* x, const T* y, int64_t count), (out, x, y, count))
#define WITH_NUMBER(KERNEL, name, T, suffix) \
  KERNEL(name, suffix, (T* out, const T* x, T number, int64_t count), (out, x, number, count))
#define SEGMENTED(KERNEL, name, T, suffix)                                             \
  KERNEL(name, suffix, (T* out, const T* x, const int64_t* offsets, int64_t segments), \
         (out, x, offsets, segments))

#define FLOAT_KERNELS(KERNEL, T, suffix)                                                    \
  BINARY(KERNEL, vmul, T, suffix)                                                           \
  BINARY(KERNEL, vadd, T, suffix)                                                           \
  BINARY(KERNEL, vaddrelu, T, suffix)                                                       \
  BINARY(KERNEL, vsub, T, suffix)                                                           \
  WITH_NUMBER(KERNEL, vscal, T, suffix)                                                     \
  WITH_NUMBER(KERNEL, vaddbias, T, suffix)                                                  \
  UNARY(KERNEL, vrelu, T, suffix)                                                           \
  UNARY(KERNEL, videntity, T, suffix)                                                       \
  UNARY(KERNEL, vexp, T, suffix)                                                            \
  UNARY(KERNEL, vsigmoid, T, suffix)                                                        \
  UNARY(KERNEL, vtanh, T, suffix)                                                           \
  SEGMENTED(KERNEL, softmax, T, suffix)                                                     \
  SEGMENTED(KERNEL, log_softmax, T, suffix)                                                 \
  KERNEL(ctc, suffix,                                                                       \
         (double* loss, int8_t* status, T* gradient, const CtcBatch* batch, void* scratch), \
         (loss, status, gradient, *batch, scratch))

#define INTEGER_KERNELS(KERNEL, T, suffix)                                         \
  KERNEL(enumerate, suffix,                                                        \
         (T* out, const T* in, const int64_t* offsets, const int64_t* out_offsets, \
          int64_t sequences, int64_t win, T pad),                                  \
         (out, in, offsets, out_offsets, sequences, win, pad))

#define ALL_KERNELS(KERNEL)                 \
  FLOAT_KERNELS(KERNEL, float, float32)     \
  FLOAT_KERNELS(KERNEL, double, float64)    \
  INTEGER_KERNELS(KERNEL, uint8_t, uint8)   \
  INTEGER_KERNELS(KERNEL, uint16_t, uint16) \
  INTEGER_KERNELS(KERNEL, uint32_t, uint32) \
  INTEGER_KERNELS(KERNEL, uint64_t, uint64)

#define DECLARE(name, suffix, parameters, arguments) void name##_##suffix parameters;
ALL_KERNELS(DECLARE)

// Bytes of scratch memory that `ctc` needs. Its `gradient` is NULL for the loss alone.
int64_t ctc_scratch_float32(const CtcBatch* batch, int with_gradient);
int64_t ctc_scratch_float64(const CtcBatch* batch, int with_gradient);

#ifdef __cplusplus
#pragma GCC visibility pop
}
#endif
#endif
