// The labels of all beams, as a tree: each points to the one before it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

class Trails {
 public:
  static constexpr uint32_t EMPTY = 0;

  void clear() {
    steps.assign(1, {});
    limit = LEAST_LIMIT;
  }

  uint32_t after(uint32_t trail, int32_t label, int64_t frame) {
    steps.emplace_back() = {trail, label, frame};
    return steps.size() - 1;
  }

  void append_to(std::vector<int64_t>& labels, std::vector<int64_t>& starts, uint32_t trail) const {
    size_t first = labels.size();
    for (; trail != EMPTY; trail = steps[trail].before) {
      labels.push_back(steps[trail].label);
      starts.push_back(steps[trail].frame);
    }
    std::reverse(labels.begin() + first, labels.end());
    std::reverse(starts.begin() + first, starts.end());
  }

  // A hash of that many of the last labels.
  uint64_t ending(uint32_t trail, int64_t count) const {
    uint64_t hash = 0;
    for (; count && trail != EMPTY; count--, trail = steps[trail].before) {
      hash = (hash ^ hash >> 32) * 0x9E3779B97F4A7C15u + steps[trail].label + 1;
    }
    return hash;
  }

  // Forgets the steps that lead to no beam, once their number has doubled.
  template <class Beams>
  void tidy(Beams& beams) {
    if (steps.size() < limit) return;
    std::vector<uint32_t> places(steps.size());  // At first 1 for a step that is kept.
    for (auto& beam : beams) {
      for (auto* paths : {&beam.in_blank, &beam.in_label, &beam.all}) places[paths->trail] = 1;
    }
    for (size_t i = steps.size(); --i;) places[steps[i].before] |= places[i];
    places[EMPTY] = EMPTY;
    uint32_t kept = 1;
    for (size_t i = 1; i < steps.size(); i++) {
      if (!places[i]) continue;
      steps[kept] = {places[steps[i].before], steps[i].label, steps[i].frame};
      places[i] = kept++;
    }
    steps.resize(kept);
    for (auto& beam : beams) {
      for (auto* paths : {&beam.in_blank, &beam.in_label, &beam.all}) {
        paths->trail = places[paths->trail];
      }
    }
    limit = LEAST_LIMIT + 2 * steps.size();
  }

 private:
  static constexpr size_t LEAST_LIMIT = 1 << 14;

  struct Step {
    uint32_t before;
    int32_t label;
    int64_t frame;  // Where the label starts.
  };

  std::vector<Step> steps;
  size_t limit = 0;
};
