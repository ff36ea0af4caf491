// The best path through a script, a block for each row, after ctc_frames.cu has run. The launcher defines
// In, CELLS, LEAF and MAX_THREADS. Every comparison sees the reference's bits.
//
// A skip leads from any position to any later one, so there is no cone to replay. The lattice is cut into
// tiles instead: strips as wide as the block, by spans of frames. The way forward saves what enters each
// tile, and the way back replays only the tiles that the path crosses.
#include "viterbi.cuh"

static_assert(4 * CELLS <= 32, "a thread's moves in a frame are one word, with four bits a position");

// In place of a blank's move: a free state was entered from an earlier one, within the frame.
constexpr int BY_SKIPPING = 2;
constexpr double NOT_FREE = -1;

// What a warp needs of the positions below it, for one frame.
struct alignas(16) Edge {
  double label, arriving;
};

struct Script {
  const i64* ends;
  const double* skip_totals;
  i64 sentences, delimiter;
  double free_cost, unknown_cost;
};

// A free state stands in for the blank of its position. As in the reference, its score is credited with
// the cost of skipping all before it.
struct ScriptCell : Cell {
  double skip_total;  // Or NOT_FREE.

  INLINE double leaving(double below) const { return skip_total < 0 ? -infinity<double>() : below + skip_total; }

  // `arriving` is the best `leaving` of the positions up to this one.
  INLINE int step(double below, double arriving, double blank_emission, double free_emission, double label_emission) {
    const double credited = scores.blank;
    const bool is_free = skip_total >= 0;
    if (is_free) scores.blank = credited - skip_total;
    const int moved = Cell::step(below, blank_emission, label_emission);
    if (!is_free) return moved;
    scores.blank = most(credited, arriving) + free_emission;
    return (moved & ~3) | (arriving <= credited ? 0 : leaving(below) == arriving ? 1 : BY_SKIPPING);
  }
};

class ScriptViterbi {
 public:
  // `scratch` is laid out as `script_shape` in ctc_shape.py counts it.
  INLINE ScriptViterbi(const Row<In>& row, const Script& script, char* scratch, i64 spans)
      : row_(row),
        script_(script),
        width_(blockDim.x * CELLS),
        height_(most<i64>(1, (row.frames + spans - 1) / spans)),
        strips_(row.length / width_ + 1),
        lattices_(reinterpret_cast<Scores*>(scratch)),
        edges_(reinterpret_cast<Edge*>(lattice(spans + 1))),
        skip_totals_(reinterpret_cast<double*>(edges_ + (strips_ - 1) * row.frames)),
        path_(reinterpret_cast<i64*>(skip_totals_ + row.length + 1)),
        moves_(reinterpret_cast<unsigned*>(path_ + row.frames)) {}

  // The best path's score, and its last state.
  INLINE double forward(i64& state) const {
    start();
    i64 span = 0;
    for (; span * height_ < row_.frames; span++)
      for (i64 strip = 0; strip < strips_; strip++) run_tile(span, strip);
    // A tie ends in the last free state, or else skips the fewest sentences.
    double best = lattice(span)[row_.length].blank;
    state = 2 * row_.length;
    for (i64 k = script_.sentences - 1; k >= 0; k--) {
      const double leaving = lattice(span)[script_.ends[k] - 1].label + script_.skip_totals[k];
      if (leaving > best) best = leaving, state = 2 * script_.ends[k] - 1;
    }
    return best - skip_totals_[row_.length];
  }

  INLINE void trace(i64 state) const {
    __shared__ i64 reached[2];
    for (i64 t = row_.frames - 1; t >= 0;) {
      const i64 span = t / height_, strip = state / 2 / width_;
      // The way forward left the moves of its last tile.
      if (strip + 1 < strips_ || (span + 1) * height_ < row_.frames) run_tile(span, strip);
      if (threadIdx.x == 0) {
        trace_tile(span * height_, strip * width_, t, state);
        reached[0] = t, reached[1] = state;
      }
      __syncthreads();
      t = reached[0], state = reached[1];
      __syncthreads();
    }
  }

