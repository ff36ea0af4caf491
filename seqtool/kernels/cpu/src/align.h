// Forced alignment: the best CTC path by Viterbi's recursion, in float64, and the greedy path.
#pragma once

#include "checkpoints.h"
#include "ctc_row.h"
#include "viterbi_step.h"

template <class In>
class Viterbi {
 public:
  Viterbi(const Row<In>& row, Arena& arena)
      : row_(row),
        lattice_(row, arena),
        checkpoints_(arena, row.frames, lattice_.vectors * sizeof(Moves), lattice_.vectors * sizeof(States), LEAF_BYTES),
        peaks_(arena.take<double>(row.frames)),
        denominators_(arena.take<double>(row.frames)),
        tables_(arena.take<double>(BLOCK * lattice_.table_size)),
        gathered_(arena.take<In>(BLOCK * lattice_.table_size)),
        scores_(arena.take<States>(lattice_.vectors)),
        moves_(arena.take<Moves>(checkpoints_.leaf() * lattice_.vectors)) {}

  // The best path's log-probability, or NaN for bad logits. `spans` and `means` start as zeros.
  double align(int64_t* spans, double* means) {
    const double denominators = row_.peaks_and_denominators(peaks_, denominators_);
    if (denominators != denominators) return denominators;
    if (!row_.has_room()) return NEVER;
    lattice_.build();
    memset(tables_, 0, BLOCK * lattice_.table_size * sizeof(double));
    double best = lattice_.small_table() ? run<true>(spans, means) : run<false>(spans, means);
    sums_to_means(spans, means, row_.length);
    return best - denominators;
  }

 private:
  static constexpr int N = LANES<double>, BLOCK = 16;
  // Short leaves make the cones that are replayed narrow.
  static constexpr int64_t LEAF_BYTES = 1 << 20;

  template <bool SMALL>
  double run(int64_t* spans, double* means) {
    for (int64_t v = 0; v < lattice_.vectors; v++) scores_[v] = {splat(NEVER), splat(NEVER)};
    scores_[0].blank[0] = 0;
    double best = NEVER;
    auto advance = [&](int64_t from, int64_t to) { forward<SMALL, false>(from, to); };
    auto revisit = [&](int64_t from, int64_t to) {
      forward<SMALL, true>(from, to);
      if (to == row_.frames && (best = choose_end()) == NEVER) return false;
      trace_back(from, to, spans, means);
      return true;
    };
    checkpoints_.walk(scores_, advance, revisit);
    return best;
  }

  template <bool SMALL, bool RECORD>
  void forward(int64_t from, int64_t to) {
    for (int64_t start = from; start < to; start += BLOCK) {
      const int64_t end = least(to, start + BLOCK);
      lattice_.for_slots(start, end, peaks_, gathered_, [&](int64_t frame, int64_t slot, F64 score) ALWAYS {
        store(tables_ + frame * lattice_.table_size + slot, score);
      });
      for (int64_t t = start; t < end; t++) {
        // Once the path is known from some frame on, only the cone that leads there matters.
        int64_t first = lattice_.band_first(t), last = lattice_.band_last(t);
        if (known_frame_ >= 0) {
          first = most(first, most(0, state_ / 2 - (known_frame_ - t) - 1) / N);
          last = least(last, state_ / 2 / N);
        }
        const double* table = tables_ + (t - start) * lattice_.table_size;
        Moves* moves = RECORD ? moves_ + (t - from) * lattice_.vectors + first : nullptr;
        viterbi_step<SMALL, RECORD>(scores_ + first, lattice_.links + first, moves, last - first + 1, NEVER, table,
                                    table[lattice_.blank_slot]);
      }
    }
  }

  double choose_end() {
    double best = NEVER;
    for (int64_t end = row_.required; end <= row_.length; end++) {
      for (int64_t state = 2 * end; state >= most(0, 2 * end - 1); state--) {
        const States& both = scores_[state / 2 / N];
        // Under UBSan, GCC 12 miscompiles an index into a choice between two vectors.
        const int64_t lane = state / 2 % N;
        double score = state % 2 ? both.label[lane] : both.blank[lane];
        if (score > best) best = score, state_ = state;
      }
    }
    return best;
  }

  void trace_back(int64_t from, int64_t to, int64_t* spans, double* means) {
    for (int64_t t = to - 1; t >= from; t--) {
      const int64_t i = state_ / 2;
      if (state_ % 2)
        add_frame(spans + 2 * i, means[i], t, row_.frame(t)[row_.labels[i]] - peaks_[t], denominators_[t]);
      state_ -= states_moved(state_, moves_[(t - from) * lattice_.vectors + i / N], lattice_.links[i / N]);
    }
    known_frame_ = from - 1;
  }

  const Row<In>& row_;
  Lattice<In, double> lattice_;
  Checkpoints checkpoints_;
  double *peaks_, *denominators_, *tables_;
  In* gathered_;
  States* scores_;
  Moves* moves_;
  int64_t known_frame_ = -1, state_ = 0;  // The path is in that state at that frame.
};

template <class In>
static void ctc_align(double* score, int8_t* status, int64_t* spans, double* means, const CtcBatch& batch,
                      void* scratch) {
  for_good_rows<In>(batch, status, [&](int64_t i, const Row<In>& row) {
    int64_t* own_spans = spans + 2 * batch.label_offsets[i];
    double* own_means = means + batch.label_offsets[i];
    clear_spans(own_spans, own_means, row.length);
    Arena arena(scratch);
    if (row.frames == 0) score[i] = row.required ? -Format<double>::INF : 0;
    else score[i] = Viterbi<In>(row, arena).align(own_spans, own_means);
    return score[i] == score[i];
  });
}

template <class In>
static int64_t align_scratch(const CtcBatch& batch) {
  return largest_scratch<In>(batch, [](int64_t, const Row<In>& row, Arena& arena) { Viterbi<In>(row, arena); });
}

template <class In>
static void ctc_argmax(int64_t* best, int8_t* status, const CtcBatch& batch) {
  constexpr In INF = Format<In>::INF;
  for_good_rows<In>(batch, status, [&](int64_t i, const Row<In>& row) {
    bool good = true;
    for (int64_t t = 0; t < row.frames; t++) {
      const Vec<In> peak = peak_of<In>(row.frame(t), row.classes);
      int64_t first = row.classes;
      unsigned unfit = 0;
      for_vectors<In>(row.classes, [&](auto place) ALWAYS {
        constexpr unsigned ALL = (1u << LANES<In>) - 1;
        Vec<In> v = place.get(row.frame(t), -INF);
        unfit |= greater_bits(splat(INF), v) ^ ALL;
        unsigned peaks = greater_bits(peak, v) ^ ALL;
        first = least(first, peaks ? place.at + __builtin_ctz(peaks) : first);
      });
      good &= !unfit && peak[0] > -INF;
      best[batch.frame_offsets[i] + t] = first;
    }
    return good;
  });
}
