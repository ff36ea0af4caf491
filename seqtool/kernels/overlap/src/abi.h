// The C interface of the search for equal windows. The build reads this file for cffi too.
// Callers own all memory.
#ifndef SEQTOOL_OVERLAP_ABI_H
#define SEQTOOL_OVERLAP_ABI_H

#ifdef __cplusplus
#include <stdint.h>
extern "C" {
#pragma GCC visibility push(default)
#endif

// The sequences' integers, of any type.
typedef struct {
  const void* values;
  int64_t itemsize;
  int is_signed;
} Tokens;

// Sequences, and the hash of each of their full windows.
typedef struct {
  Tokens tokens;
  const int64_t* offsets;
  const uint64_t* hashes;
  const int64_t* hash_offsets;
  int64_t sequences, win;
} Hashed;

// The distinct windows of `tokens`. It starts as zeros, with more slots than there are windows.
typedef struct {
  Tokens tokens;
  uint64_t *slots, *filter;
  int64_t slot_count, filter_count;
} WindowSet;

// The sequences are part of the set's own tokens.
void add_windows(const WindowSet* set, const Hashed* rows);

// A window's position in the rows, and that of the first equal window in the set's tokens.
typedef struct {
  int64_t position, found_at;
} Hit;

// Both list the windows that are found, in order, and return their number.
int64_t find_windows(Hit* hits, const Hashed* rows, const WindowSet* set);
// `slots` is scratch, with two for each window of the longest sequence.
int64_t find_repeats(Hit* hits, const Hashed* rows, uint64_t* slots);

#ifdef __cplusplus
#pragma GCC visibility pop
}
#endif
#endif
