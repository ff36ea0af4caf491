// CTC prefix beam search. reference.py defines the results.
//
// Each frame first sums the paths of all candidates, which needs only a hash of their texts. The
// model is then asked about those that it could still bring into the beam.
//
// What a begun hot phrase promises is no part of a beam's rank. It can only win that beam one of
// some extra places.
#pragma once

#include <functional>
#include <optional>
#include <tuple>

#include "hot_words.h"
#include "lexicon.h"
#include "trails.h"

struct Results : Found {
  std::vector<int64_t> own_offsets{0}, own_label_offsets{0}, own_labels, own_starts;
  std::vector<double> own_scores;
};

// A text with one space between its words, known by a polynomial of its bytes. So it does not
// matter which pieces spelt it, and adding one takes the same time whatever its length.
struct Text {
  static constexpr uint64_t BASE = 0xD6E8FEB86659FD93u;

  uint64_t hash = 0;
  bool ends_word = true;  // As the empty text does.

  uint64_t closed_hash() const { return ends_word ? hash : hash * BASE + ' '; }
};

struct Piece {
  bool starts_word = false, ends_word = false;
  uint64_t hash = 0, power = 1;  // Of what follows its first space.
  const char *for_model = "", *for_hot_words = "";
  double most_gain = 0;  // From the model, after the first byte if that ends a word.
  bool has_inner_border = false;

  // `text` has no two spaces in a row.
  explicit Piece(const char* text) {
    starts_word = *text == ' ';
    for (text += starts_word; *text; text++) {
      hash = hash * Text::BASE + uint8_t(*text);
      power *= Text::BASE;
      ends_word = *text == ' ';
    }
  }

  Text after(Text text) const {
    if (starts_word) text = {text.closed_hash(), true};
    return power == 1 ? text : Text{text.hash * power + hash, ends_word};
  }
};

// Some paths through the frames so far: the log of their sum, and the labels of a likely one.
struct Paths {
  double log = -INFINITY;
  uint32_t trail = Trails::EMPTY;
  // Whether a label starts in this frame, and is not yet in the trail. As a bool it would leave
  // padding, which makes copies slow.
  uint32_t lacks_last = false;

  bool exist() const { return log > -INFINITY; }
  Paths times(double log_factor) const { return {log + log_factor, trail}; }

  Paths operator+(Paths other) const {
    if (!other.exist()) return *this;
    if (!exist()) return other;
    Paths sum = other.log > log ? other : *this;
    sum.log += std::log(1 + std::exp(-std::fabs(log - other.log)));
    return sum;
  }
};

struct Beam {
  Text text;
  int32_t last;  // The label of `in_label`; the blank if there are no such paths.
  WordScorer::State words;
  Paths in_blank, in_label, all;
  HotWords::State hot;
  double bonus;  // From the model and the complete hot phrases.

  double rank() const { return all.log + bonus; }
};

class Searcher {
 public:
  Searcher(const Search& search, const Frames& frames, Results& results)
      : search(search), frames(frames), results(results), blank(frames.blank) {
    if (search.lexicon) scorer.emplace(search);
    auto for_model = split(search.model_pieces), for_hot_words = split(search.hot_pieces);
    for (const char* text : split(search.pieces)) {
      size_t label = pieces.size();
      Piece& piece = pieces.emplace_back(text);
      if (search.hot_words) piece.for_hot_words = for_hot_words[label];
      if (!scorer) continue;
      piece.for_model = for_model[label];
      const char* rest = piece.for_model + ends_word(*piece.for_model);
      piece.most_gain = scorer->most_gain(rest);
      piece.has_inner_border = std::any_of(rest, rest + std::strlen(rest), ends_word);
    }
    if (search.hot_words) hot_steps.resize(1 << HOT_STEP_BITS);
    log_of.assign(frames.classes, -INFINITY);
  }

  template <class T>
  void run() {
    for (int64_t row = 0; row < frames.sequences; row++) {
      search_row<T>(frames.offsets[row], frames.offsets[row + 1]);
    }
    results.is_damaged = scorer && scorer->is_damaged;
  }

 private:
  // A beam of the next frame, of which only the paths are known.
  struct Candidate {
    uint64_t key;
    uint32_t parent;
    int32_t last;
    Paths in_label;
  };

  // What a label does to the hot words. The same ones come again in frame after frame.
  struct HotStep {
    uint64_t key = UINT64_MAX;
    HotWords::State after;
    double promise;
  };
  static constexpr int HOT_STEP_BITS = 12;

