// Reads an ARPA text, part by part, into the probing layout, and owns the tables.
#pragma once

#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include "ngrams.h"

// Zeros that cost nothing until they are written, and whose lack is no crash.
struct Free {
  void operator()(char* bytes) const { std::free(bytes); }
};
using Zeros = std::unique_ptr<char, Free>;

inline bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r'; }

// Takes the next field off the line. It is empty if there is none.
inline std::string_view next_field(std::string_view& line) {
  const char *at = line.data(), *end = at + line.size();
  while (at < end && is_blank(*at)) at++;
  const char* start = at;
  while (at < end && !is_blank(*at)) at++;
  line = {at, size_t(end - at)};
  return {start, size_t(at - start)};
}

// Takes the digits off the text's start, and says how many there were. Over 18 may overflow.
inline int take_digits(std::string_view& text, uint64_t& number) {
  size_t count = 0;
  for (; count < text.size() && '0' <= text[count] && text[count] <= '9'; count++) {
    number = 10 * number + (text[count] - '0');
  }
  text.remove_prefix(count);
  return count;
}

inline bool take_prefix(std::string_view& text, std::string_view prefix) {
  bool has = text.substr(0, prefix.size()) == prefix;
  if (has) text.remove_prefix(prefix.size());
  return has;
}

// A decimal number, or minus infinity; else NaN. strtod is slow, and heeds the locale.
inline double number_in(std::string_view text) {
  constexpr double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
                               1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
  bool is_negative = take_prefix(text, "-");
  if (!is_negative) take_prefix(text, "+");
  uint64_t whole = 0, fraction = 0, ignored = 0, exponent = 0;
  int whole_digits = take_digits(text, whole), decimals = 0;
  if (take_prefix(text, ".")) {
    std::string_view first = text.substr(0, 18);
    decimals = take_digits(first, fraction);
    text.remove_prefix(decimals);
    take_digits(text, ignored);
  }
  if (whole_digits + decimals == 0) {
    bool is_infinite = text == "inf" || text == "Inf" || text == "INF" || text == "Infinity";
    return is_negative && is_infinite ? -INFINITY : NAN;
  }
  double value = whole + fraction / POWERS[decimals];
  if (take_prefix(text, "e") || take_prefix(text, "E")) {
    double sign = take_prefix(text, "-") ? -1 : 1;
    take_prefix(text, "+");
    if (!take_digits(text, exponent)) return NAN;
    value *= std::pow(10.0, sign * exponent);
  }
  return !text.empty() || whole_digits > 18 ? NAN : is_negative ? -value : value;
}

// Never 0. As in KenLM, two words with the same 64 bits would be taken for one.
inline uint64_t hash_of(std::string_view word) {
  uint64_t hash = word.size(), tail = 0;
  auto mix = [&](uint64_t bytes) {
    hash = (hash ^ hash >> 29 ^ bytes) * 0x9E3779B97F4A7C15u;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93u;
  };
  mix(0);
  for (; word.size() >= 8; word.remove_prefix(8)) mix(load<uint64_t>(word.data()));
  for (char c : word) tail = tail << 8 | uint8_t(c);
  mix(tail);
  return hash ? hash : 1;
}

class ArpaReader {
 public:
  ArpaReader(Ngrams& model, uint64_t most_bytes) : model(model), most_bytes(most_bytes) {}

  const char* read(std::string_view part) {
    if (part.empty()) return finish();
    while (cause.empty()) {
      size_t end = part.find('\n');
      if (end == part.npos) {
        if (held.append(part).size() > LONGEST_LINE) {
          fail_at_line("is too long for an ARPA text", 1);
        }
        break;
      }
      read_line(held.empty() ? part.substr(0, end) : held.append(part, 0, end));
      held.clear();
      part.remove_prefix(end + 1);
    }
    return cause.empty() ? nullptr : cause.c_str();
  }

 private:
  static constexpr size_t LONGEST_LINE = 1 << 20, QUEUE = 16;
  static constexpr float UNLISTED_UNKNOWN = -100;  // As in KenLM.
  static constexpr int PREAMBLE = -1, COUNTS = 0, ENDED = MOST_ORDER + 1;

  // A slot's bytes, of which a table of 12-byte slots holds no back-off.
  struct Slot {
    uint64_t key;
    union {
      Weights weights;
      uint32_t id;
    };
  };

