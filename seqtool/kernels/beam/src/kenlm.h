// Finds the tables in one of KenLM's binary files, of version 5. They stay where they are, so only
// the header, the words and the unigrams are read.
#pragma once

#include "ngrams.h"

class KenlmReader {
 public:
  KenlmReader(Ngrams& model, const char* file, uint64_t size)
      : model(model), file(file), size(size) {}

  const char* read() {
    if (const char* cause = read_header()) return cause;
    if (const char* cause = model.is_trie ? find_trie() : find_probing()) return cause;
    if (is_cut) return CUT;
    if (const char* cause = read_words()) return cause;
    return check_unigrams();
  }

 private:
  static constexpr const char* CUT = "it is damaged: it is shorter than its header says";
  static constexpr const char* BAD_HEADER = "it is damaged: its header makes no sense";
  // With fewer n-grams than this, no size below can overflow.
  static constexpr uint64_t MOST_COUNT = uint64_t{1} << 48;

  Ngrams& model;
  const char* file;
  uint64_t size, position = 0;
  uint64_t counts[MOST_ORDER + 1] = {};  // By order.
  float multiplier = 0;
  bool is_quantized = false, is_compressed = false, is_cut = false;

  // What this gives may be read only while the file is not found to be cut.
  const char* take(uint64_t bytes) {
    is_cut |= bytes > size - position;
    const char* start = file + position;
    if (!is_cut) position += bytes;
    return start;
  }

  const char* read_header() {
    constexpr std::string_view MAGIC = "mmap lm http://kheafield.com/code format version 5\n";
    std::string_view start(file, std::min<uint64_t>(size, MAGIC.size()));
    if (start.find("incomplete") != start.npos) return "build_binary did not finish writing it";
    if (start != MAGIC.substr(0, start.size())) {
      return "it is not of version 5 of KenLM's binary format";
    }
    take(108);
    if (is_cut) return CUT;
    if (load<float>(file + 60) != 1 || load<uint64_t>(file + 80) != 1) {
      return "it is damaged, or was built on a machine that stores numbers in another way";
    }
    model.order = load<uint8_t>(file + 88);
    multiplier = load<float>(file + 92);
    uint32_t type = load<uint32_t>(file + 96);
    if (model.order < 2) return BAD_HEADER;
    if (model.order > MOST_ORDER) return "its order is above 6, the highest that seqtool reads";
    if (type == 1) return "it is KenLM's variant with rest costs, which seqtool does not read";
    if (type > 5) return "it is a variant of KenLM's binary format that seqtool does not know";
    if (!file[100]) return "it was built without its list of words";
    model.is_trie = type != 0;
    model.has_all_suffixes = true;
    is_quantized = type == 3 || type == 5;
    is_compressed = type >= 4;

    const char* listed = take(8 * model.order + 4);
    if (is_cut) return CUT;
    for (int n = 1; n <= model.order; n++) {
      counts[n] = load<uint64_t>(listed + 8 * (n - 1));
      if (counts[n] >= MOST_COUNT) return BAD_HEADER;
    }
    return counts[1] == 0 || counts[1] >= INT32_MAX ? BAD_HEADER : nullptr;
  }

  uint64_t slots_for(uint64_t count) const {
    return std::max(count + 1, uint64_t(multiplier * float(count)));
  }

  const char* find_probing() {
    if (!(multiplier >= 1 && multiplier <= 1000)) return BAD_HEADER;
    take(8 + 12 * slots_for(counts[1]));
    model.unigrams = take(8 * (counts[1] + 1));
    for (int n = 2; n <= model.order; n++) {
      int slot_bytes = n < model.order ? 16 : 12;
      uint64_t slots = slots_for(counts[n]);
      model.probing[n - 2] = {take(slots * slot_bytes), slots, slot_bytes, false};
    }
    return nullptr;
  }

  const char* find_quantized_values() {
    const char* header = take(8);
    if (is_cut) return CUT;
    int probability_bits = header[1], backoff_bits = header[2];
    auto is_width = [](int bits) { return 1 <= bits && bits <= 25; };
    if (header[0] != 2 || !is_width(probability_bits) || !is_width(backoff_bits)) return BAD_HEADER;
    for (int n = 2; n <= model.order; n++) {
      TrieOrder& level = model.trie[n - 2];
      level.probability_bits = probability_bits;
      level.probabilities = take(4 << probability_bits);
      level.backoff_bits = n < model.order ? backoff_bits : 0;
      level.backoffs = take(n < model.order ? 4 << backoff_bits : 0);
    }
    return nullptr;
  }

  // Drops as many of each pointer's top bits as saves the most, up to the limit.
  void find_dropped_bits(TrieOrder& level, uint64_t children, int limit) {
    int bits = level.child_bits;
    int64_t least = INT64_MAX;
    for (int dropped = 0; dropped <= std::min(bits, limit); dropped++) {
      int64_t saved = dropped * (level.count + 1);
      int64_t cost = 64 * int64_t(children >> (bits - dropped)) - saved;
      if (cost < least) {
        least = cost;
        level.child_bits = bits - dropped;
      }
    }
    level.first_count = (children >> level.child_bits) + 1;
    uint64_t padding = -position % 8;
    take(padding + 8);
    level.firsts = take(8 * level.first_count + 7 - padding);
  }

  const char* find_trie() {
    take(8 + 8 * counts[1]);
    if (const char* cause = is_quantized ? find_quantized_values() : nullptr) return cause;
    model.unigrams = take(16 * (counts[1] + 2));
    if (is_cut || size - position < 2) return CUT;
    int limit = load<uint8_t>(file + position + 1);
    for (int n = 2; n <= model.order; n++) {
      TrieOrder& level = model.trie[n - 2];
      level.count = counts[n];
      level.word_count = counts[1];
      level.word_bits = bit_length(counts[1]);
      if (!is_quantized) {
        level.probability_bits = 31;
        level.backoff_bits = n < model.order ? 32 : 0;
      }
      if (n < model.order) {
        level.child_bits = bit_length(counts[n + 1]);
        if (is_compressed) find_dropped_bits(level, counts[n + 1], limit);
      }
      level.records = take(((level.count + 1) * level.record_bits() + 7) / 8 + 8);
    }
    return nullptr;
  }

  const char* read_words() {
    constexpr const char* BAD_WORDS = "it is damaged: its list of words is cut or out of place";
    std::string_view words(file + position, size - position);
    if (words.substr(0, 6) != std::string_view("<unk>", 6) || words.back()) return BAD_WORDS;
    // The probing layout does not count an <unk> that KenLM has added, but says how many it lists.
    uint64_t expected = counts[1];
    if (!model.is_trie) expected = load<uint32_t>(file + 112 + 8 * model.order + 4);
    if (expected > counts[1] + 1) return BAD_HEADER;
    uint64_t count = 0;
    for (size_t at = 0; at < words.size(); count++) {
      std::string_view word(words.data() + at);
      model.note_border(word, count);
      at += word.size() + 1;
    }
    model.words = words;
    model.word_count = count;
    return count == expected ? nullptr : BAD_WORDS;
  }

  const char* check_unigrams() const {
    bool is_sound = !model.is_trie || model.first_bigram(model.word_count) == counts[2];
    for (uint32_t word = 0; word < model.word_count; word++) {
      Weights weights = model.unigram(word);
      is_sound &= weights.probability <= 0 && weights.backoff < -IMPOSSIBLE;
      if (model.is_trie) is_sound &= model.first_bigram(word) <= model.first_bigram(word + 1);
    }
    return is_sound ? nullptr : "it is damaged: its unigrams make no sense";
  }
};
