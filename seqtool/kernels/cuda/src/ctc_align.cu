// The best CTC path, a block for each row, after ctc_frames.cu has run. The launcher defines In, CELLS,
// LEAF and MAX_THREADS.
//
// A score is a float64 sum of logit - peak, frame by frame, as in the reference, so every comparison
// sees the reference's bits. The way forward keeps only checkpoints. The way back replays each leaf to
// learn its decisions, and only at the positions that can reach the state that the path is known to be in.
#include "checkpoints.cuh"
#include "viterbi.cuh"

constexpr int STRIP = WARP * CELLS;
static_assert(LEAF < WARP && 4 * LEAF <= 64, "a leaf is traced by one warp, with four bits a frame");

// The positions after t frames that lie between the start and those from `low` to `high` after `frames`.
// A score in the cone depends on none outside it, and a saved lattice holds leftovers there.
struct Cone {
  i64 frames, low, high;

  INLINE i64 first(i64 t) const { return most<i64>(0, low - (frames - t)); }
  INLINE i64 last(i64 t) const { return least(high, t); }
};

class Viterbi {
 public:
  INLINE Viterbi(const Row<In>& row, Scores* lattices, Checkpoints checkpoints)
      : row_(row), lattices_(lattices), checkpoints_(checkpoints), leaves_(unsigned((row.frames + LEAF - 1) / LEAF)) {}

  // The best path's score, and its last state.
  INLINE double forward(i64& state) const {
    if (threadIdx.x == 0) lattice(0)[0] = {0, -infinity<double>()};
    __syncthreads();
    const Cone cone{row_.frames, row_.required - 1, row_.length};
    for (unsigned leaf = 0; leaf < leaves_; leaf++) advance(leaf, cone);
    // A tie ends without the optional label, and in the blank.
    double best = -infinity<double>();
    for (i64 end = row_.required; end <= row_.length; end++) {
      const double blank = saved(leaves_, end, cone).blank, label = saved(leaves_, end - 1, cone).label;
      if (blank > best) best = blank, state = 2 * end;
      if (label > best) best = label, state = 2 * end - 1;
    }
    __syncthreads();
    return best;
  }

  // Fills `path` with the state at each frame.
  INLINE void trace(i64 state, i64* path) const {
    __shared__ i64 earlier_state;
    for (unsigned end = leaves_; end; end--) {
      const Cone cone{start_of(end), state / 2, state / 2};
      for (unsigned leaf = checkpoints_.kept_before(end); leaf < end - 1; leaf++) advance(leaf, cone);
      if (threadIdx.x < WARP) state = trace_leaf(end - 1, cone, state, path);
      if (threadIdx.x == 0) earlier_state = state;
      __syncthreads();
      state = earlier_state;
      __syncthreads();
    }
  }

 private:
  INLINE Scores* lattice(unsigned leaf) const { return lattices_ + checkpoints_.place(leaf) * (row_.length + 1); }
  INLINE i64 start_of(unsigned leaf) const { return least(i64(leaf) * LEAF, row_.frames); }

  INLINE Scores saved(unsigned leaf, i64 i, Cone cone) const {
    if (i >= cone.first(start_of(leaf)) && i <= cone.last(start_of(leaf))) return lattice(leaf)[i];
    return {-infinity<double>(), -infinity<double>()};
  }

  // Runs a warp's stretch of the lattice through a leaf, in registers, each lane with COUNT neighbours
  // from `first` on. It shows `visit(frame in the leaf, moves)` every step.
  template <int COUNT, class Visit>
  INLINE void run(Cell (&cells)[COUNT], unsigned leaf, i64 first, Cone cone, Visit visit) const {
#pragma unroll
    for (int k = 0; k < COUNT; k++) {
      const i64 i = first + k, label = i < row_.length ? row_.labels[i] : row_.blank;
      cells[k] = {saved(leaf, i, cone), int(label), i > 0 && i < row_.length && label != row_.labels[i - 1]};
    }
    const i64 from = start_of(leaf);
    const int count = int(start_of(leaf + 1) - from);
#pragma unroll 4
    for (int t = 0; t < count; t++) {
      const In* logits = row_.logits + (from + t) * row_.classes;
      const double peak = widened(row_.peaks[from + t]), blank_emission = widened(logits[row_.blank]) - peak;
      double below = __shfl_up_sync(ALL_LANES, cells[COUNT - 1].scores.label, 1);
      if (lane() == 0) below = -infinity<double>();
#pragma unroll
      for (int k = 0; k < COUNT; k++) {
        const double own = cells[k].scores.label;
        visit(t, cells[k].step(below, blank_emission, widened(logits[cells[k].label]) - peak));
        below = own;
      }
    }
  }

