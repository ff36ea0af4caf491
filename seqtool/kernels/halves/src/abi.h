// The build reads this file for cffi too, through the preprocessor.
#ifdef __cplusplus
#include <stdint.h>
extern "C" __attribute__((visibility("default")))
#endif
// From the bits of float16 values to those of the same float32 values.
void widen(uint32_t* out, const uint16_t* halves, int64_t count);
