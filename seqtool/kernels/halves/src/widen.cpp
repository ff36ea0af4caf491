#include <string.h>

#include "abi.h"

// Without branches, so that the compiler vectorises it for any processor.
void widen(uint32_t* __restrict out, const uint16_t* halves, int64_t count) {
  constexpr uint32_t REBIAS = (127 - 15) << 23;
  for (int64_t i = 0; i < count; i++) {
    const int32_t magnitude = halves[i] & 0x7FFF;
    // Infinity and NaN have the highest exponent in both types.
    const uint32_t normal = (magnitude << 13) + REBIAS + (REBIAS & -(magnitude >= 0x7C00));
    const float tiny = magnitude * 0x1p-24f;
    uint32_t subnormal;
    memcpy(&subnormal, &tiny, sizeof tiny);
    const uint32_t is_tiny = -(magnitude < 0x400);
    out[i] = (halves[i] & 0x8000u) << 16 | (subnormal & is_tiny) | (normal & ~is_tiny);
  }
}
