// CTC loss and its gradient, on probabilities that carry their own exponents (docs/kernels.md).
#pragma once

#include "checkpoints.h"
#include "emissions.h"

// The forward and backward recursions of one row, in Real arithmetic. Emissions are not
// normalised; the caller subtracts the denominators once.
template <class In, class Real, bool GRADIENT>
class Recursion {
 public:
  Recursion(const Row<In>& row, Arena& arena)
      : row_(row),
        lattice_(row, arena),
        checkpoints_(arena, GRADIENT ? row.frames : 1, lattice_.vectors * sizeof(P), lattice_.vectors * sizeof(States),
                     LEAF_BYTES),
        emissions_(lattice_, arena),
        alpha_(arena.take<States>(lattice_.vectors)),
        beta_(arena.take<States>(GRADIENT ? lattice_.vectors : 0)),
        records_(arena.take<P>(GRADIENT ? checkpoints_.leaf() * lattice_.vectors : 0)) {}

  // NaN if a frame is not a distribution. This comes first, and writes the softmax to `gradient`.
  double log_denominators(In* gradient) {
    lattice_.build();
    return emissions_.template log_denominators<GRADIENT>(gradient);
  }

  // Real arithmetic serves only paths that are more likely than this.
  double least_log_paths() const { return emissions_.least_log_paths(); }

  // The log of the sum over all paths. If it is not too low, each class's share of the paths is taken
  // from `gradient`.
  double log_paths(In* gradient) { return lattice_.small_table() ? run<true>(gradient) : run<false>(gradient); }

 private:
  using P = Wide<Real>;
  using V = Vec<Real>;
  struct States {
    P blank, label;
  };
  static constexpr int N = LANES<Real>;
  // Frames between renormalisations. A mantissa grows at most 6 times a frame, 2^42 in a block.
  static constexpr int BLOCK = EMISSION_BLOCK;
  static constexpr int64_t LEAF_BYTES = 1 << 24;
  // A share of the paths too small to show in the gradient.
  static constexpr Real NEGLIGIBLE = sizeof(In) == 4 ? 0x1p-36 : 0x1p-66;

  template <bool SMALL>
  double run(In* gradient) {
    clear(alpha_);
    alpha_[0].blank.set_one(0);
    if constexpr (!GRADIENT) {
      forward<SMALL, false>(0, row_.frames);
      return total().log(0);
    } else {
      P paths = P::zero();
      auto advance = [&](int64_t from, int64_t to) { forward<SMALL, false>(from, to); };
      auto revisit = [&](int64_t from, int64_t to) {
        forward<SMALL, true>(from, to);
        if (to == row_.frames) {
          paths = total();
          if (!(paths.log(0) > least_log_paths())) return false;
          start_backward(paths);
        }
        backward<SMALL>(from, to, gradient);
        return true;
      };
      checkpoints_.walk(alpha_, advance, revisit);
      return paths.log(0);
    }
  }

  void clear(States* states) const {
    for (int64_t v = 0; v < lattice_.vectors; v++) states[v] = {P::zero(), P::zero()};
  }

  // A path ends in the last label or the blank after it.
  P total() const {
    P sum = P::zero();
    for (int64_t end = row_.required; end <= row_.length; end++) {
      sum = sum + alpha_[end / N].blank.spread(end % N);
      if (end) sum = sum + alpha_[(end - 1) / N].label.spread((end - 1) % N);
    }
    return renormalise(sum);
  }

  // The way back starts a frame after the last, in the blank to which those states lead. Starting from
  // 1 / paths makes alpha * beta a share of all paths.
  void start_backward(P paths) {
    clear(beta_);
    for (int64_t end = row_.required; end <= row_.length; end++) {
      beta_[end / N].blank.mantissa[end % N] = 1 / paths.mantissa[0];
      beta_[end / N].blank.exponent[end % N] = -paths.exponent[0];
    }
  }

  void renormalise_band(States* states, int64_t t) const {
    for (int64_t v = lattice_.band_first(t), last = lattice_.band_last(t); v <= last; v++)
      states[v] = {renormalise(states[v].blank), renormalise(states[v].label)};
  }

