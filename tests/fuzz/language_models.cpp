// A libFuzzer target: reads any bytes as a language model, and decodes with what is accepted.
#include <cmath>
#include <cstdlib>
#include <string>
#include <vector>

#include "abi.h"

namespace {

Texts texts_of(const std::string& text) { return {text.data(), int64_t(text.size())}; }

bool read(Model* model, const char* data, size_t size) {
  if (size && data[0] == 'm') return !read_kenlm(model, data, size);
  for (size_t at = 0, step = 1 + size % 97; at < size; at += step) {
    // A copy, so that a read beyond the part is seen.
    std::vector<char> part(data + at, data + std::min(size, at + step));
    if (read_arpa(model, part.data(), part.size(), size)) return false;
  }
  return !read_arpa(model, "", 0, size);
}

// The classes are the blank and the model's first words, so that the search meets its n-grams.
void decode(const Model* model, const std::vector<std::string>& words, size_t seed) {
  std::string spellings(1, 0), pieces(1, 0), phrases;
  int64_t classes = 1, length = 12;
  for (size_t i = 1; i < words.size(); i++) {
    spellings += words[i] + '\0';
    if (classes++ < 12) pieces += (i % 4 ? " " : "") + words[i] + '\0';
    if (i < 4) phrases += " " + words[i] + " " + '\0';
  }
  classes = std::min<int64_t>(classes, 12);
  std::vector<double> logits(length * classes), peaks(length, -1), weights(3, 2);
  std::vector<int64_t> best(length), offsets = {0, length};
  for (double& logit : logits) logit = -double((seed = seed * 1103515245 + 12345) >> 16 & 255) / 32;
  for (int64_t i = 0; i < length; i++) {
    best[i] = (seed + 7 * i) % classes;
    logits[i * classes + best[i]] = 0;
  }

  std::string listed = seed % 3 ? "" : spellings.substr(0, spellings.find('\0', 1) + 1);
  uint32_t space = seed % 2 * (words.size() - 1);
  Lexicon* lexicon = new_lexicon(model, texts_of(spellings), texts_of(listed), space);
  HotWords* hot_words = new_hot_words(texts_of(phrases), weights.data());
  Texts each = texts_of(pieces);
  Search search = {each, each, each, lexicon, hot_words, 0.5, 1.5, -10, 1, 8, 3};
  Frames frames = {logits.data(), 1, offsets.data(), best.data(), peaks.data(),
                   1, classes, 0, -5, 10, 4, 2, 0};
  Found* found = new_found(&search, &frames);
  if (found->offsets[1] < 1 || !std::isfinite(found->scores[0])) std::abort();
  free_found(found);
  free_hot_words(hot_words);
  free_lexicon(lexicon);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Model* model = new_model();
  if (read(model, reinterpret_cast<const char*>(data), size)) {
    Texts listed = model_words(model);
    std::vector<std::string> words;
    for (int64_t at = 0; at < listed.size; at += words.back().size() + 1) {
      words.emplace_back(listed.bytes + at);
    }
    std::vector<uint32_t> sentence(200);
    for (size_t i = 0; i < sentence.size(); i++) sentence[i] = (i * i + size) / 7 % words.size();
    model_score(model, sentence.data(), sentence.size(), 1, 1);
    decode(model, words, size);
  }
  free_model(model);
  return 0;
}
