// A model's words as a vocabulary spells them, and the model's score of a text as it grows.
#pragma once

#include "byte_trie.h"
#include "ngrams.h"

struct Lexicon {
  const Ngrams& model;
  uint32_t space;
  ByteTrie trie;
  std::vector<uint32_t> words;  // For each node.

  Lexicon(const Ngrams& model, Texts spellings, Texts listed, uint32_t space)
      : model(model), space(space), trie(spellings), words(trie.size()) {
    const char* spelling = spellings.bytes;
    for (uint32_t word = 0; word < model.word_count; word++) {
      if (*spelling) add(word, words[trie.find(spelling)]);
      spelling += std::strlen(spelling) + 1;
    }
    if (listed.size) mark(listed);
  }

  bool is_known(uint32_t node) const {
    return node != ByteTrie::NOWHERE && words[node] && (is_listed.empty() || is_listed[node]);
  }

  bool starts_known(uint32_t node) const {
    return node != ByteTrie::NOWHERE && (starts_listed.empty() || starts_listed[node]);
  }

 private:
  std::vector<bool> is_listed, starts_listed;  // For each node, if there is a list.

  // Of words that are spelt alike, such as "US" and "us", the likeliest stands for all.
  void add(uint32_t word, uint32_t& held) {
    if (!held || model.unigram(word).probability > model.unigram(held).probability) held = word;
  }

  void mark(Texts listed) {
    is_listed.resize(trie.size());
    for (const char* text : split(listed)) {
      if (uint32_t node = trie.find(text); node != ByteTrie::NOWHERE) is_listed[node] = words[node];
    }
    starts_listed = is_listed;
    starts_listed[ByteTrie::ROOT] = true;
    for (uint32_t node = trie.size(); node--;) {
      for (uint32_t i = trie.first_child(node); i < trie.first_child(node + 1); i++) {
        if (starts_listed[i]) starts_listed[node] = true;
      }
    }
  }
};

// In a class's piece for the model, this ends a word where the text has no space.
constexpr char BORDER = '\t';
inline bool ends_word(char byte) { return byte == ' ' || byte == BORDER; }

// One thread's scoring. Texts with the same whole words share their history.
class WordScorer {
 public:
  static constexpr double LN_10 = 2.302585092994045684;

  struct State {
    uint32_t history = 0;
    uint32_t node = ByteTrie::ROOT;  // Of the unfinished word,
    uint32_t length = 0;             // which has this many characters.
    uint32_t owes_space = false;
  };

  struct History {
    Context context;
    double log10, score;  // The model's own, and with the weights.
  };

  bool is_damaged = false;

  explicit WordScorer(const Search& search)
      : search(search), lexicon(*search.lexicon), remembered(REMEMBERED) {
    histories.push_back({lexicon.model.start(search.has_borders), 0, 0});
  }

  double score(State state) const { return histories[state.history].score; }

  double unfinished_cost(State state) const {
    if (lexicon.starts_known(state.node)) return 0;
    return search.unknown * std::max(1.0, state.length / 6.0);
  }

  // The most that `score` can be once the word has ended, without asking the model.
  double most_closed(State state) const {
    if (state.node == ByteTrie::ROOT) return score(state);
    return score(state) + word_gain(lexicon.is_known(state.node));
  }

  // The most that this piece can add to `score`.
  double most_gain(const char* piece) const {
    double words = std::count_if(piece, piece + std::strlen(piece), ends_word);
    return std::max(search.beta, 0.0) * (lexicon.space ? 2 * words + 1 : words);
  }

  State after(State state, char byte) {
    if (ends_word(byte)) {
      if (state.node != ByteTrie::ROOT) {
        uint32_t word = state.node == ByteTrie::NOWHERE ? UNKNOWN_WORD : lexicon.words[state.node];
        state = {with_word(state.history, word, lexicon.is_known(state.node))};
      }
      state.owes_space |= byte == ' ' && lexicon.space && state.history;
      return state;
    }
    // A space is scored only once it stands between two words, as it does in the final text.
    if (state.owes_space) state = {with_word(state.history, lexicon.space, true)};
    if (state.node != ByteTrie::NOWHERE) state.node = lexicon.trie.child(state.node, byte);
    state.length += starts_character(byte);
    return state;
  }

  History finished(State state) {
    uint32_t closed = after(state, BORDER).history;
    History history = histories[closed];
    if (search.has_borders) add(history, lexicon.model.score_end(history.context));
    return history;
  }

  // Forgets the histories that no beam has, once there are many.
  template <class Beams>
  void tidy(Beams& beams) {
    if (histories.size() < REMEMBERED + 4 * beams.size()) return;
    spare.assign(1, histories[0]);
    for (auto& beam : beams) {
      if (!beam.words.history) continue;
      spare.push_back(histories[beam.words.history]);
      beam.words.history = spare.size() - 1;
    }
    histories.swap(spare);
    std::fill(remembered.begin(), remembered.end(), Step{});
  }

 private:
  static constexpr int REMEMBERED_BITS = 12;
  static constexpr size_t REMEMBERED = 1 << REMEMBERED_BITS;

  struct Step {
    uint64_t key;
    uint32_t history;  // 0 in an empty one.
  };

  const Search& search;
  const Lexicon& lexicon;
  std::vector<History> histories, spare;
  std::vector<Step> remembered;

  double word_gain(bool is_known) const {
    return search.beta + (is_known ? 0 : search.alpha * LN_10 * search.unknown);
  }

  void add(History& history, double log10) {
    if (std::isnan(log10)) {
      is_damaged = true;
      return;
    }
    history.log10 += log10;
    history.score += search.alpha * LN_10 * log10;
  }

  uint32_t with_word(uint32_t before, uint32_t word, bool is_known) {
    uint64_t key = uint64_t{before} << 32 | word << 1 | is_known;
    Step& step = remembered[key * 0x9E3779B97F4A7C15u >> (64 - REMEMBERED_BITS)];
    if (step.history && step.key == key) return step.history;
    History history = histories[before];
    add(history, lexicon.model.score(history.context, word));
    history.score += word_gain(is_known);
    histories.push_back(history);
    step = {key, uint32_t(histories.size() - 1)};
    return step.history;
  }
};