  const Search& search;
  const Frames& frames;
  Results& results;
  const int32_t blank;
  std::vector<Piece> pieces;
  std::optional<WordScorer> scorer;
  std::vector<HotStep> hot_steps;
  Trails trails;
  double margin = 0;

  // This frame's classes, the likeliest first, and each one's log-probability over the peak's.
  std::vector<int32_t> classes;
  std::vector<double> log_of;

  // Hopefuls have begun a hot phrase, and their rank is too low for a contender.
  std::vector<Beam> beams, contenders, hopefuls;
  double least_hope = 0;
  // The candidates that add no label come first, and only they have paths that end in a blank.
  std::vector<Candidate> candidates;
  std::vector<Paths> in_blank;
  uint32_t candidate_count = 0;
  std::vector<uint32_t> table;  // By key, a candidate's index plus 1.
  int table_shift = 0;
  std::vector<double> ranks;

  template <class T>
  void search_row(int64_t first, int64_t end) {
    bool is_pruned = (end - first) * frames.classes > frames.most_unpruned;
    double floor = is_pruned ? frames.class_floor : -INFINITY, peaks = 0;
    margin = is_pruned ? frames.margin : INFINITY;
    // Above this, the peak leaves too little for any other class.
    double lone_peak = std::log1p(-0.99 * std::exp(floor));
    start_row();
    int32_t only_class = blank;  // The one in which all paths end, or -1.
    for (int64_t frame = first; frame < end; frame++) {
      peaks += frames.peaks[frame];
      bool is_due = is_pruned && (frame - first) % frames.thinning_frames == 0;
      if (is_due && 2 * beams.size() > size_t(search.width)) thin_out();
      choose_classes<T>(frame, floor, frames.peaks[frame] > lone_peak && is_pruned);
      // Most frames of real speech only go on with it, which changes nothing.
      if (classes.size() == 1 && classes[0] == only_class) continue;
      only_class = classes.size() == 1 ? classes[0] : -1;
      sum_paths();
      search.hot_words ? keep_best<true>(frame - first) : keep_best<false>(frame - first);
    }
    finish_row(peaks);
  }

  void start_row() {
    trails.clear();
    Beam empty = {{}, blank, {}, {0}, {}, {0}, {ByteTrie::ROOT, 0}, 0};
    if (search.hot_words) empty.hot = search.hot_words->after(empty.hot, " ");
    beams.assign(1, empty);
  }

  template <class T>
  void choose_classes(int64_t frame, double floor, bool is_peak_alone) {
    for (int32_t label : classes) log_of[label] = -INFINITY;
    int32_t best = frames.best[frame];
    classes.assign(1, best);
    log_of[best] = 0;
    if (is_peak_alone) return;
    const T* logits = static_cast<const T*>(frames.logits) + frame * frames.classes;
    double peak = logits[best], least = floor - frames.peaks[frame];
    for (int32_t label = 0; label < frames.classes; label++) {
      double log = logits[label] - peak;
      if (log >= least && log > -INFINITY && label != best) {
        classes.push_back(label);
        log_of[label] = log;
      }
    }
    std::sort(classes.begin(), classes.end(), [&](int32_t a, int32_t b) {
      return log_of[a] != log_of[b] ? log_of[a] > log_of[b] : a < b;
    });
  }

  void clear_candidates(size_t most) {
    int bits = bit_length(2 * most) + 1;
    table.assign(size_t{1} << bits, 0);
    table_shift = 64 - bits;
    if (candidates.size() < most) candidates.resize(most);
    candidate_count = 0;
  }

  // Adds the paths to the candidate with that text and label, and gives its index.
  uint32_t add_candidate(uint64_t hash, int32_t last, uint32_t parent, Paths paths) {
    uint64_t key = hash + last * 0xC2B2AE3D27D4EB4Fu;
    size_t mask = table.size() - 1;
    for (size_t at = key * 0x9E3779B97F4A7C15u >> table_shift;; at = (at + 1) & mask) {
      if (!table[at]) {
        candidates[candidate_count] = {key, parent, last, paths};
        table[at] = ++candidate_count;
        return candidate_count - 1;
      }
      if (Candidate& held = candidates[table[at] - 1]; held.key == key) {
        held.in_label = held.in_label + paths;
        return table[at] - 1;
      }
    }
  }

