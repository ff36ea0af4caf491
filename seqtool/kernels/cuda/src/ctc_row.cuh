// One CTC problem and its checks. Every thread of a block calls each of these, and gets one answer.
#include "functions.cuh"
#include "subnormal.cuh"

// CtcStatus of contract.py.
enum Status : signed char { OK, BAD_LABEL, BAD_LOGIT, PROBABILITIES };

// Either int32 or int64. They are read so seldom that a branch costs less than a second kernel would.
struct Labels {
  const char* bytes;
  i64 width;

  INLINE Labels from(i64 first) const { return {bytes + first * width, width}; }
  INLINE i64 operator[](i64 i) const {
    return width == 4 ? reinterpret_cast<const int*>(bytes)[i] : reinterpret_cast<const i64*>(bytes)[i];
  }
};

// `Count` is the type of its sizes and positions.
template <class In, class Count = i64>
struct Row {
  const In *logits, *peaks;
  Labels labels;
  Count frames, classes, length, blank;
  Count required;  // Labels that a path must emit: all, or all but an optional last one.

  INLINE double emission(i64 t, i64 label) const { return widened(logits[t * classes + label]) - widened(peaks[t]); }

  // It has a barrier, which also keeps a block's row from the last one's scratch until that is free.
  INLINE Status status(bool has_bad_logit, bool refuse_probabilities) const {
    if (!labels_fit()) return BAD_LABEL;
    if (has_bad_logit) return BAD_LOGIT;
    return refuse_probabilities && looks_like_probabilities() ? PROBABILITIES : OK;
  }

  // The sum of a value for each frame, in an order that the size of the block does not change.
  INLINE double sum_over_frames(const double* values) const {
    double sum = 0;
#pragma unroll 4
    for (i64 t = lane(); t < frames; t += WARP) sum += values[t];
    for (int step = WARP / 2; step; step /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, step);
    return sum;
  }

  // The positions that a path can be in after t frames, and still finish. Position i holds label i
  // and the blank before it; a last position holds the final blank.
  INLINE Count band_first(Count t) const { return most<Count>(0, required - 1 - (frames - t)); }
  INLINE Count band_last(Count t) const { return least(length, t); }

 private:
  // With no classes the width is unknown, and there are no frames to index.
  INLINE bool labels_fit() const {
    bool bad = false;
    for (i64 i = threadIdx.x; i < length; i += blockDim.x)
      bad |= labels[i] < 0 || labels[i] == blank || (labels[i] >= classes && classes);
    return !__syncthreads_or(bad);
  }

  // Logits give themselves away within the first few values.
  INLINE bool looks_like_probabilities() const {
    bool any = false;
    for (i64 start = 0; start < frames; start += blockDim.x) {
      const i64 t = start + threadIdx.x;
      const bool fits = t < frames && is_distribution(t);
      if (__syncthreads_or(t < frames && !fits && !is_padding(t))) return false;
      any |= fits;
    }
    return __syncthreads_or(any);
  }

  // As `are_distributions` of contract.py.
  INLINE bool is_distribution(i64 t) const {
    if (!(widened(peaks[t]) <= 1.01)) return false;
    double sum = 0;
    for (i64 c = 0; c < classes; c++) {
      const double value = widened(logits[t * classes + c]);
      if (!(value >= -0.01)) return false;
      sum += value;
    }
    return fabs(sum - 1) <= (classes < 10 ? 0.05 : classes > 100 ? 0.5 : 0.005 * classes);
  }

  INLINE bool is_padding(i64 t) const {
    for (i64 c = 0; c < classes; c++)
      if (widened(logits[t * classes + c]) != widened(peaks[t])) return false;
    return classes > 1;
  }
};
