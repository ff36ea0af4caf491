// Each frame's first highest class, and then each row's status. The launcher defines In.
#include "ctc_row.cuh"
#include "team.cuh"

// A team for each frame from `start` to `end`. A frame with a NaN gets that as its peak.
KERNEL(TEAM_BLOCK) ctc_argmax(i64* best, In* peaks, const In* logits, i64 start, i64 end, i64 classes, i64 team_size) {
  const Team team{int(team_size)};
  const i64 t = start + i64(blockIdx.x) * team.per_block() + team.index(), count = t < end ? classes : 0;
  using Ordinal = decltype(ordinal(In()));
  Ordinal highest = ordinal(-infinity<In>()) - 1;
  i64 found = classes;
#pragma unroll 4
  for (i64 c = team.rank(); c < count; c += team.size) {
    const Ordinal value = ordinal(logits[t * classes + c]);
    if (value > highest) highest = value, found = c;
  }
  const Ordinal top = team.fold(highest, [](Ordinal a, Ordinal b) { return most(a, b); });
  found = team.fold(highest == top ? found : classes, [](i64 a, i64 b) { return least(a, b); });
  if (count && team.rank() == 0) best[t] = found, peaks[t] = logits[t * classes + found];
}

// A block for each row.
KERNEL(TEAM_BLOCK) ctc_statuses(signed char* statuses, const In* logits, const In* peaks, const i64* frame_offsets,
                                i64 classes, i64 refuse_probabilities) {
  const i64 start = frame_offsets[blockIdx.x], frames = frame_offsets[blockIdx.x + 1] - start;
  const Row<In> row{logits + start * classes, peaks + start, Labels{}, frames, classes, 0, 0, 0};
  bool bad = false;
  for (i64 t = threadIdx.x; t < frames; t += blockDim.x) bad |= !(fabs(widened(row.peaks[t])) < infinity<double>());
  const Status status = row.status(__syncthreads_or(bad), refuse_probabilities);
  if (threadIdx.x == 0) statuses[blockIdx.x] = status;
}