  // A path moves one position a frame at most, so strips that overlap by LEAF need no word from each
  // other until the leaf ends. What the upper one computes in the overlap is wrong, and dropped.
  INLINE void advance(unsigned leaf, Cone cone) const {
    const i64 base = cone.first(start_of(leaf)), last = cone.last(start_of(leaf + 1));
    Scores* next = lattice(leaf + 1);
    for (i64 strip = threadIdx.x / WARP;; strip += blockDim.x / WARP) {
      const i64 start = base + strip * (STRIP - LEAF), owned = strip ? start + LEAF : start;
      if (owned > last) break;
      const i64 first = start + lane() * CELLS;
      Cell cells[CELLS];
      run(cells, leaf, first, cone, [](int, int) {});
#pragma unroll
      for (int k = 0; k < CELLS; k++)
        if (first + k >= owned && first + k <= last) next[first + k] = cells[k].scores;
    }
    __syncthreads();
  }

  // For one warp, a position a lane. From the state at the leaf's last frame to that before its first.
  INLINE i64 trace_leaf(unsigned leaf, Cone cone, i64 state, i64* path) const {
    const i64 from = start_of(leaf), base = cone.first(from);
    Cell cell[1];
    u64 moves = 0;
    run(cell, leaf, base + lane(), cone, [&](int t, int made) { moves |= u64(made) << 4 * t; });
    for (int t = int(cone.frames - from) - 1; t >= 0; t--) {
      if (lane() == 0) path[from + t] = state;
      state -= __shfl_sync(ALL_LANES, int(moves >> (4 * t + 2 * (state & 1)) & 3), int(state / 2 - base));
    }
    return state;
  }

  const Row<In>& row_;
  Scores* lattices_;
  Checkpoints checkpoints_;
  unsigned leaves_;
};

// `chosen` lists the rows to do; null means all. Each block has `scratch_bytes` of its own, laid out as
// `alignment_shape` in ctc_shape.py counts them.
LATTICE_KERNEL(MAX_THREADS) ctc_align(
    double* scores, signed char* statuses, i64* spans, double* means, const In* logits, const In* peaks,
    const double* log_sums, const i64* frame_offsets, const char* label_bytes, i64 label_width,
    const i64* label_offsets, const i64* chosen, i64 rows, i64 classes, i64 blank, i64 refuse_probabilities,
    i64 optional_last, char* scratch, i64 scratch_bytes, i64 lattices, i64 fan) {
  const Labels labels{label_bytes, label_width};
  auto* checkpoints = reinterpret_cast<Scores*>(scratch + blockIdx.x * scratch_bytes);
  for (i64 turn = blockIdx.x; turn < rows; turn += gridDim.x) {
    const i64 i = chosen ? chosen[turn] : turn;
    const i64 start = frame_offsets[i], first_label = label_offsets[i], length = label_offsets[i + 1] - first_label;
    const Row<In> row{logits + start * classes, peaks + start, labels.from(first_label), frame_offsets[i + 1] - start,
                      classes, length, blank, optional_last && length ? length - 1 : length};
    for (i64 at = first_label + threadIdx.x; at < first_label + length; at += blockDim.x)
      spans[2 * at] = spans[2 * at + 1] = 0, means[at] = 0;

    const double denominators = row.sum_over_frames(log_sums + start);
    const Status status = row.status(denominators != denominators, refuse_probabilities);
    double best = -infinity<double>();
    if (status == OK && row.required <= row.frames) {
      const Viterbi viterbi(row, checkpoints, {unsigned(fan)});
      i64 state = 0;
      best = viterbi.forward(state);
      if (best > -infinity<double>()) {
        i64* path = reinterpret_cast<i64*>(checkpoints + lattices * (length + 1));
        viterbi.trace(state, path);
        write_spans(row, path, log_sums + start, spans + 2 * first_label, means + first_label,
                    [&](i64 t, i64 label) { return row.emission(t, label); });
      }
    }
    if (threadIdx.x == 0) scores[i] = best - denominators, statuses[i] = status;
  }
}
