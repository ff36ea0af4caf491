// One frame of Viterbi's recursion over a CTC lattice, in float64.
#pragma once

#include "simd.h"

constexpr double NEVER = -Format<double>::INF;

struct States {
  F64 blank, label;
};

// A bit a lane: whether the best way into that state was to move, rather than to stay.
struct Moves {
  uint8_t blank, label;
};

// Takes `count` vectors on by a frame. `below_first` is the label's score in the position before them.
template <bool SMALL, bool RECORD, class Links>
INLINE void viterbi_step(States* __restrict scores, const Links* __restrict links, Moves* __restrict moves,
                         int64_t count, double below_first, const double* __restrict table, double blank_emission) {
  const F64 blank_score = splat(blank_emission);
  F64 below = splat(below_first);
#pragma GCC unroll 2
  for (int64_t v = 0; v < count; v++) {
    const F64 blank = scores[v].blank, label = scores[v].label;
    const F64 previous = lower_neighbours(below, label), into_blank = max(previous, blank);
    const F64 moving = links[v].may_skip < 0 ? into_blank : blank;
    if (RECORD) moves[v] = {uint8_t(greater_bits(previous, blank)), uint8_t(greater_bits(moving, label))};
    scores[v] = {into_blank + blank_score, max(moving, label) + look_up<SMALL>(table, links[v].slot)};
    below = label;
  }
}

// How many states the best path into this one moved. State 2i is the blank before label i, and
// state 2i + 1 is that label. `moves` and `links` are those of the state's own vector.
template <class Links>
INLINE int states_moved(int64_t state, Moves moves, const Links& links) {
  const int lane = uint64_t(state) / 2 % LANES<double>, blank_moved = moves.blank >> lane & 1;
  if (state % 2 == 0) return blank_moved;
  return moves.label >> lane & 1 ? 1 + (blank_moved && links.may_skip[lane]) : 0;
}

// Adds frame t to a label's span and to its sum of probabilities. Frames come last to first.
INLINE void add_frame(int64_t* span, double& sum, int64_t t, double emission, double denominator) {
  span[0] = t;
  span[1] = most(span[1], t + 1);
  sum += (emission == 0 ? 1 : __builtin_exp(emission)) / denominator;
}

INLINE void clear_spans(int64_t* spans, double* sums, int64_t labels) {
  for (int64_t i = 0; i < labels; i++) spans[2 * i] = spans[2 * i + 1] = 0, sums[i] = 0;
}

INLINE void sums_to_means(const int64_t* spans, double* sums, int64_t labels) {
  for (int64_t i = 0; i < labels; i++)
    if (spans[2 * i + 1]) sums[i] /= double(spans[2 * i + 1] - spans[2 * i]);
}
