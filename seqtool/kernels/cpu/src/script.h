// Alignment to a script: Viterbi's recursion with free states around sentences that may be skipped.
//
// A skip leads from any position to any later one, so there is no band, and no cone to replay. The
// lattice is cut into tiles instead: strips of positions by spans of frames. The way forward saves
// what enters each tile, and the way back replays only the tiles that the path crosses.
#pragma once

#include "checkpoints.h"
#include "ctc_row.h"
#include "viterbi_step.h"

// A row's own parts of the kernel's results.
struct ScriptResults {
  int64_t* spans;
  double *means, *lost;
  uint8_t* is_unscripted;
};

template <class In>
class ScriptViterbi {
 public:
  ScriptViterbi(const Row<In>& row, const ScriptBatch& batch, int64_t i, Arena& arena)
      : row_(row),
        batch_(batch),
        first_sentence_(batch.sentence_offsets[i]),
        sentences_(batch.sentence_offsets[i + 1] - first_sentence_),
        free_cost_(batch.free_costs[i]),
        unknown_cost_(batch.unknown_word_costs[i]),
        lattice_(row, arena),
        one_tile_(row.frames * record_bytes(lattice_.vectors) <= LEAF_BYTES),
        width_(one_tile_ ? lattice_.vectors : most(divide_up(lattice_.vectors, MAX_STRIPS), LEAST_WIDTH)),
        height_(one_tile_ ? row.frames : most(divide_up(row.frames, MAX_SPANS), LEAST_HEIGHT)),
        strips_(divide_up(lattice_.vectors, width_)),
        checkpoints_(arena, height_, record_bytes(width_), width_ * sizeof(States), LEAF_BYTES),
        recorded_(one_tile_ ? row.frames : checkpoints_.leaf()),
        peaks_(arena.take<double>(row.frames)),
        denominators_(arena.take<double>(row.frames)),
        tables_(arena.take<double>(BLOCK * lattice_.table_size)),
        gathered_(arena.take<In>(BLOCK * lattice_.table_size)),
        free_(arena.take<Free>(sentences_ + 1)),
        scores_(arena.take<States>(strips_ * width_)),
        saved_(arena.take<States>(divide_up(row.frames, height_) * lattice_.vectors)),
        edges_(arena.take<Edge>((strips_ - 1) * row.frames)),
        moves_(arena.take<Moves>(recorded_ * width_)),
        entries_(arena.take<Entry>(recorded_ * most_free(width_))) {}

  // The best path's log-probability, or NaN for bad logits. Spans and means start as zeros.
  double align(const ScriptResults& results) {
    const double denominators = row_.peaks_and_denominators(peaks_, denominators_);
    if (denominators != denominators) return denominators;
    build();
    if (lattice_.small_table()) run<true>(results);
    else run<false>(results);
    sums_to_means(results.spans, results.means, row_.length);
    return best_ - denominators;
  }

 private:
  static constexpr int N = LANES<double>, BLOCK = 16;
  static constexpr int64_t LEAF_BYTES = 1 << 20;
  // More tiles would mean less to replay, and more to save.
  static constexpr int64_t MAX_STRIPS = 16, MAX_SPANS = 32, LEAST_WIDTH = 64, LEAST_HEIGHT = 256;

  // A free state stands in for the blank of its position. As in the reference, its score is
  // `credited` with the cost of skipping all before it. Between blocks of frames, `scores_` holds that.
  struct Free {
    int64_t position;
    double skip_total, credited;
  };
  enum Entry : uint8_t { STAYED, FROM_OWN_SENTENCE, BY_SKIPPING };
  // What a strip needs of those below it, for one frame.
  struct Edge {
    double label, arriving;
  };

  int64_t most_free(int64_t vectors) const { return least(sentences_ + 1, vectors * N); }
  int64_t record_bytes(int64_t vectors) const { return vectors * sizeof(Moves) + most_free(vectors); }
  double& blank_at(uint64_t i) const { return reinterpret_cast<double*>(&scores_[i / N].blank)[i % N]; }
  double label_at(uint64_t i) const { return reinterpret_cast<double*>(&scores_[i / N].label)[i % N]; }

  double emission(int64_t t, int64_t label) const { return row_.frame(t)[label] - peaks_[t]; }
  double silence(int64_t t) const { return larger(emission(t, row_.blank), emission(t, batch_.delimiter)); }
  static double larger(double a, double b) { return a > b ? a : b; }

