// Alignment to a script: Viterbi's recursion over words that have several readings, may be skipped,
// and may have speech between them. `ctc_script` in reference.py defines it.
//
// The readings lie end to end in one CTC lattice. The blank before a reading's first label is not
// used as one: before each frame it is set to the best way into that word.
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
        first_word_(batch.word_offsets[i]),
        words_(batch.word_offsets[i + 1] - first_word_),
        readings_(batch.reading_offsets + first_word_),
        free_cost_(batch.free_costs[i]),
        wildcard_cost_(batch.wildcard_costs[i]),
        lattice_(row, arena),
        state_vectors_(lattice_.vectors + divide_up((words_ + 1) * sizeof(Rest), sizeof(States))),
        checkpoints_(arena, most(row.frames, 1), lattice_.vectors * sizeof(Moves) + (words_ + 1) * sizeof(Ways),
                     state_vectors_ * sizeof(States), LEAF_BYTES),
        peaks_(arena.take<double>(row.frames)),
        denominators_(arena.take<double>(row.frames)),
        tables_(arena.take<double>(BLOCK * lattice_.table_size)),
        gathered_(arena.take<In>(BLOCK * lattice_.table_size)),
        borders_(arena.take<Border>(words_ + 1)),
        starts_(arena.take<int64_t>(readings_[words_] - readings_[0] + 1)),
        scores_(arena.take<States>(state_vectors_)),
        moves_(arena.take<Moves>(checkpoints_.leaf() * lattice_.vectors)),
        ways_(arena.take<Ways>((checkpoints_.leaf() + 1) * (words_ + 1))) {}

  // Returns false for bad logits. Spans and means start as zeros.
  bool align(double& score, double& gap, const ScriptResults& results) {
    const double denominators = row_.peaks_and_denominators(peaks_, denominators_);
    if (denominators != denominators) return false;
    build();
    if (!row_.frames) choose_end();
    else if (lattice_.small_table()) run<true>(results);
    else run<false>(results);
    sums_to_means(results.spans, results.means, row_.length);
    score = best_ - denominators, gap = 0 - best_;
    return true;
  }

 private:
  static constexpr int N = LANES<double>, BLOCK = 16;
  static constexpr int64_t LEAF_BYTES = 1 << 23;

  // Border b lies before word b, and one more after the last word.
  struct Border {
    double opening;
    // What a skip adds to its score as it leaves, and takes away as it lands: any skip, and one
    // within a part.
    double leaving, landing, leaving_within, landing_within;
    int64_t first_reading;
    bool needs_blank;
  };
  struct Rest {
    double silent, aside;
  };
  // The scores with which a path can be at a border after some frame.
  struct Ways {
    double silent, aside, ended, skipped;
    int64_t reading;  // The one that `ended`.
  };
  enum State { SILENT, ASIDE, ENDED, SKIPPED, IN_WORD };

  static double larger(double a, double b) { return a > b ? a : b; }
  double& blank_at(uint64_t i) const { return reinterpret_cast<double*>(&scores_[i / N].blank)[i % N]; }
  double label_at(uint64_t i) const { return reinterpret_cast<double*>(&scores_[i / N].label)[i % N]; }
  Rest* rests() const { return reinterpret_cast<Rest*>(scores_ + lattice_.vectors); }

  double emission(int64_t t, int64_t label) const { return row_.frame(t)[label] - peaks_[t]; }
  double silence(int64_t t) const { return larger(emission(t, row_.blank), emission(t, batch_.delimiter)); }
  double wildcard(int64_t t) const {
    double best = NEVER;
    for (int64_t c = 0; c < row_.classes; c++)
      if (c != row_.blank && c != batch_.delimiter) best = larger(best, emission(t, c));
    return best - wildcard_cost_;
  }

  void build() {
    lattice_.build();
    memset(tables_, 0, BLOCK * lattice_.table_size * sizeof(double));
    for (int64_t i = 0; i < row_.length; i++) has_wildcards_ |= row_.labels[i] == WILDCARD;
    const int64_t* labels = batch_.label_offsets + readings_[0];
    for (int64_t r = 0; r <= readings_[words_] - readings_[0]; r++) {
      const int64_t start = starts_[r] = labels[r] - labels[0];
      lattice_.links[start / N].may_skip[start % N] = 0;
    }
    for (int64_t v = 0; v < lattice_.vectors; v++) scores_[v] = {splat(NEVER), splat(NEVER)};
    double total = 0;
    for (int64_t b = 0; b <= words_; b++) {
      const double opening = batch_.opening_costs[first_word_ + b], cutting = batch_.cutting_costs[first_word_ + b];
      const double landing_within = opening ? total + opening : -NEVER;
      const bool needs_blank = b < words_ && batch_.needs_blank[first_word_ + b];
      borders_[b] = {opening, total - cutting, total + cutting, total, landing_within,
                     readings_[b] - readings_[0], needs_blank};
      rests()[b] = {b ? NEVER : 0, NEVER};
      if (b < words_) total += batch_.skip_costs[first_word_ + b];
    }
    border_ = words_;
  }

  template <bool SMALL>
  void run(const ScriptResults& results) {
    auto advance = [&](int64_t from, int64_t to) { forward<SMALL, false>(from, to); };
    auto revisit = [&](int64_t from, int64_t to) {
      forward<SMALL, true>(from, to);
      if (to == row_.frames) choose_end();
      trace_back(from, to, results);
      return true;
    };
    checkpoints_.walk(scores_, advance, revisit);
  }

  // Once the path is known from some frame on, only the words before it matter.
  template <bool SMALL, bool RECORD>
  void forward(int64_t from, int64_t to) {
    const int64_t last = least(words_, border_ + 1), vectors = starts_[borders_[last].first_reading] / N + 1;
    for (int64_t start = from; start < to; start += BLOCK) {
      const int64_t end = least(to, start + BLOCK);
      lattice_.for_slots(start, end, peaks_, gathered_, [&](int64_t frame, int64_t slot, F64 score) ALWAYS {
        store(tables_ + frame * lattice_.table_size + slot, score);
      });
      for (int64_t t = start; t < end; t++) {
        double* table = tables_ + (t - start) * lattice_.table_size;
        const double blank = emission(t, row_.blank);
        if (has_wildcards_) table[lattice_.blank_slot] = wildcard(t);  // No label is the blank.
        step_borders<RECORD>(ways_ + (RECORD ? t - from : 0) * (words_ + 1), last, blank, larger(silence(t), -free_cost_));
        Moves* moves = RECORD ? moves_ + (t - from) * lattice_.vectors : nullptr;
        viterbi_step<SMALL, RECORD>(scores_, lattice_.links, moves, vectors, NEVER, table, blank);
      }
    }
  }

  // A skip may start at any earlier border, so the best one is a running maximum.
  template <bool RECORD>
  ALWAYS void step_borders(Ways* __restrict ways, int64_t last, double blank, double free) {
    Rest* __restrict rest = rests();
    double skipping = NEVER, skipping_within = NEVER, ended = NEVER;
    for (int64_t b = 0, reading = 0;; b++) {
      const Border& border = borders_[b];
      const auto [silent, aside] = rest[b];
      const double skipped = larger(skipping - border.landing, skipping_within - border.landing_within);
      const double resting = larger(silent, aside), leaving = larger(resting, ended);
      if (RECORD) ways[b] = {silent, aside, ended, skipped, reading};
      skipping = larger(skipping, leaving + border.leaving);
      skipping_within = border.opening ? larger(skipping_within, leaving + border.leaving_within) : NEVER;
      const double arriving = larger(silent, larger(ended, skipped));
      rest[b] = {arriving + blank, larger(aside, arriving - border.opening) + free};
      if (b == last) return;
      const double entering = larger(larger(resting, skipped), border.needs_blank ? NEVER : ended);
      reading = border.first_reading;
      blank_at(starts_[reading]) = entering, ended = label_at(starts_[reading + 1] - 1);
      for (int64_t r = reading + 1; r < borders_[b + 1].first_reading; r++) {
        blank_at(starts_[r]) = entering;
        if (const double other = label_at(starts_[r + 1] - 1); other > ended) ended = other, reading = r;
      }
    }
  }

  // Moves the path back to the best way of being at its border. A tie takes the first that is allowed.
  double go_back(const Ways* ways, bool may_be_aside, bool may_have_ended, bool may_have_skipped) {
    const Ways& here = ways[border_];
    double best = here.silent;
    state_ = SILENT;
    if (may_be_aside && here.aside > best) best = here.aside, state_ = ASIDE;
    if (may_have_ended && here.ended > best) best = here.ended, state_ = ENDED;
    if (may_have_skipped && here.skipped > best) best = here.skipped, state_ = SKIPPED;
    if (state_ == ENDED) {
      border_--, first_label_ = starts_[here.reading];
      state_ = IN_WORD, position_ = 2 * starts_[here.reading + 1] - 1;
    } else if (state_ == SKIPPED) {
      const Border& to = borders_[border_];
      for (bool is_within = true;;) {
        const Border& from = borders_[--border_];
        const double leaving = larger(larger(ways[border_].silent, ways[border_].aside), ways[border_].ended);
        is_within &= from.opening != 0;
        if (leaving + from.leaving - to.landing == best) break;
        if (is_within && leaving + from.leaving_within - to.landing_within == best) break;
      }
      go_back(ways, true, true, false);
    }
    return best;
  }

  void choose_end() {
    Ways* ways = ways_ + checkpoints_.leaf() * (words_ + 1);
    step_borders<true>(ways, words_, 0, 0);
    best_ = go_back(ways, true, true, true);
  }

  void trace_back(int64_t from, int64_t to, const ScriptResults& results) {
    for (int64_t t = to - 1; t >= from; t--) {
      const Ways* ways = ways_ + (t - from) * (words_ + 1);
      const int64_t i = position_ / 2;
      const bool is_label = state_ == IN_WORD && position_ % 2;
      double taken = state_ == ASIDE ? larger(silence(t), -free_cost_) : emission(t, row_.blank);
      if (is_label) {
        taken = row_.labels[i] == WILDCARD ? wildcard(t) : emission(t, row_.labels[i]);
        add_frame(results.spans + 2 * i, results.means[i], t, taken, denominators_[t]);
      }
      results.lost[t] = 0 - taken, results.is_unscripted[t] = state_ == ASIDE && taken > silence(t);
      if (state_ == IN_WORD) {
        position_ -= states_moved(position_, moves_[(t - from) * lattice_.vectors + i / N], lattice_.links[i / N]);
        if (position_ == 2 * first_label_) go_back(ways, true, !borders_[border_].needs_blank, true);
        continue;
      }
      const Ways& here = ways[border_];
      const double arriving = larger(here.silent, larger(here.ended, here.skipped));
      if (state_ == SILENT || arriving - borders_[border_].opening > here.aside) go_back(ways, false, true, true);
    }
  }

  const Row<In>& row_;
  const ScriptBatch& batch_;
  const int64_t first_word_, words_;
  const int64_t* const readings_;
  const double free_cost_, wildcard_cost_;
  Lattice<In, double> lattice_;
  const int64_t state_vectors_;  // `scores_` is followed by the borders' `rests`.
  Checkpoints checkpoints_;
  double *peaks_, *denominators_, *tables_;
  In* gathered_;
  Border* borders_;
  int64_t* starts_;  // Of each reading's labels.
  States* scores_;
  Moves* moves_;
  Ways* ways_;
  bool has_wildcards_ = false;
  double best_ = 0;
  // Where the path is: at a border, or in the word after it, at that position of a reading.
  State state_ = SILENT;
  int64_t border_ = 0, position_ = 0, first_label_ = 0;
};

template <class In>
static void ctc_script(double* score, double* gap, int8_t* status, int64_t* spans, double* means, double* lost,
                       uint8_t* is_unscripted, const CtcBatch& rows, const ScriptBatch& batch, void* scratch) {
  auto solve = [&](int64_t i, const Row<In>& row) {
    const int64_t label = rows.label_offsets[i], frame = rows.frame_offsets[i];
    const ScriptResults results{spans + 2 * label, means + label, lost + frame, is_unscripted + frame};
    clear_spans(results.spans, results.means, row.length);
    Arena arena(scratch);
    return ScriptViterbi<In>(row, batch, i, arena).align(score[i], gap[i], results);
  };
  for_good_rows<In>(rows, status, solve, /*allow_wildcards=*/true);
}

template <class In>
static int64_t script_scratch(const CtcBatch& rows, const ScriptBatch& batch) {
  int64_t bytes = 0;
  for (int64_t i = 0; i < rows.sequences; i++) {
    Arena counting;
    ScriptViterbi<In>(Row<In>(rows, i), batch, i, counting);
    bytes = most(bytes, counting.bytes_needed());
  }
  return bytes;
}
