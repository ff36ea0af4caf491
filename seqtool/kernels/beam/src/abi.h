// The C interface of the beam search and its language models. The build reads this file for cffi
// too. What a `new_` function gives is freed by its `free_` function, and any number of threads may
// share it once it is read. A function that can fail gives the cause, or else NULL.
#ifndef SEQTOOL_BEAM_ABI_H
#define SEQTOOL_BEAM_ABI_H

#ifdef __cplusplus
#include <stdint.h>
extern "C" {
#pragma GCC visibility push(default)
#endif

typedef struct Model Model;
typedef struct Lexicon Lexicon;
typedef struct HotWords HotWords;

// Texts, each of which ends in NUL.
typedef struct {
  const char* bytes;
  int64_t size;
} Texts;

Model* new_model(void);
void free_model(Model* model);
// Takes the next part of an ARPA text of at most `most_bytes` in all. An empty part is its end.
const char* read_arpa(Model* model, const char* part, int64_t size, int64_t most_bytes);
// The file's bytes must outlive the model.
const char* read_kenlm(Model* model, const char* file, int64_t size);
// In the order of their ids. Word 0 is the unknown word.
Texts model_words(const Model* model);
// The log10 probability of those words, with <s> before and </s> after if asked. NaN for damage.
double model_score(const Model* model, const uint32_t* words, int64_t count, int has_start,
                   int has_end);

// `spellings` has a text for each of the model's words; an empty one leaves the word out. If any
// are `listed`, the others count as unknown. `space` is the word that stands for a space, or 0.
Lexicon* new_lexicon(const Model* model, Texts spellings, Texts listed, uint32_t space);
void free_lexicon(Lexicon* lexicon);

// Each phrase starts and ends with a space, and has one between its words.
HotWords* new_hot_words(Texts phrases, const double* weights);
void free_hot_words(HotWords* hot_words);

// contract.py explains these two.
typedef struct {
  Texts pieces, model_pieces, hot_pieces;
  const Lexicon* lexicon;
  const HotWords* hot_words;
  double alpha, beta, unknown;
  int has_borders;
  int64_t width, nbest;
} Search;

typedef struct {
  const void* logits;
  int is_double;
  const int64_t* offsets;
  const int64_t* best;
  const double* peaks;
  int64_t sequences, classes, blank;
  double class_floor, margin;
  int64_t thinning_frames, ending_labels, most_unpruned;
} Frames;

typedef struct {
  int is_damaged;          // The model is.
  const int64_t* offsets;  // Each sequence's hypotheses.
  const double* scores;    // For each hypothesis: its score, and its acoustic and its model's.
  const int64_t* label_offsets;
  const int64_t *labels, *starts;
} Found;

Found* new_found(const Search* search, const Frames* frames);
void free_found(Found* found);

#ifdef __cplusplus
#pragma GCC visibility pop
}
#endif
#endif
