// What the loss takes from a row's logits: each frame's softmax, and its emissions by slot.
//
// An emission is in proportion to exp(logit - the frame's shift), and a denominator is the sum of
// those over all classes. Factors and shifts cancel in the loss; they keep the numbers in range.
#pragma once

#include "ctc_row.h"
#include "wide.h"

// The recursion prepares the tables of at most this many frames at a time.
constexpr int EMISSION_BLOCK = 16;

// For any row. A frame's shift is its peak, and tables are made as they are needed.
template <class In>
class Float64Emissions {
 public:
  struct Table {
    double *mantissas, *exponents;
    Wide<double> everywhere(int64_t slot) const { return {splat(mantissas[slot]), splat(exponents[slot])}; }
    template <bool SMALL>
    ALWAYS Wide<double> at(const Vec<int64_t>& slots) const {
      return {look_up<SMALL>(mantissas, slots), look_up<SMALL>(exponents, slots)};
    }
  };

  Float64Emissions(const Lattice<In, double>& lattice, Arena& arena)
      : lattice_(lattice),
        peaks_(arena.take<double>(lattice.row.frames)),
        tables_(arena.take<double>(EMISSION_BLOCK * 2 * lattice.table_size)),
        gathered_(arena.take<In>(EMISSION_BLOCK * lattice.table_size)) {}

  // The sum of the denominators' logs, or NaN if a frame is not a distribution.
  template <bool WRITE>
  double log_denominators(In* softmax) {
    return lattice_.row.template log_denominators<WRITE, double>(peaks_, softmax);
  }

  // Below this float64 cannot tell paths apart: every one of them crosses a mask such as -3e38.
  double least_log_paths() const { return -1e11; }

  void prepare(int64_t from, int64_t to) {
    first_ = from;
    lattice_.for_slots(from, to, peaks_, gathered_, [&](int64_t frame, int64_t slot, F64 score) ALWAYS {
      const Wide<double> emission = wide_exp(score);
      store(table(from + frame).mantissas + slot, emission.mantissa);
      store(table(from + frame).exponents + slot, emission.exponent);
    });
  }

  Table table(int64_t t) const {
    double* start = tables_ + (t - first_) * 2 * lattice_.table_size;
    return {start, start + lattice_.table_size};
  }

 private:
  const Lattice<In, double>& lattice_;
  double *peaks_, *tables_;
  In* gathered_;
  int64_t first_ = 0;
};

// For short rows: one pass over the logits gives the denominators and every frame's table. The shift
// is 0 wherever the denominator is then in range, as it is for a model's usual output, so there is no
// peak to find and no subtraction to round.
class Float32Emissions {
 public:
  struct Table {
    int32_t* packed;
    Wide<float> everywhere(int64_t slot) const { return unpack_biased(splat(packed[slot])); }
    template <bool SMALL>
    ALWAYS Wide<float> at(const Vec<int32_t>& slots) const {
      return unpack_biased(look_up<SMALL>(packed, slots));
    }
  };

  Float32Emissions(const Lattice<float, float>& lattice, Arena& arena)
      : lattice_(lattice),
        row_(lattice.row),
        tables_(arena.take<int32_t>(row_.frames * lattice.table_size)),
        lowest_(arena.take<int32_t>(lattice.table_size)),
        gathered_(arena.take<float>(GROUP * lattice.table_size)) {}

  template <bool WRITE>
  double log_denominators(float* softmax) {
    const double total = lattice_.slots_are_classes() ? read<WRITE, true>(softmax) : read<WRITE, false>(softmax);
    if (total != total) return total;
    const double biased = total + row_.frames * (Format<float>::BIAS * LN2);  // As the emissions are.
    // Shifted logits are rounded, which would show in the gradient of a very unlikely row.
    if (any_shifted_) least_log_paths_ = biased - 2048;
    if (any_emission_too_low()) least_log_paths_ = Format<double>::INF;
    return biased;
  }

  double least_log_paths() const { return least_log_paths_; }

  void prepare(int64_t, int64_t) const {}

  Table table(int64_t t) const { return {tables_ + t * lattice_.table_size}; }

 private:
  static constexpr int GROUP = 8;  // Frames that go through each step of `read` together.

  // Out of range, the peak is so far from 0 that subtracting it from any logit near it is exact.
  static bool in_range(double denominator) { return denominator > 0x1p-50 && denominator < 0x1p100; }

