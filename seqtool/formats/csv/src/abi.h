// The C interface for examining a column's cells. The build reads this file for cffi too, through
// the preprocessor. Callers own all memory.
#ifndef SEQTOOL_CSV_ABI_H
#define SEQTOOL_CSV_ABI_H

#ifdef __cplusplus
#include <stdint.h>
extern "C" {
#pragma GCC visibility push(default)
#endif

// The forms that a cell may have, as bits.
enum {
  INTEGER = 1,   // 0 or -12, within 64 bits. Not 007, +1 or -0.
  FLOAT = 2,     // 12, -0.5, 1.5e-7, inf or nan. Not 007, .5, 5. or 12e3.
  COMMA = 4,     // The same with a decimal comma.
  BOOLEAN = 8,   // true, True or TRUE, and false likewise.
  JSON = 16,     // It starts with [ or {.
};

// The rest is about numbers, and holds only if `forms` has one of theirs.
typedef struct {
  int forms;                // Those that every cell has. Empty cells are passed over.
  int is_empty;
  int has_digits;           // Whether any is more than inf or nan.
  int has_trailing_zero;    // As 1.10 has, but not 1.0.
  int has_sure_fraction;    // As 1.5 and 0.234 have, but not 1.234.
  int may_change;           // Whether any has so many digits that float64 may not hold it.
  int64_t fewest_decimals, most_decimals;  // Of those without an exponent; -1 if there are none.
} Cells;

// Looks only for `forms`, and stops once a cell has ruled out the last of them.
Cells examine_cells(const char* text, const int64_t* offsets, int64_t count, int forms);

#ifdef __cplusplus
#pragma GCC visibility pop
}
#endif
#endif
