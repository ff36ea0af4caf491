// One CTC problem: its checks, its frames' softmax denominators, and the shape of its lattice.
#pragma once

#include "abi.h"
#include "arena.h"
#include "softmax.h"

// Longer rows are computed in float64, since float32's rounding would add up beyond the stated
// error. The choice looks at the row alone, so batching cannot change a result.
constexpr int64_t FLOAT32_FRAMES = 1024;

template <class In>
struct Row {
  const In* logits;
  const int64_t* labels;
  int64_t frames, classes, length, blank;
  int64_t stride;    // Values from one frame to the next, in the logits and in their gradient.
  int64_t required;  // Labels that a path must emit: all, or all but an optional last one.

  Row(const CtcBatch& batch, int64_t i)
      : logits(static_cast<const In*>(batch.logits) + batch.frame_starts[i] * batch.classes),
        labels(batch.labels + batch.label_offsets[i]),
        frames(batch.frame_offsets[i + 1] - batch.frame_offsets[i]),
        classes(batch.classes),
        length(batch.label_offsets[i + 1] - batch.label_offsets[i]),
        blank(batch.blank),
        stride(batch.frame_step * batch.classes),
        required(batch.optional_last && length ? length - 1 : length) {}

  const In* frame(int64_t t) const { return logits + t * stride; }

  // With no classes the width is unknown, and there are no frames to index.
  bool labels_fit(bool allow_wildcards) const {
    bool fit = true;
    for (int64_t i = 0; i < length; i++)
      fit &= labels[i] >= 0 ? labels[i] != blank && (labels[i] < classes || classes == 0)
                            : allow_wildcards && labels[i] == WILDCARD;
    return fit;
  }

  bool has_room() const {
    int64_t needed = required;
    for (int64_t i = 1; i < required; i++) needed += labels[i] == labels[i - 1];
    return needed <= frames;
  }

  // As `are_distributions` of contract.py.
  bool is_distribution(int64_t t) const {
    double sum = 0;
    for (int64_t c = 0; c < classes; c++) {
      const double value = frame(t)[c];
      if (!(value >= -0.01 && value <= 1.01)) return false;
      sum += value;
    }
    return __builtin_fabs(sum - 1) <= (classes < 10 ? 0.05 : classes > 100 ? 0.5 : 0.005 * classes);
  }

  bool is_padding(int64_t t) const {
    for (int64_t c = 1; c < classes; c++)
      if (double(frame(t)[c]) != double(frame(t)[0])) return false;
    return classes > 1 && __builtin_isfinite(double(frame(t)[0]));
  }

  bool looks_like_probabilities() const {
    bool any = false;
    for (int64_t t = 0; t < frames; t++) {
      if (is_distribution(t)) any = true;
      else if (!is_padding(t)) return false;
    }
    return any;
  }

  // Fills each frame's peak, its denominator sum(exp(x - peak)) if that is wanted, and its softmax if
  // WRITE. Returns the sum of the denominators' logs, or NaN if a frame is not a distribution.
  template <bool WRITE, class Real, class Peak>
  double log_denominators(Peak* peaks, In* softmax, double* denominators = nullptr) const {
    double total = 0;
    for (int64_t start = 0; start < frames; start += 16) {
      int64_t end = least(frames, start + 16);
      double product = 1;  // Sixteen sums of at most 2^63 each cannot overflow.
      for (int64_t t = start; t < end; t++) {
        Vec<Real> peak = peak_of<Real>(frame(t), classes);
        peaks[t] = peak[0];
        In* out = WRITE ? softmax + t * stride : nullptr;
        double denominator = softmax_denominator<WRITE, Real>(out, frame(t), classes, peak);
        if (denominators) denominators[t] = denominator;
        product *= denominator;
      }
      total += __builtin_log(product);
    }
    return total;
  }

  // As alignment needs them.
  double peaks_and_denominators(double* peaks, double* denominators) const {
    return frames <= FLOAT32_FRAMES ? log_denominators<false, In>(peaks, nullptr, denominators)
                                    : log_denominators<false, double>(peaks, nullptr, denominators);
  }
};