  INLINE void write(const double* log_sums, i64* spans, double* means, double* lost, bool* is_unscripted) const {
    for (i64 t = threadIdx.x; t < row_.frames; t += blockDim.x) {
      const i64 state = path_[t];
      const bool is_free = state % 2 == 0 && skip_totals_[state / 2] >= 0;
      lost[t] = 0 - (is_free ? free_emission(t) : emission(t, state % 2 ? row_.labels[state / 2] : row_.blank));
      is_unscripted[t] = is_free && -script_.free_cost > silence(t);
    }
    write_spans(row_, path_, log_sums, spans, means, [&](i64 t, i64 label) { return emission(t, label); });
  }

 private:
  // The scores before that span's first frame.
  INLINE Scores* lattice(i64 span) const { return lattices_ + span * (row_.length + 1); }

  INLINE double silence(i64 t) const { return most(row_.emission(t, row_.blank), row_.emission(t, script_.delimiter)); }
  INLINE double free_emission(i64 t) const { return most(silence(t), -script_.free_cost); }
  INLINE double emission(i64 t, i64 label) const {
    return label == UNKNOWN_WORD ? most(silence(t), -script_.unknown_cost) : row_.emission(t, label);
  }

  INLINE void start() const {
    for (i64 i = threadIdx.x; i <= row_.length; i += blockDim.x)
      lattice(0)[i] = {-infinity<double>(), -infinity<double>()}, skip_totals_[i] = NOT_FREE;
    __syncthreads();
    for (i64 k = threadIdx.x; k <= script_.sentences; k += blockDim.x) {
      const i64 i = k ? script_.ends[k - 1] : 0;
      lattice(0)[i].blank = 0, skip_totals_[i] = k ? script_.skip_totals[k - 1] : 0;
    }
    __syncthreads();
  }

  INLINE ScriptCell load_cell(i64 span, i64 i) const {
    if (i > row_.length) return {{{-infinity<double>(), -infinity<double>()}, int(row_.blank), false}, NOT_FREE};
    const i64 label = i < row_.length ? row_.labels[i] : row_.blank;
    return {{lattice(span)[i], int(label), i > 0 && (label == UNKNOWN_WORD || label != row_.labels[i - 1])}, skip_totals_[i]};
  }

  // A warp needs the edges of the one below, so it runs a leaf of frames behind that one.
  INLINE void run_tile(i64 span, i64 strip) const {
    __shared__ Edge handed[MAX_THREADS / WARP][2][LEAF];
    const int warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    const i64 first = strip * width_ + threadIdx.x * CELLS;
    const i64 top = span * height_, frames = least(height_, row_.frames - top);
    ScriptCell cells[CELLS];
#pragma unroll
    for (int k = 0; k < CELLS; k++) cells[k] = load_cell(span, first + k);
    for (i64 turn = 0; (turn - warps + 1) * LEAF < frames; turn++) {
      const i64 leaf = turn - warp;
      for (i64 at = leaf * LEAF; leaf >= 0 && at < least(frames, (leaf + 1) * LEAF); at++) {
        Edge edge{-infinity<double>(), -infinity<double>()};
        if (warp) edge = handed[warp - 1][leaf % 2][at % LEAF];
        else if (strip) edge = edges_[(strip - 1) * row_.frames + top + at];
        moves_[at * blockDim.x + threadIdx.x] = step(cells, top + at, edge);
        if (lane() < WARP - 1) continue;
        if (warp + 1 < warps) handed[warp][leaf % 2][at % LEAF] = edge;
        else if (strip + 1 < strips_) edges_[strip * row_.frames + top + at] = edge;
      }
      __syncthreads();
    }
#pragma unroll
    for (int k = 0; k < CELLS; k++)
      if (first + k <= row_.length) lattice(span + 1)[first + k] = cells[k].scores;
    __syncthreads();
  }

