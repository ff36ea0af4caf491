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
  const int64_t* frame_starts;
  int64_t frame_step;
  const int64_t* frame_offsets;
  const int64_t* labels;
  const int64_t* label_offsets;
  int64_t sequences, classes, blank;
  int refuse_probabilities, optional_last;
} CtcBatch;

enum { WILDCARD = -1 };

// What a script adds to its CtcBatch.
typedef struct {
  const int64_t *word_offsets, *reading_offsets, *label_offsets;
  const uint8_t* needs_blank;
  const double *skip_costs, *opening_costs, *cutting_costs, *free_costs, *wildcard_costs;
  int64_t delimiter;
} ScriptBatch;

typedef struct {
  const int64_t *offsets, *out_offsets;
  int64_t sequences, win, stride, first;
} Windows;

enum { SCALED_INT8, SCALED_UINT8, SCALED_INT32 };

typedef struct {
  void* integers;
  int type;
  const int64_t* offsets;
  const double* scales;
  int64_t sequences, channels;
} Scaled;

// The number of the widest build that this processor runs: 0 baseline, 1 AVX2, 2 AVX-512.
int widest_build(void);

// Each kernel is listed once, for both its declaration here and its definition in kernels.cpp.
#define UNARY(KERNEL, name, T, suffix) \
  KERNEL(void, name, T, suffix, (T* out, const T* x, int64_t count), (out, x, count))
#define BINARY(KERNEL, name, T, suffix) \
  KERNEL(void, name, T, suffix, (T* out, const T* x, const T* y, int64_t count), (out, x, y, count))
#define WITH_NUMBER(KERNEL, name, T, suffix) \
  KERNEL(void, name, T, suffix, (T* out, const T* x, T number, int64_t count), (out, x, number, count))
#define SEGMENTED(KERNEL, name, T, suffix)                                             \
  KERNEL(void, name, T, suffix, (T* out, const T* x, const int64_t* offsets, int64_t segments), \
         (out, x, offsets, segments))
#define SOFTMAX_SUMS(KERNEL, name, T, suffix)                                                        \
  KERNEL(void, name, T, suffix, (double* out, const T* x, const int64_t* offsets, int64_t segments), \
         (out, x, offsets, segments))
#define REDUCTION(KERNEL, name, T, suffix)                                                      \
  KERNEL(void, name, T, suffix,                                                                 \
         (double* out, const T* x, const int64_t* offsets, int64_t sequences, int64_t channels), \
         (out, x, offsets, sequences, channels))

