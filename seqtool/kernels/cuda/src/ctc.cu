// CTC loss and its gradient, a block for each row, after ctc_frames.cu has run. The launcher defines
// In, Real, GRADIENT, CELLS, LEAF, SHARED_SLOTS, SHARED_TABLE, MAX_THREADS, FLOOR and UNSETTLED.
//
// Every cell sees the same arithmetic whatever CELLS, the size of the block and the checkpoints are,
// so the launcher may fit those to the batch without changing a bit of any result.
#include "checkpoints.cuh"
#include "ctc_strip.cuh"

using P = Wide<Real>;

class Recursion {
 public:
  // `lattices` has room for two, and with a gradient for the checkpoints after those.
  INLINE Recursion(const Table<In, Real>& table, Position<Real>* lattices, Checkpoints checkpoints)
      : table_(table),
        row_(table.row),
        strip_(table),
        lattices_(lattices),
        checkpoints_(checkpoints),
        leaves_(unsigned((row_.frames + LEAF - 1) / LEAF)) {}

  // The sum over all paths.
  INLINE P forward() {
    if (threadIdx.x == 0) alpha(0)[0] = {{1, 0}, wide_zero<Real>()};
    for (unsigned leaf = 0; leaf < leaves_; leaf++) advance(leaf);
    // A path ends in the last label or the blank after it.
    const Position<Real>* last = alpha(leaves_);
    const int reached = row_.band_last(row_.frames);
    P paths = wide_zero<Real>();
    for (int end = row_.required; end <= row_.length; end++) {
      if (end <= reached) paths = paths + last[end].blank;
      if (end && end - 1 <= reached) paths = paths + last[end - 1].label;
    }
    return renormalise(paths);
  }

  // Takes each class's share of the paths from `gradient`, which holds the softmax.
  INLINE void backward(P paths, In* gradient) {
    // Starting from 1 / paths makes alpha * beta a share of all paths.
    const P start{1 / paths.mantissa, -paths.exponent}, zero = wide_zero<Real>();
    if (threadIdx.x == 0)
      for (int i = row_.band_first(row_.frames); i <= row_.length; i++)
        beta(leaves_)[i] = {select(i >= row_.required, start, zero), select(i < row_.length, start, zero)};
    for (unsigned end = leaves_; end; end--) {
      for (unsigned leaf = checkpoints_.kept_before(end); leaf < end - 1; leaf++) advance(leaf);
      retreat(end - 1, gradient);
    }
  }

 private:
  INLINE Position<Real>* lattice(unsigned place) const { return lattices_ + i64(place) * (row_.length + 1); }
  INLINE Position<Real>* alpha(unsigned leaf) const { return lattice(GRADIENT ? 2 + checkpoints_.place(leaf) : leaf % 2); }
  INLINE Position<Real>* beta(unsigned leaf) const { return lattice(leaf % 2); }
  INLINE int frames_from(int from) const { return least(LEAF, row_.frames - from); }

  // Deals the strips that meet the band of these frames to the warps.
  template <class Work>
  INLINE void for_strips(int from, int count, Work work) {
    const int first = strip_.holding(row_, row_.band_first(from));
    const int last = strip_.holding(row_, row_.band_last(from + count));
    __syncthreads();
    for (int index = first + threadIdx.x / WARP; index <= last; index += blockDim.x / WARP) {
      strip_.move_to(index);
      work();
    }
    __syncthreads();
  }

  INLINE void advance(unsigned leaf) {
    const int from = leaf * LEAF;
    const int count = frames_from(from);
    table_.fill<false>(from, count);
    for_strips(from, count, [&] {
      strip_.load(alpha(leaf), from);
      strip_.forward(count, [](int, int, P) {});
      strip_.store(alpha(leaf + 1));
    });
  }

