// The sum, maximum or minimum of each sequence, by channel: a team for each result. The launcher
// defines the type T, and KIND as one of the structs below.
#include "team.cuh"

struct Sum {
  INLINE double nothing() const { return 0; }
  INLINE double operator()(double a, double b) const { return a + b; }
};
struct Largest {
  INLINE double nothing() const { return -infinity<double>(); }
  INLINE double operator()(double a, double b) const { return b > a || b != b ? b : a; }
};
struct Smallest {
  INLINE double nothing() const { return infinity<double>(); }
  INLINE double operator()(double a, double b) const { return b < a || b != b ? b : a; }
};

// `chosen` lists the sequences to do; null means all.
KERNEL(TEAM_BLOCK) reduce(double* out, const T* __restrict__ x, const i64* offsets, const i64* chosen, i64 sequences,
                          i64 channels, i64 team_size) {
  const Team team{int(team_size)};
  const KIND combine{};
  const i64 turn = i64(blockIdx.x) * team.per_block() + team.index(), channel = turn % channels;
  const bool busy = turn < sequences * channels;
  const i64 sequence = busy && chosen ? chosen[turn / channels] : turn / channels;
  double total = combine.nothing();
  if (busy) {
    const i64 end = offsets[sequence + 1];
#pragma unroll 4
    for (i64 step = offsets[sequence] + team.rank(); step < end; step += team.size)
      total = combine(total, widened(x[step * channels + channel]));
  }
  total = team.fold(total, combine);
  if (busy && team.rank() == 0) out[sequence * channels + channel] = total;
}