  void sum_paths() {
    clear_candidates(beams.size() * (classes.size() + 1));
    in_blank.clear();
    for (uint32_t i = 0; i < beams.size(); i++) {
      const Beam& beam = beams[i];
      Paths repeated = beam.in_label.times(log_of[beam.last]);
      Paths paused = beam.all.times(log_of[blank]);
      if (!repeated.exist() && !paused.exist()) continue;
      int32_t last = repeated.exist() ? beam.last : blank;
      uint32_t at = add_candidate(beam.text.hash, last, i, repeated);
      if (at == in_blank.size()) in_blank.emplace_back();
      in_blank[at] = in_blank[at] + paused;
    }
    for (int32_t label : classes) {
      if (label == blank) continue;
      const Piece& piece = pieces[label];
      double log = log_of[label];
      for (uint32_t i = 0; i < beams.size(); i++) {
        const Beam& beam = beams[i];
        const Paths& before = label == beam.last ? beam.in_blank : beam.all;
        if (!before.exist()) continue;
        Paths paths = {before.log + log, before.trail, true};
        add_candidate(piece.after(beam.text).hash, label, i, paths);
      }
    }
  }

  const HotStep& hot_step(uint32_t node, int32_t label) {
    uint64_t key = uint64_t{node} << 32 | label;
    HotStep& step = hot_steps[key * 0x9E3779B97F4A7C15u >> (64 - HOT_STEP_BITS)];
    if (step.key != key) {
      HotWords::State after = search.hot_words->after({node, 0}, pieces[label].for_hot_words);
      step = {key, after, search.hot_words->promise(after)};
    }
    return step;
  }

  double promise(const Beam& beam) const {
    return search.hot_words ? search.hot_words->promise(beam.hot) : 0;
  }

  // Its rank with the promise, and without the cost of an unfinished word.
  double hope(const Beam& beam) const {
    double score = scorer ? scorer->score(beam.words) : 0;
    return beam.all.log + beam.hot.earned + score + promise(beam);
  }

  // Scores the candidate's new piece, and enters it as a contender if its rank reaches `least`.
  template <bool IS_HOT>
  void enter_longer(const Candidate& candidate, double least) {
    const Beam& parent = beams[candidate.parent];
    const Piece& piece = pieces[candidate.last];
    double log = candidate.in_label.log, promised = 0;
    HotWords::State hot = parent.hot;
    if (IS_HOT) {
      const HotStep& step = hot_step(hot.node, candidate.last);
      hot = {step.after.node, hot.earned + step.after.earned};
      promised = step.promise;
    }
    double score = 0, cost = 0;  // Of the whole words, and of the unfinished one.
    auto is_out = [&](double score, double cost) {
      double settled = log + hot.earned + score;
      return settled + cost < least && (!promised || settled + promised < least_hope);
    };
    WordScorer::State words = parent.words;
    if (scorer) {
      const char* rest = piece.for_model;
      if (ends_word(*rest)) {
        if (is_out(scorer->most_closed(words) + piece.most_gain, 0)) return;
        scorer->close(words, *rest++);
      }
      // An unfinished word's cost can only grow.
      double least_cost = piece.has_inner_border ? 0 : scorer->unfinished_cost(words);
      if (is_out(scorer->score(words) + piece.most_gain, least_cost)) return;
      scorer->extend(words, rest);
      score = scorer->score(words);
      cost = scorer->unfinished_cost(words);
    }
    if (is_out(score, cost)) return;
    double bonus = hot.earned + score + cost;
    Beam& beam = (promised && log + bonus < least ? hopefuls : contenders).emplace_back(parent);
    beam.text = piece.after(parent.text);
    beam.last = candidate.last;
    beam.in_blank = {};
    beam.all = beam.in_label = candidate.in_label;
    beam.words = words;
    beam.hot = hot;
    beam.bonus = bonus;
  }

  void enter_same(const Candidate& candidate, const Paths& paused) {
    Beam& beam = contenders.emplace_back(beams[candidate.parent]);
    beam.last = candidate.last;
    beam.in_blank = paused;
    beam.in_label = candidate.in_label;
    beam.all = paused + candidate.in_label;
  }

  // Keeps the best of those that reach `least`, in order, and gives what a further one needs.
  template <class Rank, class Drop>
  double trim(std::vector<Beam>& some, size_t width, double least, Rank rank_of, Drop drop) {
    size_t ties = width;
    if (some.size() > width) {
      ranks.clear();
      for (const Beam& beam : some) ranks.push_back(rank_of(beam));
      std::nth_element(ranks.begin(), ranks.begin() + width - 1, ranks.end(), std::greater());
      if (ranks[width - 1] >= least) {
        least = ranks[width - 1];
        ties = std::count(ranks.begin(), ranks.begin() + width, least);
      }
    }
    size_t kept = 0;
    for (size_t i = 0; i < some.size(); i++) {
      double rank = rank_of(some[i]);
      if (rank < least || (rank == least && ties == 0)) {
        drop(some[i]);
        continue;
      }
      ties -= rank == least;
      if (kept++ < i) some[kept - 1] = some[i];
    }
    some.resize(kept);
    return least;
  }

