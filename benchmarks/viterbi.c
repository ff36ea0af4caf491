/* The textbook forced alignment, one state at a time: the peer for seqtool's ctc_align. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

/* `log_probs` is [frames, classes] with the blank at 0. Fills `path` with states; gives its score. */
float viterbi(const float* log_probs, int64_t frames, int64_t classes, const int32_t* labels,
              int64_t length, int32_t* path) {
  int64_t states = 2 * length + 1;
  float* rows = malloc(2 * (states + 2) * sizeof(float));
  int8_t* back = malloc(frames * states);
  for (int64_t s = 0; s < 2 * (states + 2); s++) rows[s] = -INFINITY;
  float *before = rows + 2, *now = rows + states + 4;
  before[0] = 0;
  for (int64_t t = 0; t < frames; t++) {
    int64_t first = states - 2 * (frames - t), last = 2 * t + 2;
    for (int64_t s = first > 0 ? first : 0; s < states && s < last; s++) {
      int32_t label = s % 2 ? labels[s / 2] : 0;
      float best = before[s];
      int8_t move = 0;
      if (before[s - 1] > best) best = before[s - 1], move = 1;
      if (s % 2 && s > 1 && label != labels[s / 2 - 1] && before[s - 2] > best)
        best = before[s - 2], move = 2;
      now[s] = best + log_probs[t * classes + label];
      back[t * states + s] = move;
    }
    float* spare = before;
    before = now, now = spare;
  }
  int64_t s = states - 1 - (before[states - 2] > before[states - 1]);
  float score = before[s];
  for (int64_t t = frames - 1; t >= 0; s -= back[t * states + s], t--) path[t] = s;
  free(rows);
  free(back);
  return score;
}