  void build() {
    lattice_.build();
    memset(tables_, 0, BLOCK * lattice_.table_size * sizeof(double));
    free_[0] = {0, 0, 0};
    for (int64_t k = 0; k < sentences_; k++)
      free_[k + 1] = {batch_.sentence_ends[first_sentence_ + k], batch_.skip_totals[first_sentence_ + k], 0};
    for (int64_t strip = 0, k = 0; strip <= strips_; strip++) {
      while (k <= sentences_ && free_[k].position < strip * width_ * N) k++;
      first_free_[strip] = k;
    }
    for (int64_t v = 0; v < strips_ * width_; v++) scores_[v] = {splat(NEVER), splat(NEVER)};
    for (int64_t k = 0; k <= sentences_; k++) blank_at(free_[k].position) = 0;
  }

  template <bool SMALL>
  void run(const ScriptResults& results) {
    frame_ = row_.frames - 1;
    if (one_tile_) {
      forward<SMALL, true>(0, row_.frames, 0, 1);
      choose_end();
      return trace_back(0, 0, results);
    }
    for (int64_t from = 0; from < row_.frames; from += height_) {
      memcpy(saved_ + from / height_ * lattice_.vectors, scores_, lattice_.vectors * sizeof(States));
      forward<SMALL, false>(from, least(row_.frames, from + height_), 0, strips_);
    }
    choose_end();
    while (frame_ >= 0) trace_tile<SMALL>(frame_ / height_, state_ / 2 / N / width_, results);
  }

  int64_t width_of(int64_t strip) const { return least(width_, lattice_.vectors - strip * width_); }

  template <bool SMALL>
  void trace_tile(int64_t span, int64_t strip, const ScriptResults& results) {
    States* own = scores_ + strip * width_;
    memcpy(own, saved_ + span * lattice_.vectors + strip * width_, width_of(strip) * sizeof(States));
    const int64_t top = span * height_;
    auto advance = [&](int64_t from, int64_t to) {
      forward<SMALL, false>(top + from, least(top + to, frame_ + 1), strip, strip + 1);
    };
    auto revisit = [&](int64_t from, int64_t to) {
      forward<SMALL, true>(top + from, least(top + to, frame_ + 1), strip, strip + 1);
      trace_back(top + from, strip, results);
      return state_ / 2 >= strip * width_ * N;
    };
    checkpoints_.walk(own, advance, revisit);
  }

  // Strips take turns at a block of frames, during which their scores stay in the nearest cache.
  template <bool SMALL, bool RECORD>
  void forward(int64_t from, int64_t to, int64_t first_strip, int64_t end_strip) {
    for (int64_t start = from; start < to; start += BLOCK) {
      const int64_t end = least(to, start + BLOCK);
      fill_tables(start, end);
      for (int64_t strip = first_strip; strip < end_strip; strip++) {
        Free *first = free_ + first_free_[strip], *last = free_ + first_free_[strip + 1];
        for (Free* free = first; free < last; free++) free->credited = blank_at(free->position);
        for (int64_t t = start; t < end; t++) step<SMALL, RECORD>(strip, t, t - start, t - from);
        for (Free* free = first; free < last; free++) blank_at(free->position) = free->credited;
      }
    }
  }

  // No label is the blank, so an unknown word has the blank's slot.
  void fill_tables(int64_t start, int64_t end) {
    lattice_.for_slots(start, end, peaks_, gathered_, [&](int64_t frame, int64_t slot, F64 score) ALWAYS {
      store(tables_ + frame * lattice_.table_size + slot, score);
    });
    for (int64_t t = start; t < end; t++) {
      blank_emissions_[t - start] = emission(t, row_.blank);
      free_emissions_[t - start] = larger(silence(t), -free_cost_);
      tables_[(t - start) * lattice_.table_size + lattice_.blank_slot] = larger(silence(t), -unknown_cost_);
    }
  }

  template <bool SMALL, bool RECORD>
  ALWAYS void step(int64_t strip, int64_t t, int64_t in_block, int64_t in_leaf) {
    const int64_t base = strip * width_;
    const Edge edge = strip ? edges_[(strip - 1) * row_.frames + t] : Edge{NEVER, NEVER};
    const double free_emission = free_emissions_[in_block];
    double arriving = edge.arriving;
    Entry* __restrict entry = RECORD ? entries_ + in_leaf * most_free(width_) : nullptr;
    for (Free *free = free_ + first_free_[strip], *last = free_ + first_free_[strip + 1]; free < last; free++) {
      const auto [position, skip_total, credited] = *free;
      const double leaving = (position == base * N ? edge.label : label_at(position - 1)) + skip_total;
      arriving = larger(leaving, arriving);
      if (RECORD) *entry++ = arriving <= credited ? STAYED : leaving == arriving ? FROM_OWN_SENTENCE : BY_SKIPPING;
      blank_at(position) = credited - skip_total;  // For the label. What the vectors leave here is not used.
      free->credited = larger(arriving, credited) + free_emission;
    }
    if (strip + 1 < strips_) edges_[strip * row_.frames + t] = {label_at((base + width_) * N - 1), arriving};
    viterbi_step<SMALL, RECORD>(scores_ + base, lattice_.links + base, RECORD ? moves_ + in_leaf * width_ : nullptr,
                                width_of(strip), edge.label, tables_ + in_block * lattice_.table_size,
                                blank_emissions_[in_block]);
  }