#define FLOAT_KERNELS(KERNEL, T, suffix)                                                          \
  BINARY(KERNEL, vmul, T, suffix)                                                                 \
  BINARY(KERNEL, vadd, T, suffix)                                                                 \
  BINARY(KERNEL, vaddrelu, T, suffix)                                                             \
  BINARY(KERNEL, vsub, T, suffix)                                                                 \
  BINARY(KERNEL, vdiv, T, suffix)                                                                 \
  BINARY(KERNEL, vmaximum, T, suffix)                                                             \
  BINARY(KERNEL, vminimum, T, suffix)                                                             \
  KERNEL(void, vclip, T, suffix, (T* out, const T* x, T low, T high, int64_t count),              \
         (out, x, low, high, count))                                                              \
  WITH_NUMBER(KERNEL, vleaky_relu, T, suffix)                                                     \
  WITH_NUMBER(KERNEL, velu, T, suffix)                                                            \
  WITH_NUMBER(KERNEL, vscal, T, suffix)                                                           \
  WITH_NUMBER(KERNEL, vaddbias, T, suffix)                                                        \
  UNARY(KERNEL, vrelu, T, suffix)                                                                 \
  UNARY(KERNEL, videntity, T, suffix)                                                             \
  UNARY(KERNEL, vexp, T, suffix)                                                                  \
  UNARY(KERNEL, vsigmoid, T, suffix)                                                              \
  UNARY(KERNEL, vtanh, T, suffix)                                                                 \
  UNARY(KERNEL, vgelu, T, suffix)                                                                 \
  UNARY(KERNEL, vgelu_tanh, T, suffix)                                                            \
  UNARY(KERNEL, vsilu, T, suffix)                                                                 \
  UNARY(KERNEL, vsoftplus, T, suffix)                                                             \
  UNARY(KERNEL, vlog_sigmoid, T, suffix)                                                          \
  UNARY(KERNEL, vlog, T, suffix)                                                                  \
  UNARY(KERNEL, vabs, T, suffix)                                                                  \
  UNARY(KERNEL, vsqrt, T, suffix)                                                                 \
  REDUCTION(KERNEL, reduce_sum, T, suffix)                                                        \
  REDUCTION(KERNEL, reduce_max, T, suffix)                                                        \
  REDUCTION(KERNEL, reduce_min, T, suffix)                                                        \
  SEGMENTED(KERNEL, softmax, T, suffix)                                                           \
  SEGMENTED(KERNEL, log_softmax, T, suffix)                                                       \
  SOFTMAX_SUMS(KERNEL, log_sum_exp, T, suffix)                                                    \
  SOFTMAX_SUMS(KERNEL, entropy, T, suffix)                                                        \
  KERNEL(void, extremes, T, suffix,                                                               \
         (double* low, double* high, const T* x, const int64_t* offsets, int64_t sequences,       \
          int64_t channels),                                                                      \
         (low, high, x, offsets, sequences, channels))                                            \
  KERNEL(void, quantize, T, suffix, (const Scaled* scaled, const T* x, int round_down),           \
         (*scaled, x, round_down))                                                                \
  KERNEL(void, dequantize, T, suffix, (const Scaled* scaled, T* x), (*scaled, x))                 \
  /* `gradient` is NULL for the loss alone. The scratch functions give the bytes to provide. */   \
  KERNEL(void, ctc, T, suffix,                                                                    \
         (double* loss, int8_t* status, T* gradient, const CtcBatch* batch, void* scratch),       \
         (loss, status, gradient, *batch, scratch))                                               \
  KERNEL(int64_t, ctc_scratch, T, suffix, (const CtcBatch* batch, int with_gradient),             \
         (*batch, with_gradient))                                                                 \
  KERNEL(void, ctc_align, T, suffix,                                                              \
         (double* score, int8_t* status, int64_t* spans, double* means, const CtcBatch* batch,    \
          void* scratch),                                                                         \
         (score, status, spans, means, *batch, scratch))                                          \
  KERNEL(int64_t, align_scratch, T, suffix, (const CtcBatch* batch), (*batch))                    \
  KERNEL(void, ctc_script, T, suffix,                                                             \
         (double* score, double* gap, int8_t* status, int64_t* spans, double* means,              \
          double* lost, uint8_t* is_unscripted, const CtcBatch* rows, const ScriptBatch* batch,   \
          void* scratch),                                                                         \
         (score, gap, status, spans, means, lost, is_unscripted, *rows, *batch, scratch))         \
  KERNEL(int64_t, script_scratch, T, suffix, (const CtcBatch* rows, const ScriptBatch* batch),    \
         (*rows, *batch))                                                                         \
  KERNEL(void, ctc_argmax, T, suffix, (int64_t* best, int8_t* status, const CtcBatch* batch),     \
         (best, status, *batch))

// `ctc` and `ctc_scratch` for float16 logits, which are computed in float32.
#define FLOAT16_KERNELS(KERNEL)                                                                 \
  KERNEL(void, ctc, Float16, float16,                                                           \
         (double* loss, int8_t* status, float* gradient, const CtcBatch* batch, void* scratch), \
         (loss, status, gradient, *batch, scratch))                                             \
  KERNEL(int64_t, ctc_scratch, Float16, float16, (const CtcBatch* batch, int with_gradient),    \
         (*batch, with_gradient))

#define INTEGER_KERNELS(KERNEL, T, suffix)                                                      \
  KERNEL(void, enumerate, T, suffix, (T* out, const T* in, const Windows* windows, T pad),      \
         (out, in, *windows, pad))                                                              \
  KERNEL(void, hash_windows, T, suffix,                                                         \
         (uint64_t* out, const T* in, const Windows* windows, int is_signed, uint64_t buckets), \
         (out, in, *windows, is_signed, buckets))

#define ALL_KERNELS(KERNEL)                 \
  FLOAT_KERNELS(KERNEL, float, float32)     \
  FLOAT_KERNELS(KERNEL, double, float64)    \
  FLOAT16_KERNELS(KERNEL)                   \
  INTEGER_KERNELS(KERNEL, uint8_t, uint8)   \
  INTEGER_KERNELS(KERNEL, uint16_t, uint16) \
  INTEGER_KERNELS(KERNEL, uint32_t, uint32) \
  INTEGER_KERNELS(KERNEL, uint64_t, uint64)

#define DECLARE(Result, name, T, suffix, parameters, arguments) Result name##_##suffix parameters;
ALL_KERNELS(DECLARE)

#ifdef __cplusplus
#pragma GCC visibility pop
}
#endif
#endif
