// Softmax, its log and its sums, with a team for each segment. The launcher defines the type T.
#include "team.cuh"

// `chosen` lists the segments to do; null means all. With no `offsets`, each is `width` long.
KERNEL(TEAM_BLOCK) softmax(T* out, const T* x, const i64* offsets, const i64* chosen, i64 width, i64 segments,
                           i64 team_size, i64 take_log) {
  const Team team{int(team_size)};
  const i64 turn = i64(blockIdx.x) * team.per_block() + team.index();
  i64 start = 0, count = 0;
  if (turn < segments) {
    const i64 segment = chosen ? chosen[turn] : turn;
    if (offsets) start = offsets[segment], count = offsets[segment + 1] - start;
    else start = segment * width, count = width;
  }
  const Softmax<T, T> segment(team, x + start, count);
  if (take_log) segment.write_log(out + start);
  else segment.write(out + start);
}

// Two numbers for each segment: its peak, and its entropy or the log of its sum of exp(x - peak).
KERNEL(TEAM_BLOCK) softmax_sums(double* out, const T* x, const i64* offsets, const i64* chosen, i64 segments,
                                i64 team_size, i64 take_entropy) {
  const Team team{int(team_size)};
  const i64 turn = i64(blockIdx.x) * team.per_block() + team.index();
  const i64 index = turn >= segments ? -1 : chosen ? chosen[turn] : turn;
  const i64 start = index < 0 ? 0 : offsets[index], count = index < 0 ? 0 : offsets[index + 1] - start;
  const Softmax<T, T> segment(team, x + start, count);
  const double result = take_entropy ? segment.entropy() : log(segment.sum);
  if (index >= 0 && team.rank() == 0) out[2 * index] = widened(segment.peak), out[2 * index + 1] = result;
}