// Fills `status`. `solve(i, row)` gets each row that passes the checks, and says whether its logits
// were good.
template <class In, class Solve>
INLINE void for_good_rows(const CtcBatch& batch, int8_t* status, Solve solve, bool allow_wildcards = false) {
  for (int64_t i = 0; i < batch.sequences; i++) {
    Row<In> row(batch, i);
    if (!row.labels_fit(allow_wildcards)) status[i] = CTC_BAD_LABEL;
    else if (batch.refuse_probabilities && row.looks_like_probabilities()) status[i] = CTC_PROBABILITIES;
    else status[i] = solve(i, row) ? CTC_OK : CTC_BAD_LOGIT;
  }
}

template <class In, class Reserve>
INLINE int64_t largest_scratch(const CtcBatch& batch, Reserve reserve) {
  int64_t bytes = 0;
  for (int64_t i = 0; i < batch.sequences; i++) {
    Row<In> row(batch, i);
    Arena counting;
    if (row.frames) reserve(i, row, counting);
    bytes = most(bytes, counting.bytes_needed());
  }
  return bytes;
}

// Position i of the lattice holds label i and the blank before it; a last position holds the final
// blank. A frame's scores go into a table with a slot for each class that the row uses.
template <class In, class Real>
struct Lattice {
  static constexpr int N = LANES<Real>;

  struct Links {
    Vec<Int<Real>> slot;
    Vec<Int<Real>> may_skip;  // Negative where the label may directly follow the one before.
  };

  const Row<In>& row;
  int64_t vectors, table_size, slots = 0, blank_slot = 0;
  Links* links;
  int64_t* slot_class;
  int32_t* class_slot;

  Lattice(const Row<In>& row, Arena& arena)
      : row(row),
        vectors(row.length / N + 1),
        table_size(divide_up(least(row.classes, row.length + 1), SMALL_TABLE) * SMALL_TABLE),
        links(arena.take<Links>(vectors)),
        slot_class(arena.take<int64_t>(table_size)),
        class_slot(arena.take<int32_t>(row.classes)) {}

  // A narrow frame is its own table.
  bool slots_are_classes() const { return row.classes <= SMALL_TABLE; }
  bool small_table() const { return slots <= SMALL_TABLE; }

  void build() {
    memset(links, 0, vectors * sizeof(Links));
    if (slots_are_classes()) slots = row.classes;
    else memset(class_slot, -1, row.classes * sizeof(int32_t));
    blank_slot = slot_for(row.blank);
    for (int64_t i = 0; i < row.length; i++) {
      const bool is_wildcard = row.labels[i] == WILDCARD;
      links[i / N].slot[i % N] = is_wildcard ? blank_slot : slot_for(row.labels[i]);
      links[i / N].may_skip[i % N] = i > 0 && (is_wildcard || row.labels[i] != row.labels[i - 1]) ? -1 : 0;
    }
  }

  // Calls put(frame - from, first slot, logits - peak) for the slots of those frames. `gathered` has
  // room for their tables; all are gathered first, since a vector load stalls on fresh scalar stores.
  template <class Put>
  ALWAYS void for_slots(int64_t from, int64_t to, const Real* peaks, In* gathered, Put put) const {
    const bool direct = slots_are_classes();
    const int64_t count = slots;
    for (int64_t t = from; t < to && !direct; t++)
      for (int64_t slot = 0; slot < count; slot++)
        gathered[(t - from) * table_size + slot] = row.frame(t)[slot_class[slot]];
    for (int64_t t = from; t < to; t++) {
      const In* logits = direct ? row.frame(t) : gathered + (t - from) * table_size;
      const Real peak = peaks[t];
      for_vectors<Real>(count, [&](auto place) ALWAYS { put(t - from, place.at, place.get(logits, peak) - peak); });
    }
  }

  // The vectors that a path can be in at frame t or just before it, and still finish.
  int64_t band_first(int64_t t) const { return uint64_t(most(0, row.required - row.frames + t - 1)) / N; }
  int64_t band_last(int64_t t) const { return uint64_t(least(row.length, t)) / N; }

 private:
  int64_t slot_for(int64_t label) {
    if (slots_are_classes()) return label;
    if (class_slot[label] < 0) slot_class[slots] = label, class_slot[label] = int32_t(slots++);
    return class_slot[label];
  }
};