  template <bool SMALL, bool RECORD>
  void forward(int64_t from, int64_t to) {
    States* __restrict alpha = alpha_;
    const auto* __restrict links = lattice_.links;
    for (int64_t start = from; start < to; start += BLOCK) {
      const int64_t end = least(to, start + BLOCK);
      emissions_.prepare(start, end);
      for (int64_t t = start; t < end; t++) {
        const auto emissions = emissions_.table(t);
        const P blank_emission = emissions.everywhere(lattice_.blank_slot);
        P* __restrict record = RECORD ? records_ + (t - from) * lattice_.vectors : nullptr;
        P below = P::zero();
        for (int64_t v = lattice_.band_first(t), last = lattice_.band_last(t); v <= last; v++) {
          P blank = alpha[v].blank, label = alpha[v].label;
          P into_blank = blank + lower_neighbours(below, label);
          P into_label = label + select(links[v].may_skip, into_blank, blank);
          below = label;
          label = into_label * emissions.template at<SMALL>(links[v].slot);
          alpha[v].blank = into_blank * blank_emission;
          alpha[v].label = label;
          if (RECORD) record[v] = label;
        }
      }
      renormalise_band(alpha, end - 1);
    }
  }

  template <bool SMALL>
  void backward(int64_t from, int64_t to, In* gradient) {
    States* __restrict beta = beta_;
    const auto* __restrict links = lattice_.links;
    for (int64_t end = to; end > from; end -= BLOCK) {
      const int64_t start = most(from, end - BLOCK);
      emissions_.prepare(start, end);
      for (int64_t t = end - 1; t >= start; t--) {
        const auto emissions = emissions_.table(t);
        const P blank_emission = emissions.everywhere(lattice_.blank_slot);
        P* __restrict record = records_ + (t - from) * lattice_.vectors;
        P above = P::zero();
        // Beta comes from the next frame's band. A share beyond this frame's own is never read.
        for (int64_t v = lattice_.band_last(t + 1), first = lattice_.band_first(t); v >= first; v--) {
          P blank = beta[v].blank, label = beta[v].label;
          P from_blank = blank + label;
          P onward = select(links[v].may_skip, from_blank, blank);
          P from_label = label + upper_neighbours(onward, above);
          above = onward;
          P share = record[v] * from_label;
          record[v].mantissa = scale(share.mantissa, share.exponent);
          beta[v].blank = from_blank * blank_emission;
          beta[v].label = from_label * emissions.template at<SMALL>(links[v].slot);
        }
      }
      renormalise_band(beta, start);
      for (int64_t t = start; t < end; t++)
        subtract_shares(t, records_ + (t - from) * lattice_.vectors, gradient + t * row_.stride);
    }
  }

  // The blank's share is what the labels leave, which spares recording the blank states.
  void subtract_shares(int64_t t, const P* record, In* gradient) const {
    const int64_t* labels = row_.labels;
    V taken{};
    for (int64_t v = lattice_.band_first(t), last = lattice_.band_last(t); v <= last; v++) {
      if (!greater_bits(record[v].mantissa, splat(NEGLIGIBLE))) continue;
      taken += record[v].mantissa;
      const Real* shares = reinterpret_cast<const Real*>(&record[v].mantissa);
      const int64_t count = least(N, row_.length - v * N);
      for (int64_t lane = 0; lane < count; lane++) gradient[labels[v * N + lane]] -= In(shares[lane]);
    }
    if (row_.frame(t)[row_.blank] != -Format<In>::INF) gradient[row_.blank] -= In(1 - fold_sum(taken)[0]);
  }

  const Row<In>& row_;
  Lattice<In, Real> lattice_;
  Checkpoints checkpoints_;
  Emissions<In, Real> emissions_;
  States *alpha_, *beta_;
  P* records_;
};

