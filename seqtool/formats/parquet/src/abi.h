// The C interface for the bodies of Parquet pages. The build reads this file for cffi too, through
// the preprocessor. Callers own all memory. No byte of a page is trusted; all else is.
#ifndef SEQTOOL_PARQUET_ABI_H
#define SEQTOOL_PARQUET_ABI_H

#ifdef __cplusplus
#include <stdint.h>
extern "C" {
#pragma GCC visibility push(default)
#endif

enum { MAX_DEPTH = 7, DAMAGED = -1 };  // Levels then fit four bits.

// A place among numbers of `width` bits, at most 32, that are stored as runs: of one number that
// repeats, or of packed ones. The caller sets the first three fields, and zeroes the rest.
typedef struct {
  const uint8_t* data;
  int64_t size, width;
  int64_t next_run;  // In bytes.
  int64_t left;      // Numbers of this run.
  int64_t is_packed;
  int64_t bit;       // Of the next packed number.
  uint32_t repeated;
} Runs;

// The items at one depth: rows at 0, then their entries, and so on down to the values.
typedef struct {
  int64_t exists;    // The lowest definition level of an item here, null or not.
  int64_t defined;   // And of one that is not null.
  int64_t size;      // Of each list, if the type fixes it; otherwise 0.
  int64_t padding;   // The values that Arrow stores for a null.
  int64_t count;     // Of the items so far.
  int64_t due;       // What lists of a fixed size must hold so far.
  // What one call finds: where lists of no fixed size start, and which items are null.
  int64_t *starts, *nulls;
  int64_t new_starts, new_nulls;
} Depth;

// A batch of rows, which may take several calls and pages to fill.
typedef struct {
  Depth depths[MAX_DEPTH + 1];
  int64_t depth;     // The values'.
  int64_t capacity;  // Of each `starts` and `nulls`.
  int64_t most_rows, most_values;
  int64_t padding;   // Counts towards `most_values`, as does each list without values.
  int64_t reached;   // The depth of the last level's deepest item.
  int64_t is_full;   // The next level starts a row for which there is no room.
} Batch;

// Reads up to `count` pairs of levels, and returns how many, or DAMAGED.
int64_t read_levels(Batch* batch, Runs* repetition, Runs* definition, int64_t count);

// These two return 0 or DAMAGED. Values have `width` bytes: 2, 4 or 8.
int skip_indices(Runs* indices, int64_t count);
int look_up(void* out, int64_t count, int64_t width, Runs indices, const void* dictionary,
            int64_t entries);

// Byte b of value i is at planes[b * stride + i].
void join_bytes(void* out, int64_t count, int64_t width, const uint8_t* planes, int64_t stride);

// Writes each value less `low` in `bits` bits, at most 32, and pads them to a multiple of eight.
// Values have `width` bytes: 1, 2, 4 or 8. `out` needs eight bytes to spare.
void pack_indices(uint8_t* out, int64_t bits, const void* values, int64_t count, int64_t width,
                  uint64_t low);

enum { LEAST_OVERLAP = 4, MOST_OVERLAP = 34 };

// Writes the last blocks of a zstd frame, and returns their size. They hold `data`, which is likely
// to be windows that each add `step` bytes (1 to 3) to the last `overlap` bytes of the one before.
// `out` needs room for twice `size` and 64 bytes more.
int64_t write_windows(uint8_t* out, const uint8_t* data, int64_t size, int64_t step, int64_t overlap);

// The items at one depth, to be written.
typedef struct {
  const int64_t* offsets;  // Null for the values.
  const uint8_t* valid;    // Null if none is null. A null list is empty.
  int64_t size, defined;   // As in Depth.
} Items;

// The levels of `rows` rows, whose values are at `depth`, as runs of `width` bits. Each returns how
// many bytes it wrote, and needs room for a byte a level and 16 more. The first repetition level is
// `open_lists`: how many lists within each other the previous page has left open.
int64_t write_repetition(uint8_t* out, int64_t width, const Items* items, int64_t depth,
                         int64_t rows, int64_t open_lists);
int64_t write_definition(uint8_t* out, int64_t width, const Items* items, int64_t rows);

#ifdef __cplusplus
#pragma GCC visibility pop
}
#endif
#endif