  // A tie ends in the last free state, or else skips the fewest sentences.
  void choose_end() {
    double best = blank_at(row_.length);
    state_ = 2 * row_.length, last_free_ = sentences_;
    for (int64_t k = sentences_; k > 0; k--) {
      const double leaving = label_at(free_[k].position - 1) + free_[k].skip_total;
      if (leaving > best) best = leaving, state_ = 2 * free_[k].position - 1;
    }
    best_ = best - free_[sentences_].skip_total;
  }

  // Until the path leaves the strip, or the frames that were recorded.
  void trace_back(int64_t from, int64_t strip, const ScriptResults& results) {
    const int64_t base = strip * width_;
    int64_t t = frame_, state = state_, k = last_free_;
    while (t >= from && state / 2 >= base * N) {
      const int64_t i = state / 2;
      while (free_[k].position > i) k--;
      if (state == 2 * free_[k].position) {
        results.lost[t] = 0 - larger(silence(t), -free_cost_);
        results.is_unscripted[t] = -free_cost_ > silence(t);
        const Entry entry = entries_[(t - from) * most_free(width_) + k - first_free_[strip]];
        if (entry == BY_SKIPPING) state = 2 * free_[k - 1].position;  // Within the same frame.
        else state -= entry == FROM_OWN_SENTENCE, t--;
        continue;
      }
      const int64_t label = state % 2 ? row_.labels[i] : row_.blank;
      const double taken = label == UNKNOWN_WORD ? larger(silence(t), -unknown_cost_) : emission(t, label);
      results.lost[t] = 0 - taken, results.is_unscripted[t] = false;
      if (state % 2) add_frame(results.spans + 2 * i, results.means[i], t, taken, denominators_[t]);
      state -= states_moved(state, moves_[(t - from) * width_ + i / N - base], lattice_.links[i / N]);
      t--;
    }
    frame_ = t, state_ = state, last_free_ = k;
  }

  const Row<In>& row_;
  const ScriptBatch& batch_;
  const int64_t first_sentence_, sentences_;
  const double free_cost_, unknown_cost_;
  Lattice<In, double> lattice_;
  const bool one_tile_;
  const int64_t width_, height_, strips_;  // A tile's vectors and frames, and the tiles side by side.
  Checkpoints checkpoints_;                // Within a tile.
  const int64_t recorded_;                 // The most frames whose moves are kept at once.
  double *peaks_, *denominators_, *tables_;
  In* gathered_;
  Free* free_;
  States *scores_, *saved_;
  Edge* edges_;
  Moves* moves_;
  Entry* entries_;
  int64_t first_free_[MAX_STRIPS + 1];
  double blank_emissions_[BLOCK], free_emissions_[BLOCK], best_;
  // The path is in that state at that frame, and no free state after `last_free_` is before it.
  int64_t frame_, state_, last_free_;
};

template <class In>
static void ctc_script(double* score, int8_t* status, int64_t* spans, double* means, double* lost,
                       uint8_t* is_unscripted, const CtcBatch& rows, const ScriptBatch& batch, void* scratch) {
  auto solve = [&](int64_t i, const Row<In>& row) {
    const int64_t label = rows.label_offsets[i], frame = rows.frame_offsets[i];
    const ScriptResults results{spans + 2 * label, means + label, lost + frame, is_unscripted + frame};
    clear_spans(results.spans, results.means, row.length);
    Arena arena(scratch);
    if (row.frames == 0) score[i] = row.length ? -batch.skip_totals[batch.sentence_offsets[i + 1] - 1] : 0;
    else score[i] = ScriptViterbi<In>(row, batch, i, arena).align(results);
    return score[i] == score[i];
  };
  for_good_rows<In>(rows, status, solve, /*allow_unknown=*/true);
}

template <class In>
static int64_t script_scratch(const CtcBatch& rows, const ScriptBatch& batch) {
  return largest_scratch<In>(rows, [&](int64_t i, const Row<In>& row, Arena& arena) {
    ScriptViterbi<In>(row, batch, i, arena);
  });
}