  template <bool IS_HOT>
  double trim_contenders(double least) {
    auto drop = [&](const Beam& beam) {
      if (IS_HOT && promise(beam) && hope(beam) >= least_hope) hopefuls.push_back(beam);
    };
    return trim(contenders, search.width, least, [](const Beam& b) { return b.rank(); }, drop);
  }

  size_t extra_places() const { return (search.width + 3) / 4; }

  void trim_hopefuls() {
    auto hope_of = [&](const Beam& beam) { return hope(beam); };
    least_hope = trim(hopefuls, extra_places(), least_hope, hope_of, [](const Beam&) {});
  }

  // It is compiled twice, so that a search without hot words does not pay for them.
  template <bool IS_HOT>
  void keep_best(int64_t frame) {
    contenders.clear();
    hopefuls.clear();
    double least = least_hope = -INFINITY;
    for (uint32_t i = 0; i < candidate_count; i++) {
      size_t entered = contenders.size();
      if (i < in_blank.size()) {
        enter_same(candidates[i], in_blank[i]);
      } else {
        enter_longer<IS_HOT>(candidates[i], least);
      }
      if (IS_HOT && hopefuls.size() > 2 * extra_places()) trim_hopefuls();
      if (contenders.size() == entered) continue;
      double within_margin = contenders.back().rank() - margin;
      least = std::max(least, within_margin);
      if (IS_HOT) least_hope = std::max(least_hope, within_margin);
      if (entered == 2 * size_t(search.width)) least = trim_contenders<IS_HOT>(least);
    }
    trim_contenders<IS_HOT>(least);
    beams.swap(contenders);
    if (!hopefuls.empty()) {
      trim_hopefuls();
      beams.insert(beams.end(), hopefuls.begin(), hopefuls.end());
    }
    for (Beam& beam : beams) {
      if (!beam.in_label.lacks_last) continue;
      beam.in_label.trail = trails.after(beam.in_label.trail, beam.last, frame);
      if (beam.all.lacks_last) beam.all.trail = beam.in_label.trail;
    }
    trails.tidy(beams);
    if (scorer) scorer->tidy(beams);
  }

  // Of beams that end alike and have the same promise, keeps as many as there are texts to give.
  void thin_out() {
    std::vector<std::tuple<std::pair<uint64_t, double>, double, uint32_t>> order;
    for (uint32_t i = 0; i < beams.size(); i++) {
      uint64_t ending = trails.ending(beams[i].all.trail, frames.ending_labels);
      std::pair group(2 * ending + (beams[i].last == blank), promise(beams[i]));
      order.emplace_back(group, -beams[i].rank(), i);
    }
    std::sort(order.begin(), order.end());
    std::vector<bool> is_spare(beams.size());
    for (size_t i = search.nbest; i < order.size(); i++) {
      auto [group, negated_rank, index] = order[i];
      is_spare[index] = group == std::get<0>(order[i - search.nbest]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < beams.size(); i++) {
      if (!is_spare[i]) beams[kept++] = beams[i];
    }
    beams.resize(kept);
  }

  void finish_row(double peaks) {
    clear_candidates(beams.size());
    for (uint32_t i = 0; i < beams.size(); i++) {
      add_candidate(beams[i].text.closed_hash(), blank, i, beams[i].all);
    }
    std::vector<std::pair<double, uint32_t>> ranked;  // With the scores negated.
    for (uint32_t i = 0; i < candidate_count; i++) {
      const Beam& beam = beams[candidates[i].parent];
      double score = peaks + candidates[i].in_label.log;
      if (scorer) score += scorer->finished(beam.words).score;
      if (search.hot_words) score += search.hot_words->after(beam.hot, " ").earned;
      ranked.emplace_back(-score, i);
    }
    std::sort(ranked.begin(), ranked.end());
    ranked.resize(std::min<size_t>(ranked.size(), search.nbest));
    for (auto [negated, index] : ranked) {
      const Candidate& text = candidates[index];
      double log10 = scorer ? scorer->finished(beams[text.parent].words).log10 : 0;
      double scores[] = {-negated, peaks + text.in_label.log, WordScorer::LN_10 * log10};
      results.own_scores.insert(results.own_scores.end(), scores, scores + 3);
      trails.append_to(results.own_labels, results.own_starts, text.in_label.trail);
      results.own_label_offsets.push_back(results.own_labels.size());
    }
    results.own_offsets.push_back(results.own_offsets.back() + ranked.size());
  }
};