  Ngrams& model;
  uint64_t most_bytes;
  int section = PREAMBLE;  // Or the order that is being read.
  uint64_t line_number = 0, counts[MOST_ORDER + 1] = {};
  uint64_t lines = 0, distinct = 0;  // Of this section.
  bool has_unknown = false;
  std::string held, cause, words;
  Zeros tables[MOST_ORDER + 1], id_table;
  ProbingOrder ids = {};  // From a word's hash to its id.
  // The words of the line above. The lines are usually sorted, so most come again.
  struct {
    uint64_t hash;
    uint32_t id;
  } above[MOST_ORDER] = {};
  // An n-gram waits here while its slot is fetched from memory.
  Slot queue[QUEUE];
  uint64_t queued = 0, placed = 0;

  void fail(const std::string& text) {
    if (cause.empty()) cause = text;
  }

  void fail_at_line(const std::string& text, int ahead = 0) {
    fail("line " + std::to_string(line_number + ahead) + " " + text);
  }

  void fail_count(const std::string& found) {
    fail("it is damaged: its header counts " + std::to_string(counts[section]) + " " +
         std::to_string(section) + "-grams, and it has " + found);
  }

  const char* finish() {
    if (cause.empty() && !held.empty()) {
      std::string_view line = held;
      if (section <= COUNTS || next_field(line) == "\\end\\") read_line(held);
    }
    if (section == PREAMBLE) fail("it is neither an ARPA text nor one of KenLM's binary files");
    if (section != ENDED) fail("it is damaged: it is cut before its \\end\\");
    id_table.reset();
    model.words = words;
    return cause.empty() ? nullptr : cause.c_str();
  }

  void read_line(std::string_view line) {
    if (line_number++ == 0) take_prefix(line, "\xEF\xBB\xBF");
    std::string_view first = next_field(line);
    if (first.empty()) return;
    if (section == PREAMBLE) {
      if (first == "\\data\\") section = COUNTS;
    } else if (section == ENDED) {
      if (first == "\\data\\") fail_at_line("starts a second model");
    } else if (first[0] == '\\') {
      start_section(first);
    } else if (section == COUNTS) {
      read_count(first, line);
    } else {
      read_ngram(first, line);
    }
  }

  void read_count(std::string_view first, std::string_view line) {
    std::string closed_up;
    while (!line.empty()) closed_up += next_field(line);
    std::string_view text = closed_up;
    uint64_t order = 0, count = 0;
    take_digits(text, order);
    int digits = take_prefix(text, "=") ? take_digits(text, count) : 0;
    if (first != "ngram" || order != model.order + 1u || !digits || !text.empty()) {
      return fail_at_line("should be ngram " + std::to_string(model.order + 1) + "=COUNT");
    }
    if (order > MOST_ORDER) return fail("its order is above 6, the highest that seqtool reads");
    if (digits > 14 || count > most_bytes / 4 || (order == 1 && count >= INT32_MAX)) {
      return fail("it is damaged: it is too short for the n-grams that its header counts");
    }
    counts[++model.order] = count;
  }

  char* allocate(Zeros& owner, uint64_t count, int bytes) {
    owner.reset(static_cast<char*>(std::calloc(count, bytes)));
    if (!owner) fail("there is not enough memory for the n-grams that its header counts");
    return owner.get();
  }

  // It has room for a few more than `count`, so that one too many is seen before it is full.
  ProbingOrder new_table(Zeros& owner, uint64_t count, int slot_bytes) {
    uint64_t slots = count + count / 6 + 4;
    return {allocate(owner, slots, slot_bytes), slots, slot_bytes, true};
  }

  // False if the key is there already. Smaller keys move on to make room.
  template <size_t BYTES>
  static bool insert(const ProbingOrder& table, Slot entry) {
    const char* at = table.probe(entry.key);
    if (load<uint64_t>(at) == entry.key) return false;
    for (; entry.key; at = table.next_slot(at)) {
      Slot held = {};
      std::memcpy(&held, at, BYTES);
      if (held.key > entry.key) continue;
      std::memcpy(const_cast<char*>(at), &entry, BYTES);
      entry = held;
    }
    return true;
  }

