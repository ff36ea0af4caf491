// The steps of the search for a best path.
#include "ctc_row.cuh"

// A position's two states: 2i is the blank before label i, and 2i + 1 is that label.
struct alignas(16) Scores {
  double blank, label;
};

// One position, as a thread holds it for a leaf.
struct Cell {
  Scores scores;
  int label;
  bool may_skip;

  // Goes on by a frame, given the label's score in the position below. Returns how many states the best
  // paths moved: into the blank in the lowest two bits, and into the label in the next two.
  INLINE int step(double below, double blank_emission, double label_emission) {
    const bool blank_moves = below > scores.blank, label_moves = scores.blank > scores.label;
    const double near = label_moves ? scores.blank : scores.label;
    const bool label_skips = may_skip && below > near;
    scores = {(blank_moves ? below : scores.blank) + blank_emission, (label_skips ? below : near) + label_emission};
    return int(blank_moves) | (label_skips ? 2 : int(label_moves)) << 2;
  }
};

// The thread that meets a label's first frame walks its span, so the sum has one order.
// `emission(t, label)` is relative to the frame's peak.
template <class Emission>
INLINE void write_spans(const Row<In>& row, const i64* path, const double* log_sums, i64* spans, double* means,
                        Emission emission) {
  for (i64 start = threadIdx.x; start < row.frames; start += blockDim.x) {
    const i64 state = path[start], i = state / 2;
    if (state % 2 == 0 || (start && path[start - 1] == state)) continue;
    double sum = 0;
    i64 t = start;
    for (; t < row.frames && path[t] == state; t++) sum += vexp(emission(t, row.labels[i]) - log_sums[t]);
    spans[2 * i] = start, spans[2 * i + 1] = t, means[i] = sum / double(t - start);
  }
}
