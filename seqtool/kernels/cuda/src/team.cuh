// A team of threads that shares one softmax: a few lanes, a warp or the whole block. Its size
// decides the order of the sum, so it must follow from the segment's own length.
#include "functions.cuh"
#include "subnormal.cuh"

constexpr int TEAM_BLOCK = 256;

struct Team {
  int size;

  INLINE int rank() const { return threadIdx.x & (size - 1); }
  INLINE int index() const { return threadIdx.x / size; }
  INLINE int per_block() const { return TEAM_BLOCK / size; }

  // Every thread of the block must call this. Each gets its own team's result.
  template <class T, class Combine>
  INLINE T fold(T value, Combine combine) const {
    for (int step = least(size, WARP) / 2; step; step /= 2)
      value = combine(value, __shfl_xor_sync(ALL_LANES, value, step));
    if (size <= WARP) return value;
    __shared__ T of_warps[TEAM_BLOCK / WARP];
    if (lane() == 0) of_warps[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < TEAM_BLOCK / WARP; warp++) value = combine(value, of_warps[warp]);
    __syncthreads();
    return value;
  }
};

// A segment's peak, and its sum of exp(x - peak) with terms in Real arithmetic. The sum is NaN if a
// value is NaN or +inf, or all are -inf. An idle team takes part with a count of 0.
template <class In, class Real>
struct Softmax {
  Team team;
  const In* x;
  i64 count;
  In peak;
  double sum;  // float32 would drop a confident frame's small terms.

  INLINE Softmax(Team team, const In* x, i64 count) : team(team), x(x), count(count), peak(-infinity<In>()), sum(0) {
    for_values([&](i64, In value) { peak = exactly_larger(peak, value); });
    peak = team.fold(peak, [](In a, In b) { return exactly_larger(a, b); });
    Real correction = 0;
    for_values([&](i64, In value) {
      const Real each = term(value);
      sum += each;
      if (sizeof(Real) == 4 && each > 0) correction += each * rounding_of_gap(value);
    });
    sum += correction;
    sum = team.fold(sum, [](double a, double b) { return a + b; });
  }

  INLINE void write(In* out) const {
    const Real share = 1 / Real(sum);
    for_values([&](i64 i, In value) { out[i] = In(term(value) * share); });
  }

  INLINE void write_log(In* out) const {
    const In shift = In(log(sum));
    for_values([&](i64 i, In value) { out[i] = value - peak - shift; });
  }

  // Every thread of the block must call this.
  INLINE double entropy() const {
    double weighted = 0;
    for_values([&](i64, In value) { weighted += term(value) * least(Real(peak) - Real(value), exp_limit<Real>()); });
    return log(sum) + team.fold(weighted, [](double a, double b) { return a + b; }) / sum;
  }

 private:
  INLINE Real term(In value) const { return exp_nonpositive(Real(value) - Real(peak)); }

  // What rounding takes from value - peak. It is the same in equal frames, and in float32 would add
  // up to more than the loss may be off.
  INLINE Real rounding_of_gap(Real value) const {
    const Real gap = value - Real(peak), lost_peak = value - gap;
    return (value - (gap + lost_peak)) + (lost_peak - Real(peak));
  }

  // This thread's values in order, loaded several at a time.
  template <class Visit>
  INLINE void for_values(Visit visit) const {
    constexpr int AHEAD = 4;
    i64 i = team.rank();
    for (; i + (AHEAD - 1) * team.size < count; i += AHEAD * team.size) {
      In values[AHEAD];
#pragma unroll
      for (int k = 0; k < AHEAD; k++) values[k] = x[i + k * team.size];
#pragma unroll
      for (int k = 0; k < AHEAD; k++) visit(i + k * team.size, values[k]);
    }
    for (; i < count; i += team.size) visit(i, x[i]);
  }
};