  void start_section(std::string_view title) {
    while (placed < queued && cause.empty()) place_next();
    // A line that was written twice may or may not have been counted twice.
    if (lines != counts[section] && distinct != counts[section]) fail_count(std::to_string(lines));
    if (model.order == 0) fail_at_line("should be ngram 1=COUNT");
    bool is_last = section == model.order;
    std::string expected = is_last ? "\\end\\" : "\\" + std::to_string(section + 1) + "-grams:";
    if (title != expected) fail_at_line("should be " + expected);
    if (!cause.empty()) return;
    lines = distinct = 0;
    section = is_last ? ENDED : section + 1;
    if (section == 1) {
      start_words();
    } else if (!is_last) {
      int slot_bytes = section < model.order ? 16 : 12;
      model.probing[section - 2] = new_table(tables[section], counts[section], slot_bytes);
    }
  }

  void start_words() {
    model.unigrams = allocate(tables[1], counts[1] + 2, sizeof(Weights));
    words.reserve(std::min<uint64_t>(16 * counts[1], 1 << 26));
    ids = new_table(id_table, 2 * counts[1], 12);
    if (!cause.empty()) return;
    add_word("<unk>", {UNLISTED_UNKNOWN, 0});
  }

  static bool is_unknown(std::string_view word) { return word == "<unk>" || word == "<UNK>"; }

  uint32_t id_of(std::string_view word, uint64_t hash) const {
    const char* slot = ids.probe(hash);
    if (load<uint64_t>(slot) == hash) return load<uint32_t>(slot + 8);
    return is_unknown(word) ? UNKNOWN_WORD : NO_WORD;
  }

  void set_unigram(uint32_t id, Weights weights) {
    std::memcpy(tables[1].get() + id * sizeof weights, &weights, sizeof weights);
  }

  void add_word(std::string_view word, Weights weights) {
    uint32_t id = model.word_count++;
    Slot entry = {hash_of(word), {}};
    entry.id = id;
    insert<12>(ids, entry);
    set_unigram(id, weights);
    words.append(word).push_back(0);
    model.note_border(word, id);
  }

  // Of duplicates the first counts, as in KenLM.
  void add_unigram(std::string_view word, Weights weights) {
    if (word.find('\0') != word.npos) return fail_at_line("has a NUL");
    if (is_unknown(word)) {
      if (has_unknown) return;
      has_unknown = true;
      set_unigram(UNKNOWN_WORD, weights);
    } else if (id_of(word, hash_of(word)) == NO_WORD) {
      add_word(word, weights);
    } else {
      return;
    }
    if (++distinct > counts[1]) fail_count("more");
  }

  void place_next() {
    const Slot& next = queue[placed++ % QUEUE];
    const ProbingOrder& table = model.probing[section - 2];
    distinct += table.slot_bytes == 16 ? insert<16>(table, next) : insert<12>(table, next);
    if (distinct > counts[section]) fail_count("more");
  }

  void add_ngram(const std::string_view* fields, Weights weights) {
    uint64_t key = 0;
    for (int i = section - 1; i >= 0; i--) {
      uint64_t hash = hash_of(fields[i]);
      if (hash != above[i].hash) above[i] = {hash, id_of(fields[i], hash)};
      uint32_t id = above[i].id;
      if (id == NO_WORD) {
        // A sentence's border that is no unigram is never scored.
        for (const char* border : {"<s>", "</s>", "<S>", "</S>"}) {
          if (fields[i] == border) return;
        }
        return fail_at_line("has a word that is no unigram: " + std::string(fields[i], 0, 60));
      }
      key = i == section - 1 ? id : key_with_earlier(key, id);
    }
    if (queued - placed == QUEUE) place_next();
    const char* slot = model.probing[section - 2].first_slot(key);
    __builtin_prefetch(slot);
    __builtin_prefetch(slot + 64);
    queue[queued++ % QUEUE] = {key, {weights}};
  }

  void read_ngram(std::string_view first, std::string_view line) {
    std::string_view fields[MOST_ORDER];
    for (int i = 0; i < section; i++) fields[i] = next_field(line);
    std::string_view last = next_field(line);
    double probability = number_in(first), backoff = last.empty() ? 0 : number_in(last);
    // Some toolkits round a log of 0 to a little above it.
    bool is_sound = probability < 0.01 && backoff < -IMPOSSIBLE;
    if (!is_sound || fields[section - 1].empty() || !next_field(line).empty()) {
      return fail_at_line("is not a log probability, a " + std::to_string(section) +
                          "-gram and perhaps a back-off");
    }
    lines++;
    Weights weights = {float(std::min(probability, 0.0)), float(backoff)};
    section == 1 ? add_unigram(fields[0], weights) : add_ngram(fields, weights);
  }
};
