// The part of CTC in which frames are independent: each one's peak, the log of its softmax
// denominator and, where there is a gradient, the softmax. The launcher defines In and Real.
#include "team.cuh"

// `chosen` lists the rows to do; null means all. Each row is shared among `parts` blocks.
KERNEL(TEAM_BLOCK) ctc_frames(In* peaks, double* log_sums, In* gradient, const In* logits, const i64* frame_offsets,
                              const i64* chosen, i64 classes, i64 parts, i64 team_size) {
  const Team team{int(team_size)};
  const unsigned turn = blockIdx.x / unsigned(parts), part = blockIdx.x % unsigned(parts);
  const i64 row = chosen ? chosen[turn] : turn, end = frame_offsets[row + 1];
  for (i64 start = frame_offsets[row] + part * team.per_block(); start < end; start += parts * team.per_block()) {
    const i64 t = start + team.index();
    const Softmax<In, Real> frame(team, logits + t * classes, t < end ? classes : 0);
    if (t < end && team.rank() == 0) peaks[t] = frame.peak, log_sums[t] = log(frame.sum);
    if (gradient) frame.write(gradient + t * classes);
  }
}
