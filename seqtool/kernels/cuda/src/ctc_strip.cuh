// A warp's stretch of the lattice, which stays in registers for a leaf of frames.
//
// Each lane holds CELLS neighbouring positions. A path moves one position a frame at most, so a strip
// that overlaps its neighbours by LEAF positions needs no word from them until the leaf ends. What it
// computes in the overlap is wrong, and dropped.
#include "ctc_table.cuh"

constexpr int STRIP = WARP * CELLS;

template <class Real>
struct alignas(16) Position {
  Wide<Real> blank, label;
};

template <class In, class Real>
class Strip {
 public:
  using P = Wide<Real>;
  using Record = P[LEAF][CELLS];

  // The strip that owns a position. A row that fits one strip needs no overlap.
  INLINE static int holding(const LossRow& row, int position) {
    return row.length < STRIP ? 0 : position / (STRIP - 2 * LEAF);
  }

  INLINE Strip(const Table<In, Real>& table) : table_(table), row_(table.row), blank_slot_(table.slot_of(row_.blank)) {}

  INLINE void move_to(int index) {
    if (index == index_) return;
    index_ = index;
    const int overlap = row_.length < STRIP ? 0 : LEAF;
    first_ = index * (STRIP - 2 * overlap) - overlap + lane() * CELLS;
#pragma unroll
    for (int k = 0; k < CELLS; k++) {
      const int i = first_ + k;
      const int place = lane() * CELLS + k;
      const bool has_label = i >= 0 && i < row_.length;
      slot_[k] = has_label ? table_.slot_of(row_.labels[i]) : blank_slot_;
      may_skip_[k] = has_label && i > 0 && row_.labels[i] != row_.labels[i - 1];
      owned_[k] = place >= overlap && place < STRIP - overlap && i <= row_.length;
    }
  }

  // Outside the band of frame t, a saved lattice holds leftovers.
  INLINE void load(const Position<Real>* lattice, int t) {
    const int low = row_.band_first(t), high = row_.band_last(t);
#pragma unroll
    for (int k = 0; k < CELLS; k++) {
      cells_[k] = {wide_zero<Real>(), wide_zero<Real>()};
      if (first_ + k >= low && first_ + k <= high) cells_[k] = lattice[first_ + k];
    }
  }

  INLINE void store(Position<Real>* lattice) const {
#pragma unroll
    for (int k = 0; k < CELLS; k++)
      if (owned_[k]) lattice[first_ + k] = {renormalise(cells_[k].blank), renormalise(cells_[k].label)};
  }

  // Shows `visit(t, k, value)` each label state on the way.
  template <class Visit>
  INLINE void forward(int count, Visit visit) {
    for (int t = 0; t < count; t++) {
      const P* emissions = table_.emissions + t * table_.stride();
      const P blank_emission = emissions[blank_slot_];
      P below = from_lane_below(cells_[CELLS - 1].label);
#pragma unroll
      for (int k = 0; k < CELLS; k++) {
        const P into_blank = cells_[k].blank + below;
        const P into_label = cells_[k].label + select(may_skip_[k], into_blank, cells_[k].blank);
        below = cells_[k].label;
        cells_[k] = {into_blank * blank_emission, into_label * emissions[slot_[k]]};
        visit(t, k, cells_[k].label);
      }
    }
  }

  // `alpha` is the way forward's label states. Their products with these are shares of the paths.
  INLINE void backward(int count, const Record& alpha) {
    for (int t = count - 1; t >= 0; t--) {
      const P* emissions = table_.emissions + t * table_.stride();
      const P blank_emission = emissions[blank_slot_];
      typename Table<In, Real>::Share shares[CELLS], taken = 0;
      P onward[CELLS + 1];
#pragma unroll
      for (int k = 0; k < CELLS; k++) {
        shares[k] = owned_[k] ? table_.fixed_point(alpha[t][k] * cells_[k].label) : 0;
        taken += shares[k];
        const P blank = cells_[k].blank * blank_emission, label = cells_[k].label * emissions[slot_[k]];
        cells_[k] = {blank + label, label};
        onward[k] = select(may_skip_[k], cells_[k].blank, blank);
      }
      onward[CELLS] = from_lane_above(onward[0]);
#pragma unroll
      for (int k = 0; k < CELLS; k++) {
        cells_[k].label = cells_[k].label + onward[k + 1];
        table_.add_share(t, slot_[k], shares[k]);
      }
      table_.add_warps_share(t, blank_slot_, taken);
    }
  }

 private:
  const Table<In, Real>& table_;
  const LossRow& row_;
  const int blank_slot_;
  int index_ = -1, first_;
  Position<Real> cells_[CELLS];
  int slot_[CELLS];
  bool may_skip_[CELLS], owned_[CELLS];
};
