// The functions of abi.h.
#include "abi.h"

#include "arpa.h"
#include "kenlm.h"
#include "search.h"

struct Model {
  Ngrams ngrams;
  std::optional<ArpaReader> arpa;
};

Model* new_model() { return new Model; }
void free_model(Model* model) { delete model; }

const char* read_arpa(Model* model, const char* part, int64_t size, int64_t most_bytes) {
  if (!model->arpa) model->arpa.emplace(model->ngrams, most_bytes);
  return model->arpa->read({part, size_t(size)});
}

const char* read_kenlm(Model* model, const char* file, int64_t size) {
  return KenlmReader(model->ngrams, file, size).read();
}

Texts model_words(const Model* model) {
  return {model->ngrams.words.data(), int64_t(model->ngrams.words.size())};
}

double model_score(const Model* model, const uint32_t* words, int64_t count, int has_start,
                   int has_end) {
  Context context = model->ngrams.start(has_start);
  double total = 0;
  for (int64_t i = 0; i < count; i++) total += model->ngrams.score(context, words[i]);
  return total + (has_end ? model->ngrams.score_end(context) : 0);
}

Lexicon* new_lexicon(const Model* model, Texts spellings, Texts listed, uint32_t space) {
  return new Lexicon(model->ngrams, spellings, listed, space);
}
void free_lexicon(Lexicon* lexicon) { delete lexicon; }

HotWords* new_hot_words(Texts phrases, const double* weights) {
  return new HotWords(phrases, weights);
}
void free_hot_words(HotWords* hot_words) { delete hot_words; }

Found* new_found(const Search* search, const Frames* frames) {
  Results* results = new Results();
  Searcher searcher(*search, *frames, *results);
  frames->is_double ? searcher.run<double>() : searcher.run<float>();
  results->offsets = results->own_offsets.data();
  results->scores = results->own_scores.data();
  results->label_offsets = results->own_label_offsets.data();
  results->labels = results->own_labels.data();
  results->starts = results->own_starts.data();
  return results;
}
void free_found(Found* found) { delete static_cast<Results*>(found); }