  // Going over the leaf again costs less than a record of every frame in device memory would.
  INLINE void retreat(unsigned leaf, In* gradient) {
    const int from = leaf * LEAF;
    const int count = frames_from(from);
    table_.fill<true>(from, count);
    for_strips(from, count, [&] {
      Strip<In, Real>::Record record;
      strip_.load(alpha(leaf), from);
      strip_.forward(count, [&](int t, int k, P label) { record[t][k] = label; });
      strip_.load(beta(leaf + 1), from + count);
      strip_.backward(count, record);
      strip_.store(beta(leaf));
    });
    table_.subtract_shares(from, count, gradient);
  }

  const Table<In, Real>& table_;
  const LossRow& row_;
  Strip<In, Real> strip_;
  Position<Real>* lattices_;
  Checkpoints checkpoints_;
  unsigned leaves_;
};

// The log of the sum over all paths. If that is above FLOOR, the gradient is finished too.
// `scratch` is laid out as `loss_shape` in ctc_shape.py counts it.
INLINE double log_paths(const LossRow& row, In* gradient, char* scratch, i64 lattices, Checkpoints checkpoints) {
  if (row.required > row.frames) return -infinity<double>();
  if (row.frames == 0) return 0;
  using Share = Table<In, Real>::Share;
  const i64 most_slots = least(row.classes, row.length + 1);
  auto* positions = reinterpret_cast<Position<Real>*>(scratch);
  auto* emissions = reinterpret_cast<P*>(positions + lattices * (row.length + 1));
  auto* shares = reinterpret_cast<Share*>(emissions + LEAF * most_slots);
  int* slot_class = reinterpret_cast<int*>(shares + LEAF * most_slots);
  Table<In, Real> table{row, emissions, shares, slot_class, slot_class + most_slots, 0};
  // Chosen at run time, the memory would be reached by slower instructions that serve either kind.
  if constexpr (SHARED_TABLE) {
    __shared__ P shared_emissions[LEAF * SHARED_SLOTS];
    __shared__ Share shared_shares[GRADIENT ? LEAF * SHARED_SLOTS : 1];
    table.emissions = shared_emissions, table.shares = shared_shares;
  }
  table.assign_slots();

  Recursion recursion(table, positions, checkpoints);
  const P paths = recursion.forward();
  const double result = wide_log(paths);
  if (GRADIENT && result > FLOOR) recursion.backward(paths, gradient);
  return result;
}

// `chosen` lists the rows to do; null means all. Each block has `scratch_bytes` of its own.
LATTICE_KERNEL(MAX_THREADS) ctc(
    double* losses, signed char* statuses, In* gradients, const In* logits, const In* peaks, const double* log_sums,
    const i64* frame_offsets, const char* label_bytes, i64 label_width, const i64* label_offsets, const i64* chosen,
    i64 rows, i64 classes, i64 blank, i64 refuse_probabilities, i64 optional_last, char* scratch, i64 scratch_bytes,
    i64 lattices, i64 fan) {
  const Labels labels{label_bytes, label_width};
  for (i64 turn = blockIdx.x; turn < rows; turn += gridDim.x) {
    const i64 i = chosen ? chosen[turn] : turn;
    const i64 start = frame_offsets[i];
    const int frames = frame_offsets[i + 1] - start, length = label_offsets[i + 1] - label_offsets[i];
    const LossRow row{logits + start * classes, peaks + start, labels.from(label_offsets[i]), frames,
                      int(classes), length, int(blank), optional_last && length ? length - 1 : length};
    In* gradient = GRADIENT ? gradients + start * classes : nullptr;

    const double denominators = row.sum_over_frames(log_sums + start);
    double loss = denominators;
    signed char status = row.status(denominators != denominators, refuse_probabilities);
    if (status == OK) {
      const double paths = log_paths(row, gradient, scratch + blockIdx.x * scratch_bytes, lattices, {unsigned(fan)});
      loss = denominators > paths ? denominators - paths : 0;
      if (!(paths > FLOOR)) {
        if (sizeof(Real) == 4) status = UNSETTLED;
        else if (GRADIENT)
          for (i64 at = threadIdx.x; at < row.frames * classes; at += blockDim.x) gradient[at] = 0;
      }
    }
    if (threadIdx.x == 0) losses[i] = loss, statuses[i] = status;
  }
}
