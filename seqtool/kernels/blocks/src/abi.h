// The C interface for making blocks. The build reads this file for cffi too. Callers own all memory.
#ifdef __cplusplus
#include <stdint.h>
extern "C" {
#pragma GCC visibility push(default)
#endif

typedef struct {
  int64_t room, number;
} OpenBlock;

// `order` lists the sequences from the longest to the shortest. `open` is scratch, for `count` blocks.
void best_fit(int64_t* blocks, const int64_t* lengths, const int64_t* order, int64_t count, int64_t size,
              OpenBlock* open);

// Starts and sizes are in bytes.
void copy_ranges(char* out, const char* values, const int64_t* starts, const int64_t* sizes, int64_t count);

#ifdef __cplusplus
#pragma GCC visibility pop
}
#endif
