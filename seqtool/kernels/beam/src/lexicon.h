// A model's words as a vocabulary spells them, and the model's score of a text as it grows.
#pragma once

#include "byte_trie.h"
#include "ngrams.h"

struct Lexicon {
  const Ngrams& model;
  uint32_t space;
  ByteTrie trie;
  std::vector<uint32_t> words;  // For each node, the last word that is spelt so.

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

  // The word before it that is spelt alike, as "US" and "us" may be, or 0.
  uint32_t alike(uint32_t word) const { return earlier.empty() ? 0 : earlier[word]; }

 private:
  std::vector<uint32_t> earlier;               // For each word, if any two are alike.
  std::vector<bool> is_listed, starts_listed;  // For each node, if there is a list.

  void add(uint32_t word, uint32_t& held) {
    if (held) {
      earlier.resize(model.word_count);
      earlier[word] = held;
    }
    held = word;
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
// And this comes before each byte of a punctuation mark that a word may be read without.
constexpr char MARK = '\n';

// One thread's scoring. Texts with the same whole words share their history.
class WordScorer {
 public:
  static constexpr double LN_10 = 2.302585092994045684;

  struct State {
    uint32_t history;
    uint32_t node = ByteTrie::ROOT;             // Of the unfinished word,
    uint32_t bare = ByteTrie::ROOT;             // of it without its first marks,
    uint32_t before_marks = ByteTrie::NOWHERE;  // and of how it read before its last one.
    uint32_t length : 31;                       // In characters.
    uint32_t owes_space : 1;
  };

  struct History {
    Context context;
    double log10, score;  // The model's own, and with the weights.
  };

  bool is_damaged = false;

  explicit WordScorer(const Search& search)
      : search(search), lexicon(*search.lexicon), remembered(REMEMBERED) {
    double log10 = std::fmax(-std::fabs(lexicon.model.unigram(UNKNOWN_WORD).probability), -10.0);
    whole_unknown = search.alpha * LN_10 * (log10 + search.unknown) + search.beta;
    histories.push_back({lexicon.model.start(search.has_borders), 0, 0});
  }

  double score(const State& state) const { return histories[state.history].score; }

  double unfinished_cost(const State& state) const {
    double cost = std::min(whole_unknown, 0.0) * state.length / WHOLE_COST_LENGTH;
    bool may_be_known = lexicon.starts_known(state.node) || lexicon.starts_known(state.bare) ||
                        lexicon.is_known(state.before_marks);
    return may_be_known ? std::min(cost + MOST_SPARED, 0.0) : cost;
  }

  // The most that `score` can be once the word has ended, without asking the model.
  double most_closed(const State& state) const {
    uint32_t node = reading(state);
    if (node == ByteTrie::ROOT) return score(state);
    return score(state) + (lexicon.is_known(node) ? search.beta : unknown_gain(state.length));
  }

  // The most that this piece can add to `score`.
  double most_gain(const char* piece) const {
    double words = std::count_if(piece, piece + std::strlen(piece), ends_word);
    return std::max(search.beta, 0.0) * (lexicon.space ? 2 * words + 1 : words);
  }

  void close(State& state, char border) {
    if (state.node != ByteTrie::ROOT) {
      uint32_t node = reading(state), history = state.history;
      uint32_t word = node == ByteTrie::NOWHERE ? UNKNOWN_WORD : lexicon.words[node];
      // A word that no space ends, such as a Chinese character, cannot be joined to the next.
      uint32_t length = std::max<uint32_t>(state.length, border == BORDER ? WHOLE_COST_LENGTH : 1);
      if (node != ByteTrie::ROOT) {
        history = with_word(history, word, lexicon.is_known(node) ? KNOWN : length);
      }
      state = {history};
    }
    state.owes_space |= border == ' ' && lexicon.space && state.history;
  }

  void extend(State& state, const char* text) {
    for (bool is_mark = false; *text; is_mark = *text++ == MARK) {
      if (*text == MARK) continue;
      ends_word(*text) ? close(state, *text) : add_byte(state, *text, is_mark);
    }
  }

  History finished(State state) {
    close(state, ' ');
    History history = histories[state.history];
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

  // Shorter, and dropping a letter of an unknown name would gain more than its sound costs.
  static constexpr uint32_t WHOLE_COST_LENGTH = 12, KNOWN = 0;
  // Of that cost, what the start of a known word is spared. Were it over the search's margin, a
  // beam that stalls there would push out the one that goes on to spell an unknown name.
  static constexpr double MOST_SPARED = 8;

  struct Step {
    uint64_t key;
    uint32_t unknown_length;
    uint32_t history;  // 0 in an empty one.
  };

  const Search& search;
  const Lexicon& lexicon;
  std::vector<History> histories, spare;
  std::vector<Step> remembered;
  double whole_unknown;  // What an unknown word of WHOLE_COST_LENGTH adds to the score.

  // The node of the word if it ended here. Marks alone are no word, unless the model has them.
  uint32_t reading(const State& state) const {
    if (state.bare == state.node && state.before_marks == ByteTrie::NOWHERE) return state.node;
    for (uint32_t node : {state.node, state.bare, state.before_marks}) {
      if (lexicon.is_known(node)) return node;
    }
    return state.bare == ByteTrie::ROOT ? ByteTrie::ROOT : state.node;
  }

  uint32_t child(uint32_t node, char byte) const {
    return node == ByteTrie::NOWHERE ? node : lexicon.trie.child(node, byte);
  }

  void add_byte(State& state, char byte, bool is_mark) {
    // A space is scored only once it stands between two words, as it does in the final text.
    if (state.owes_space) state = {with_word(state.history, lexicon.space, KNOWN)};
    uint32_t node = child(state.node, byte);
    state.before_marks = is_mark ? reading(state) : ByteTrie::NOWHERE;
    if (!is_mark || state.bare != ByteTrie::ROOT) {
      state.bare = state.bare == state.node ? node : child(state.bare, byte);
    }
    state.node = node;
    state.length += starts_character(byte);
  }

  // Takes the likeliest after this context of the words that are spelt alike, and gives its score.
  double score_likeliest(Context& context, uint32_t word) const {
    if (!lexicon.alike(word)) return lexicon.model.score(context, word);
    const Context before = context;
    double most = lexicon.model.score(context, word);
    while ((word = lexicon.alike(word))) {
      Context other = before;
      double log10 = lexicon.model.score(other, word);
      if (log10 >= most || std::isnan(log10)) {
        most = log10;
        context = other;
      }
    }
    return most;
  }

  // A cost for each word would reward joining two of them, so it is for each character.
  double unknown_gain(uint32_t length) const {
    return whole_unknown < 0 ? whole_unknown * length / WHOLE_COST_LENGTH : whole_unknown;
  }

  void add(History& history, double log10) {
    if (std::isnan(log10)) {
      is_damaged = true;
      return;
    }
    history.log10 += log10;
    history.score += search.alpha * LN_10 * log10;
  }

  uint32_t with_word(uint32_t before, uint32_t word, uint32_t unknown_length) {
    uint64_t key = uint64_t{before} << 32 | word;
    Step& step = remembered[(key + unknown_length) * 0x9E3779B97F4A7C15u >> (64 - REMEMBERED_BITS)];
    if (step.history && step.key == key && step.unknown_length == unknown_length) {
      return step.history;
    }
    History history = histories[before];
    add(history, score_likeliest(history.context, word));
    history.score = unknown_length == KNOWN
                        ? history.score + search.beta
                        : histories[before].score + unknown_gain(unknown_length);
    histories.push_back(history);
    step = {key, unknown_length, uint32_t(histories.size() - 1)};
    return step.history;
  }
};
