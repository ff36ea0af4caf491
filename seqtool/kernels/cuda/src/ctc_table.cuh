// One leaf's emissions, and its shares of the paths, with a slot for each class that the row uses.
// That takes one exp for each class instead of each label, and keeps exp out of the recursion.
#include "ctc_row.cuh"
#include "wide.cuh"

// Shares are summed in fixed point. Integer atomics give the same bits in any order.
template <int BYTES>
struct FixedPoint { using Type = unsigned; };
template <>
struct FixedPoint<8> { using Type = u64; };

// Sizes of 32 bits take half the registers. The launcher refuses rows that they cannot count.
using LossRow = Row<In, int>;

template <class In, class Real>
struct Table {
  using Share = typename FixedPoint<sizeof(In)>::Type;
  static constexpr int SHARE_BITS = 8 * sizeof(Share) - 2;

  const LossRow& row;
  Wide<Real>* emissions;  // [LEAF, stride]: exp(x - peak), unnormalised.
  Share* shares;          // [LEAF, stride]. The blank's slot collects the sum of the labels' shares.
  int *slot_class, *class_slot;
  int slots;

  INLINE int stride() const { return SHARED_TABLE ? SHARED_SLOTS : slots; }

  // A narrow frame is its own table.
  INLINE bool slots_are_classes() const { return row.classes <= SHARED_SLOTS; }
  INLINE int slot_of(i64 label) const { return slots_are_classes() ? int(label) : class_slot[label]; }
  INLINE int class_of(int slot) const { return slots_are_classes() ? slot : slot_class[slot]; }

  // Which class gets which slot is left to a race; no result depends on it.
  INLINE void assign_slots() {
    slots = row.classes;
    if (slots_are_classes()) return;
    __shared__ int taken;
    if (threadIdx.x == 0) taken = 0;
    const auto class_at = [&](int i) { return int(i < row.length ? row.labels[i] : row.blank); };
    for (int i = threadIdx.x; i <= row.length; i += blockDim.x) class_slot[class_at(i)] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i <= row.length; i += blockDim.x)
      if (atomicExch(class_slot + class_at(i), 1) == 0) slot_class[atomicAdd(&taken, 1)] = class_at(i);
    __syncthreads();
    slots = taken;
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) class_slot[slot_class[slot]] = slot;
    __syncthreads();
  }

  // A slot is filled and emptied by one thread, so no barrier is needed between those two.
  template <bool CLEAR_SHARES>
  INLINE void fill(int from, int count) const {
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
      const In* logits = row.logits + i64(from) * row.classes + class_of(slot);
      Real below_peak[LEAF];
#pragma unroll
      for (int t = 0; t < LEAF; t++, logits += row.classes)
        below_peak[t] = t < count ? Real(*logits) - Real(row.peaks[from + t]) : 0;
#pragma unroll
      for (int t = 0; t < LEAF; t++) {
        emissions[t * stride() + slot] = wide_exp(below_peak[t]);
        if (CLEAR_SHARES) shares[t * stride() + slot] = 0;
      }
    }
  }

  INLINE static Share fixed_point(Wide<Real> share) {
    return Share(mul_add(share.mantissa, power_of_two(share.exponent + SHARE_BITS), Real(0.5)));
  }

  INLINE void add_share(int t, int slot, Share share) const {
    if (share) atomicAdd(shares + t * stride() + slot, share);
  }

  // For a slot that every lane of the warp adds to. Their atomics would have to take turns.
  INLINE void add_warps_share(int t, int slot, Share share) const {
    for (int step = WARP / 2; step; step /= 2) share += __shfl_xor_sync(ALL_LANES, share, step);
    if (lane() == 0) add_share(t, slot, share);
  }

  // The blank's share is what the labels leave, which spares recording the blank states.
  INLINE void subtract_shares(int from, int count, In* gradient) const {
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
      const bool is_blank = class_of(slot) == row.blank;
      In* column = gradient + i64(from) * row.classes + class_of(slot);
      In softmax[LEAF];
#pragma unroll
      for (int t = 0; t < LEAF; t++, column += row.classes) softmax[t] = t < count ? *column : 0;
#pragma unroll
      for (int t = LEAF - 1; t >= 0; t--) {
        column -= row.classes;
        const In share = In(shares[t * stride() + slot]) * In(1. / (u64(1) << SHARE_BITS));
        if (t < count && !is_zero(emissions[t * stride() + slot])) *column = softmax[t] - (is_blank ? 1 - share : share);
      }
    }
  }
};
