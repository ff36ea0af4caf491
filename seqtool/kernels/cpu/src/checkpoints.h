// Walks a recursion forward and then back over every frame, in bounded memory.
//
// The way back needs a record of each frame. Only one leaf of frames is recorded at a time; the
// leaves before it are recomputed from saved states, which form a tree of a few levels.
#pragma once

#include "arena.h"

class Checkpoints {
 public:
  Checkpoints(Arena& arena, int64_t frames, int64_t record_bytes, int64_t state_bytes, int64_t leaf_bytes)
      : frames_(frames), state_bytes_(state_bytes) {
    leaf_ = least(frames, most(leaf_bytes / record_bytes / 16, 1) * 16);
    int64_t leaves = divide_up(frames, leaf_), levels = 0;
    for (int64_t reach = 1; reach < leaves; reach *= MAX_FAN) levels++;
    while (power(fan_, levels) < leaves) fan_++;
    span_ = leaf_ * power(fan_, levels);
    saved_ = arena.take<char>(levels * fan_ * state_bytes);
  }

  // The most frames that are recorded at once.
  int64_t leaf() const { return leaf_; }

  // `advance(from, to)` moves `state` over those frames. `revisit(from, to)` does so too, recording,
  // and then walks back; leaves come last to first, until it returns false.
  template <class Advance, class Revisit>
  bool walk(void* state, Advance advance, Revisit revisit) const {
    return walk(state, advance, revisit, 0, frames_, span_, saved_);
  }

 private:
  static constexpr int64_t MAX_FAN = 96;

  static int64_t power(int64_t base, int64_t times) { return times ? base * power(base, times - 1) : 1; }

  template <class Advance, class Revisit>
  bool walk(void* state, Advance& advance, Revisit& revisit, int64_t from, int64_t to, int64_t span,
            char* saved) const {
    if (span == leaf_) return revisit(from, to);
    span /= fan_;
    int64_t last = (to - from - 1) / span;
    for (int64_t piece = 0; piece < last; piece++) {
      memcpy(saved + piece * state_bytes_, state, state_bytes_);
      advance(from + piece * span, from + (piece + 1) * span);
    }
    for (int64_t piece = last; piece >= 0; piece--) {
      if (piece < last) memcpy(state, saved + piece * state_bytes_, state_bytes_);
      int64_t start = from + piece * span;
      if (!walk(state, advance, revisit, start, least(to, start + span), span, saved + fan_ * state_bytes_))
        return false;
    }
    return true;
  }

  int64_t frames_, state_bytes_, leaf_, span_, fan_ = 1;
  char* saved_;
};
