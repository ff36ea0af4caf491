// One leaf's emissions, and its shares of the paths, with a slot for each class that the row uses.
// That takes one exp for each class instead of each label, and keeps exp out of the recursion.
#include "ctc_row.cuh"
#include "wide.cuh"

// Shares are summed in fixed point. Integer atomics give the same bits in any order.
template <int BYTES>
struct FixedPoint { using Type = unsigned; };
template <>
struct FixedPoint<8> { using Type = u64; };

template <class In, class Real>
struct Table {
  using Share = typename FixedPoint<sizeof(In)>::Type;
  static constexpr int SHARE_BITS = 8 * sizeof(Share) - 2;

  const Row<In>& row;
  Wide<Real>* emissions;  // [LEAF, slots]: exp(x - peak), unnormalised.
  Share* shares;          // [LEAF, slots]. The blank's slot collects the sum of the labels' shares.
  int *slot_class, *class_slot;
  int slots;

  // A narrow frame is its own table.
  INLINE bool slots_are_classes() const { return row.classes <= SHARED_SLOTS; }
  INLINE int slot_of(i64 label) const { return slots_are_classes() ? int(label) : class_slot[label]; }
  INLINE int class_of(int slot) const { return slots_are_classes() ? slot : slot_class[slot]; }

  // Which class gets which slot is left to a race; no result depends on it.
  INLINE void assign_slots() {
    slots = int(row.classes);
    if (slots_are_classes()) return;
    __shared__ int taken;
    if (threadIdx.x == 0) taken = 0;
    const auto class_at = [&](i64 i) { return int(i < row.length ? row.labels[i] : row.blank); };
    for (i64 i = threadIdx.x; i <= row.length; i += blockDim.x) class_slot[class_at(i)] = 0;
    __syncthreads();
    for (i64 i = threadIdx.x; i <= row.length; i += blockDim.x)
      if (atomicExch(class_slot + class_at(i), 1) == 0) slot_class[atomicAdd(&taken, 1)] = class_at(i);
    __syncthreads();
    slots = taken;
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) class_slot[slot_class[slot]] = slot;
    __syncthreads();
  }

  // A slot is filled and emptied by one thread, so no barrier is needed between those two.
  template <bool CLEAR_SHARES>
  INLINE void fill(i64 from, int count) const {
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
      const In* logits = row.logits + from * row.classes + class_of(slot);
      Real below_peak[LEAF];
#pragma unroll
      for (int t = 0; t < LEAF; t++) {
        const int held = least(t, count - 1);
        below_peak[t] = Real(logits[held * row.classes]) - Real(row.peaks[from + held]);
      }
#pragma unroll
      for (int t = 0; t < LEAF; t++) {
        emissions[t * slots + slot] = wide_exp(below_peak[t]);
        if (CLEAR_SHARES) shares[t * slots + slot] = 0;
      }
    }
  }

  INLINE static Share fixed_point(Wide<Real> share) {
    return Share(mul_add(share.mantissa, power_of_two(share.exponent + SHARE_BITS), Real(0.5)));
  }

  INLINE void add_share(int t, int slot, Share share) const {
    if (share) atomicAdd(shares + t * slots + slot, share);
  }

  // The blank's share is what the labels leave, which spares recording the blank states.
  INLINE void subtract_shares(i64 from, int count, In* gradient) const {
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
      const bool is_blank = class_of(slot) == row.blank;
      In* column = gradient + from * row.classes + class_of(slot);
      In softmax[LEAF];
#pragma unroll
      for (int t = 0; t < LEAF; t++) softmax[t] = column[least(t, count - 1) * row.classes];
#pragma unroll
      for (int t = 0; t < LEAF; t++) {
        const In share = In(shares[t * slots + slot]) * In(1. / (u64(1) << SHARE_BITS));
        if (t < count && !is_zero(emissions[t * slots + slot]))
          column[t * row.classes] = softmax[t] - (is_blank ? 1 - share : share);
      }
    }
  }
};