  template <bool WRITE, bool NARROW>
  double read(float* softmax) {
    const int64_t classes = row_.classes;
    auto terms = [&](int64_t t) { return WRITE ? softmax + t * row_.stride : nullptr; };
    double total = 0, product = 1;
    for (int64_t start = 0; start < row_.frames; start += GROUP) {
      const int64_t end = least(row_.frames, start + GROUP);
      // Each loop is a short chain of steps, so that the processor overlaps the frames.
      F64 sums[GROUP];
      for (int64_t t = start; t < end; t++) sums[t - start] = read_frame<WRITE, NARROW>(t, 0, terms(t));
      for (int64_t t = start; t < end; t++) {
        double denominator = fold_sum(sums[t - start])[0];
        if (!in_range(denominator)) {
          denominator = read_shifted_frame<WRITE, NARROW>(t, terms(t));
          if (!in_range(denominator)) return __builtin_nan("");
        }
        product *= denominator;
        if (product < 0x1p-900 || product > 0x1p900) total += __builtin_log(product), product = 1;
        if (!NARROW) pack_gathered(t);
        if (WRITE) multiply(terms(t), classes, float(1 / denominator));
      }
    }
    return total + __builtin_log(product);
  }

  template <bool WRITE, bool NARROW>
  __attribute__((noinline)) double read_shifted_frame(int64_t t, float* terms) {
    any_shifted_ = true;
    return fold_sum(read_frame<WRITE, NARROW>(t, peak_of<float>(row_.frame(t), row_.classes)[0], terms))[0];
  }

  // The lanes add up to the denominator; float32 would drop a confident frame's small terms. A narrow
  // frame's emissions are its table. Of a wide one, the logits for the slots are gathered.
  template <bool WRITE, bool NARROW>
  ALWAYS F64 read_frame(int64_t t, float shift, float* terms) const {
    const float* logits = row_.frame(t);
    int32_t* packed = table(t).packed;
    F64 sums{};
    for_vectors_in_fours<float>(
        row_.classes, [&](auto place) ALWAYS { return packed_exp(place.get(logits, -Format<float>::INF) - shift); },
        [&](auto place, Packed emissions) ALWAYS {
          if (NARROW) store(packed + place.at, emissions);
          if (WRITE) place.put(terms, plain(emissions));
          sums = add_in_float64(sums, plain(emissions));
        });
    if (!NARROW)
      for (int64_t slot = 0; slot < lattice_.slots; slot++)
        gathered(t)[slot] = logits[lattice_.slot_class[slot]] - shift;
    return sums;
  }

  float* gathered(int64_t t) const { return gathered_ + t % GROUP * lattice_.table_size; }

  void pack_gathered(int64_t t) const {
    for_vectors<float>(lattice_.slots, [&](auto place) ALWAYS {
      store(table(t).packed + place.at, packed_exp(place.get(gathered(t))));
    });
  }

  static void multiply(float* values, int64_t count, float factor) {
    for_vectors<float>(count, [&](auto place) ALWAYS { place.put(values, place.get(values) * factor); });
  }

  // Whether an emission that the paths use was too low to be packed, as a masked one is.
  bool any_emission_too_low() const {
    for (int64_t slot = 0; slot < lattice_.slots; slot += LANES<float>) {
      Packed lowest = splat(INT32_MAX);
      for (int64_t t = 0; t < row_.frames; t++) {
        const Packed emissions = load<int32_t>(table(t).packed + slot);
        lowest = emissions < lowest ? emissions : lowest;
      }
      store(lowest_ + slot, lowest);
    }
    const int32_t too_low = packed_exp(splat(-Format<float>::INF))[0];
    bool any = lowest_[lattice_.blank_slot] <= too_low;
    for (int64_t i = 0; i < row_.length; i++)
      any |= lowest_[lattice_.links[i / LANES<float>].slot[i % LANES<float>]] <= too_low;
    return any;
  }

  const Lattice<float, float>& lattice_;
  const Row<float>& row_;
  int32_t *tables_, *lowest_;
  float* gathered_;
  bool any_shifted_ = false;
  double least_log_paths_ = -Format<double>::INF;
};

template <class In, class Real>
using Emissions = std::conditional_t<sizeof(Real) == 4, Float32Emissions, Float64Emissions<In>>;
