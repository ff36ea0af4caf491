// From values to their packed indices in a dictionary.
#include <string.h>

#include "abi.h"

namespace {

template <class Index, class T>
uint8_t* narrow(uint8_t* __restrict out, const T* values, int64_t count, T low) {
  for (int64_t i = 0; i < count; i++) {
    const Index index = Index(T(values[i] - low));
    memcpy(out + i * sizeof index, &index, sizeof index);
  }
  return out + count * sizeof(Index);
}

template <class T>
uint8_t* pack(uint8_t* __restrict out, int64_t bits, const T* values, int64_t count, T low) {
  if (bits == 8) return narrow<uint8_t>(out, values, count, low);
  if (bits == 16) return narrow<uint16_t>(out, values, count, low);
  uint64_t word = 0, held = 0;
  for (int64_t i = 0; i < count; i++) {
    word |= uint64_t{T(values[i] - low)} << held;
    memcpy(out, &word, sizeof word);
    held += bits;
    out += held / 8, word >>= held / 8 * 8, held %= 8;
  }
  return out + (held > 0);
}

}  // namespace

void pack_indices(uint8_t* out, int64_t bits, const void* values, int64_t count, int64_t width,
                  uint64_t low) {
  const auto as = [&](auto zero) {
    using T = decltype(zero);
    return pack(out, bits, static_cast<const T*>(values), count, T(low));
  };
  uint8_t* const end = width == 1   ? as(uint8_t{})
                       : width == 2 ? as(uint16_t{})
                       : width == 4 ? as(uint32_t{})
                                    : as(uint64_t{});
  memset(end, 0, out + (count + 7) / 8 * bits - end);
}