  // Takes a warp on by a frame, and returns the thread's moves. `edge` becomes that above the thread's cells.
  INLINE unsigned step(ScriptCell (&cells)[CELLS], i64 t, Edge& edge) const {
    double below = __shfl_up_sync(ALL_LANES, cells[CELLS - 1].scores.label, 1);
    if (lane() == 0) below = edge.label;
    double running = edge.arriving;
#pragma unroll
    for (int k = 0; k < CELLS; k++) running = most(running, cells[k].leaving(k ? cells[k - 1].scores.label : below));
#pragma unroll
    for (int by = 1; by < WARP; by *= 2) running = most(running, __shfl_up_sync(ALL_LANES, running, by));
    double arriving = __shfl_up_sync(ALL_LANES, running, 1);
    if (lane() == 0) arriving = edge.arriving;

    const double as_blank = row_.emission(t, row_.blank), as_free = free_emission(t);
    unsigned moves = 0;
#pragma unroll
    for (int k = 0; k < CELLS; k++) {
      const double own = cells[k].scores.label;
      arriving = most(arriving, cells[k].leaving(below));
      moves |= unsigned(cells[k].step(below, arriving, as_blank, as_free, emission(t, cells[k].label))) << 4 * k;
      below = own;
    }
    edge = {below, arriving};
    return moves;
  }

  // For one thread, until the path leaves the tile that starts at frame `top` and position `base`.
  INLINE void trace_tile(i64 top, i64 base, i64& t, i64& state) const {
    while (t >= top && state / 2 >= base) {
      const int i = int(state / 2 - base);
      const int moved = moves_[(t - top) * blockDim.x + i / CELLS] >> (4 * (i % CELLS) + 2 * (state & 1)) & 3;
      if (state % 2 == 0 && moved == BY_SKIPPING) {
        do state -= 2;
        while (skip_totals_[state / 2] < 0);
      } else {
        path_[t--] = state;
        state -= moved;
      }
    }
  }

  const Row<In>& row_;
  const Script& script_;
  i64 width_, height_, strips_;  // A tile's positions and frames, and the tiles side by side.
  Scores* lattices_;
  Edge* edges_;
  double* skip_totals_;  // For each position.
  i64* path_;
  unsigned* moves_;
};

// `chosen` lists the rows to do; null means all. Each block has `scratch_bytes` of its own.
LATTICE_KERNEL(MAX_THREADS) ctc_script(
    double* scores, signed char* statuses, i64* spans, double* means, double* lost, bool* is_unscripted,
    const i64* sentence_offsets, const i64* sentence_ends, const double* skip_totals, i64 delimiter,
    const double* free_costs, const double* unknown_word_costs, const In* logits, const In* peaks, const double* log_sums,
    const i64* frame_offsets, const char* label_bytes, i64 label_width, const i64* label_offsets, const i64* chosen,
    i64 rows, i64 classes, i64 blank, i64 refuse_probabilities, i64 /* optional_last */, char* scratch,
    i64 scratch_bytes, i64 /* lattices */, i64 frame_spans) {
  const Labels labels{label_bytes, label_width};
  for (i64 turn = blockIdx.x; turn < rows; turn += gridDim.x) {
    const i64 i = chosen ? chosen[turn] : turn, sentence = sentence_offsets[i];
    const i64 start = frame_offsets[i], first_label = label_offsets[i], length = label_offsets[i + 1] - first_label;
    const Row<In> row{logits + start * classes, peaks + start, labels.from(first_label), frame_offsets[i + 1] - start,
                      classes, length, blank, length};
    const Script script{sentence_ends + sentence, skip_totals + sentence, sentence_offsets[i + 1] - sentence,
                        delimiter, free_costs[i], unknown_word_costs[i]};
    for (i64 at = first_label + threadIdx.x; at < first_label + length; at += blockDim.x)
      spans[2 * at] = spans[2 * at + 1] = 0, means[at] = 0;

    const double denominators = row.sum_over_frames(log_sums + start);
    const Status status = row.status(denominators != denominators, refuse_probabilities, /*allow_unknown=*/true);
    double best = -infinity<double>();
    if (status == OK) {
      const ScriptViterbi viterbi(row, script, scratch + blockIdx.x * scratch_bytes, frame_spans);
      i64 state;
      best = viterbi.forward(state);
      viterbi.trace(state);
      viterbi.write(log_sums + start, spans + 2 * first_label, means + first_label, lost + start, is_unscripted + start);
    }
    if (threadIdx.x == 0) scores[i] = best - denominators, statuses[i] = status;
  }
}
