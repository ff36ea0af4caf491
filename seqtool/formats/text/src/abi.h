// The C interface for printing Arrow's values as JSON or as cells. The build reads this file for
// cffi too, through the preprocessor. Callers own all memory.
#ifndef SEQTOOL_TEXT_ABI_H
#define SEQTOOL_TEXT_ABI_H

#ifdef __cplusplus
#include <stdint.h>
extern "C" {
#pragma GCC visibility push(default)
#endif

enum Kind { SIGNED, UNSIGNED, FLOAT32, FLOAT64, BOOLEAN, STRING, VERBATIM, LIST, RECORD, CELL };
enum { SPARE_BYTES = 64 };  // Printing may write this far beyond the text.
enum { LEAST_POWER = -292, MOST_POWER = 324 };

// A column, or a part of one.
typedef struct Node {
  enum Kind kind;
  int is_json;           // Whether a null is `null` and not nothing, and inf and nan are in quotes.
  const uint8_t* valid;  // A byte for each value. Null if no value is null.
  // Numbers (integers have 64 bits), a byte for each boolean, or the bytes of texts. For a RECORD,
  // the texts that go before each member and after the last. For a CELL, a flag for each of the
  // 256 bytes: whether a cell that holds it needs quotes.
  const void* values;
  const int64_t* offsets;              // Of those texts, or of a LIST's entries.
  const struct Node* const* children;  // A RECORD's members, or what a LIST or a CELL holds.
  int64_t child_count;
} Node;

// Prints `count` values end to end, and writes where each one ends to `ends`. Returns the size of
// the last member of the last record, with what follows it.
//
// `powers` has 10^k from LEAST_POWER to MOST_POWER, scaled to 128 bits and rounded up, each as its
// low half and then its high half.
int64_t print_values(char* out, int64_t* ends, const Node* node, int64_t count,
                     const uint64_t* powers);

#ifdef __cplusplus
#pragma GCC visibility pop
}
#endif
#endif