// Returns NaN for bad logits.
template <bool GRADIENT, class Real, class In>
static double row_loss(const Row<In>& row, In* gradient, void* scratch) {
  Arena arena(scratch);
  Recursion<In, Real, GRADIENT> recursion(row, arena);
  double denominators = recursion.log_denominators(gradient);
  if (denominators != denominators) return denominators;
  const double floor = recursion.least_log_paths();
  double paths = -Format<double>::INF;
  if (row.has_room()) {
    if (floor < Format<double>::INF) paths = recursion.log_paths(gradient);
    if constexpr (sizeof(Real) == 4)
      if (!(paths > floor)) return row_loss<GRADIENT, double>(row, gradient, scratch);
  }
  if (GRADIENT && !(paths > floor))
    for (int64_t t = 0; t < row.frames; t++) memset(gradient + t * row.stride, 0, row.classes * sizeof(In));
  return denominators > paths ? denominators - paths : 0;
}

template <bool GRADIENT, class In>
static void ctc_batch(double* loss, int8_t* status, In* gradients, const CtcBatch& batch, void* scratch) {
  FlushSubnormals flush;
  for_good_rows<In>(batch, status, [&](int64_t i, const Row<In>& row) {
    In* gradient = GRADIENT ? gradients + batch.frame_starts[i] * batch.classes : nullptr;
    if (row.frames == 0) loss[i] = row.required ? Format<double>::INF : 0;
    else if (row.frames <= FLOAT32_FRAMES) loss[i] = row_loss<GRADIENT, In>(row, gradient, scratch);
    else loss[i] = row_loss<GRADIENT, double>(row, gradient, scratch);
    return loss[i] == loss[i];
  });
}

template <bool GRADIENT, class In>
static int64_t batch_scratch(const CtcBatch& batch) {
  auto own = [](int64_t, const Row<In>& row, Arena& arena) {
    if (row.frames <= FLOAT32_FRAMES) Recursion<In, In, GRADIENT>(row, arena);
  };
  auto wide = [](int64_t, const Row<In>& row, Arena& arena) { Recursion<In, double, GRADIENT>(row, arena); };
  return most(largest_scratch<In>(batch, own), largest_scratch<In>(batch, wide));
}

template <class In, class Out>
static void ctc(double* loss, int8_t* status, Out* gradients, const CtcBatch& batch, void* scratch) {
  if (gradients) ctc_batch<true>(loss, status, gradients, batch, scratch);
  else ctc_batch<false>(loss, status, gradients, batch, scratch);
}

template <class In>
static int64_t ctc_scratch(const CtcBatch& batch, bool with_gradient) {
  return with_gradient ? batch_scratch<true, In>(batch) : batch_scratch<false, In>(batch);
}

static void widen_float16(float* to, const Float16* from, int64_t count) {
  for_vectors<float>(count, [&](auto place) ALWAYS {
    Float16 values[LANES<float>] = {};
    memcpy(values, from + place.at, place.count * sizeof(Float16));
    place.put(to, load_float16(values));
  });
}

// Each row is widened just before it is computed, so the copy is small and stays in the cache.
template <>
void ctc<Float16>(double* loss, int8_t* status, float* gradients, const CtcBatch& batch, void* scratch) {
  for (int64_t i = 0; i < batch.sequences; i++) {
    const Row<Float16> row(batch, i);
    Arena arena(scratch);
    float* widened = arena.take<float>(row.frames * row.classes);
    widen_float16(widened, row.logits, row.frames * row.classes);
    const int64_t frame_offsets[] = {0, row.frames};
    CtcBatch one = batch;
    one.logits = widened, one.frame_starts = one.frame_offsets = frame_offsets;
    one.label_offsets += i, one.sequences = 1;
    float* gradient = gradients ? gradients + batch.frame_offsets[i] * batch.classes : nullptr;
    ctc<float>(loss + i, status + i, gradient, one, arena.take<char>(0));
  }
}

template <>
int64_t ctc_scratch<Float16>(const CtcBatch& batch, bool with_gradient) {
  auto widened = [](int64_t, const Row<Float16>& row, Arena& arena) { arena.take<float>(row.frames * row.classes); };
  return largest_scratch<Float16>(batch, widened) + ctc_scratch<float>(batch, with_gradient);
}
