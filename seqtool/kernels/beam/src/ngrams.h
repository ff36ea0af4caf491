// An n-gram model with back-off, in either of KenLM's two layouts. An ARPA text is read into the
// probing one. Nothing in the tables is trusted: where they make no sense, a score is NaN.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <string_view>

constexpr int MOST_ORDER = 6;
constexpr uint32_t UNKNOWN_WORD = 0, NO_WORD = UINT32_MAX;
// The log10 that stands for a probability of 0, as in ARPA files.
constexpr double IMPOSSIBLE = -99;

// A file's numbers need not be aligned.
template <class T>
T load(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

inline int bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

// Both are log10.
struct Weights {
  float probability, backoff;
};
constexpr Weights DAMAGED = {NAN, NAN};

// The words so far, the latest first, and the back-off of the n-gram that starts at each.
struct Context {
  uint32_t words[MOST_ORDER - 1];
  float backoffs[MOST_ORDER - 1];
  int length;
};

inline uint64_t key_with_earlier(uint64_t key, uint32_t word) {
  return (key * 8978948897894561157u) ^ ((word + uint64_t{1}) * 17894857484156487943u);
}

// One order's hash table. A slot has a key, which is 0 if it is empty, and the weights.
struct ProbingOrder {
  const char* slots;
  uint64_t count;
  int slot_bytes;
  // Whether a key lies before all smaller ones on its way, so that a search may stop at the first.
  // That lets our own tables be fuller than KenLM's.
  bool is_ordered;

  const char* first_slot(uint64_t key) const {
    uint64_t index = is_ordered ? __uint128_t{~key} * count >> 64 : key % count;
    return slots + index * slot_bytes;
  }

  const char* next_slot(const char* slot) const {
    slot += slot_bytes;
    return slot == slots + count * slot_bytes ? slots : slot;
  }

  // The key's slot, or the one where it would go. NULL if the table is full, which none should be.
  const char* probe(uint64_t key) const {
    const char *first = first_slot(key), *slot = first;
    do {
      uint64_t held = load<uint64_t>(slot);
      if (is_ordered ? held <= key : held == key || held == 0) return slot;
      slot = next_slot(slot);
    } while (slot != first);
    return nullptr;
  }

  bool find(uint64_t key, Weights& weights) const {
    const char* slot = probe(key);
    if (slot && load<uint64_t>(slot) != key) return false;
    weights = DAMAGED;
    if (slot) weights = {load<float>(slot + 8), slot_bytes == 16 ? load<float>(slot + 12) : 0};
    return true;
  }
};

struct Range {
  uint64_t first, end;
};

// One order's records, packed into bits: a word, its weights, and where its children start.
struct TrieOrder {
  const char* records;
  uint64_t count, word_count;
  int word_bits, probability_bits, backoff_bits, child_bits;
  const char *probabilities, *backoffs;  // If quantized, the values that the indices stand for.
  // If pointers are compressed, the first record with each value of the bits that were dropped.
  const char* firsts;
  uint64_t first_count;

  int record_bits() const { return word_bits + probability_bits + backoff_bits + child_bits; }

  uint64_t field(uint64_t record, int start, int bits) const {
    uint64_t at = record * record_bits() + start;
    return load<uint64_t>(records + at / 8) >> at % 8 & ((uint64_t{1} << bits) - 1);
  }

  float float_field(uint64_t record, int start, int bits) const {
    uint32_t value = field(record, start, bits);
    return load<float>(reinterpret_cast<const char*>(&value));
  }

  Weights weights(uint64_t record) const {
    if (!probabilities) {
      return {float_field(record, word_bits, probability_bits),
              float_field(record, word_bits + probability_bits, backoff_bits)};
    }
    uint64_t probability = field(record, word_bits + backoff_bits, probability_bits);
    uint64_t backoff = field(record, word_bits, backoff_bits);
    return {load<float>(probabilities + 4 * probability),
            backoff_bits ? load<float>(backoffs + 4 * backoff) : 0};
  }

  uint64_t first_child(uint64_t record) const {
    uint64_t low = 0, high = first_count;
    while (high - low > 1) {
      uint64_t middle = (low + high) / 2;
      (load<uint64_t>(firsts + 8 * middle) <= record ? low : high) = middle;
    }
    return low << child_bits | field(record, record_bits() - child_bits, child_bits);
  }

  // Looks for the word among `range`, which then becomes its children.
  bool find(uint32_t word, bool has_children, Range& range, Weights& found) const {
    bool is_sound = range.first <= range.end && range.end <= count;
    while (is_sound && range.first < range.end) {
      uint64_t middle = (range.first + range.end) / 2, held = field(middle, 0, word_bits);
      if (held == word) {
        found = weights(middle);
        if (has_children) range = {first_child(middle), first_child(middle + 1)};
        return true;
      }
      range = held < word ? Range{middle + 1, range.end} : Range{range.first, middle};
      is_sound = held < word_count;
    }
    if (!is_sound) found = DAMAGED;
    return !is_sound;
  }
};

struct Ngrams {
  int order = 0;
  bool is_trie = false;
  // Whether the last words of each n-gram are an n-gram too. A pruned ARPA text may lack them.
  bool has_all_suffixes = false;
  std::string_view words;  // Each ends in NUL.
  uint32_t word_count = 0, start_word = NO_WORD, end_word = NO_WORD;
  const char* unigrams = nullptr;
  ProbingOrder probing[MOST_ORDER - 1] = {};  // From the bigrams up.
  TrieOrder trie[MOST_ORDER - 1] = {};

  const char* unigram_at(uint64_t word) const { return unigrams + word * (is_trie ? 16 : 8); }
  uint64_t first_bigram(uint64_t word) const { return load<uint64_t>(unigram_at(word) + 8); }

  Weights unigram(uint32_t word) const {
    Weights weights = load<Weights>(unigram_at(word));
    return {-std::fabs(weights.probability), weights.backoff};
  }

  // A file that was put in upper case as a whole has <S> and </S>.
  void note_border(std::string_view word, uint32_t id) {
    if (word == "<s>" || (word == "<S>" && start_word == NO_WORD)) start_word = id;
    if (word == "</s>" || (word == "</S>" && end_word == NO_WORD)) end_word = id;
  }

  Context start(bool has_start) const {
    if (!has_start || start_word == NO_WORD || order == 1) return {};
    return {{start_word}, {unigram(start_word).backoff}, 1};
  }

  // The word's log10 probability after the context, which then takes it in.
  double score(Context& context, uint32_t word) const {
    Weights longest = unigram(word);
    Context next = {{word}, {longest.backoff}, 0};
    uint64_t keys[MOST_ORDER] = {word};
    for (int i = 0; i < context.length && !is_trie; i++) {
      keys[i + 1] = key_with_earlier(keys[i], context.words[i]);
      __builtin_prefetch(probing[i].first_slot(keys[i + 1]));
    }
    Range children = is_trie ? Range{first_bigram(word), first_bigram(word + 1)} : Range{};
    int matched = 0;
    for (int i = 0; i < context.length; i++) {
      uint32_t earlier = context.words[i];
      bool is_highest = i + 2 == order;
      if (!is_highest) next.words[i + 1] = earlier;
      if (is_trie ? trie[i].find(earlier, !is_highest, children, longest)
                  : probing[i].find(keys[i + 1], longest)) {
        matched = i + 1;
        if (!is_highest) next.backoffs[i + 1] = longest.backoff;
        if (std::isnan(longest.probability)) return NAN;
      } else if (has_all_suffixes) {
        break;
      }
    }
    double total = -std::fabs(longest.probability);  // KenLM keeps a flag in the sign.
    for (int i = matched; i < context.length; i++) total += context.backoffs[i];
    next.length = std::min(order - 1, 1 + (has_all_suffixes ? matched : context.length));
    context = next;
    return total == -INFINITY ? IMPOSSIBLE : total > -IMPOSSIBLE ? NAN : total;
  }

  double score_end(Context context) const {
    return end_word == NO_WORD ? 0 : score(context, end_word);
  }
};
