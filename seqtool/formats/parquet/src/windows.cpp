// Writes sliding windows as blocks of zstd (RFC 8878), with no search for what repeats.
//
// A window repeats all but the first step of the one before it. So the bytes are a series of units,
// each a new step and then a copy of the bytes just before. zstd calls those a literal and a match,
// and if all of a block's are equally long, it spends no bits on them. A block therefore holds a
// sequence's windows, and ends with the units that are no copies, as where the next sequence starts.
#include <string.h>

#include <algorithm>

#include "abi.h"

namespace {

enum { RAW_BLOCK = 0, COMPRESSED_BLOCK = 2 };
// These keep a block within 128 kB, and its number of literal bytes within 12 bits.
constexpr int64_t MOST_UNITS = 1000, MOST_TRAILING_BYTES = 1000;

uint8_t* put(uint8_t* out, uint64_t number, int bytes) {
  memcpy(out, &number, bytes);
  return out + bytes;
}

uint8_t* put_bytes(uint8_t* out, const uint8_t* bytes, int64_t count) {
  return static_cast<uint8_t*>(memcpy(out, bytes, count)) + count;
}

bool repeats(const uint8_t* at, int64_t bytes) {
  uint32_t differences = 0;
  for (int64_t done = 0; done < bytes; done += 4) {
    uint32_t here, before;
    const uint8_t* const part = at + std::min(done, bytes - 4);
    memcpy(&here, part, 4), memcpy(&before, part - bytes, 4);
    differences |= here ^ before;
  }
  return !differences;
}

}  // namespace

int64_t write_windows(uint8_t* const start, const uint8_t* data, int64_t size, int64_t step,
                      int64_t overlap) {
  const uint8_t *at = data + std::min(size, overlap), *const end = data + size;
  const int64_t unit = step + overlap;
  const auto is_copy = [&] { return end - at >= unit && repeats(at + step, overlap); };
  uint8_t* out = put_bytes(put(start, (at - data) << 3 | RAW_BLOCK << 1, 3), data, at - data);
  // The first match states its distance, plus 3. After that, 1 means the same distance again.
  for (int64_t distance = overlap + 3; at < end;) {
    uint8_t *const header = out, *const literals = out + 5;
    int64_t units = 0;
    for (out = literals; units < (distance == 1 ? MOST_UNITS : 1) && is_copy(); units++, at += unit)
      memcpy(out, at, 4), out += step;
    const uint8_t* const trailing = at;
    while (at < end && at - trailing < MOST_TRAILING_BYTES && !is_copy()) at += std::min(unit, end - at);
    out = put_bytes(units ? out : header + 3, trailing, at - trailing);
    if (units) {
      put(header + 3, (out - literals) << 4 | 0b0100, 2);  // They are raw, and so many.
      out = units < 128 ? put(out, units, 1) : put(out, (128 + units / 256) | units % 256 << 8, 2);
      // Each of the three codes is the same for all units. The last byte has the distance's low bits.
      const int64_t codes[] = {0b01010100, step, 63 - __builtin_clzll(distance), overlap - 3, distance};
      out = std::copy_n(codes, 5, out);
      distance = 1;
    }
    put(header, (out - header - 3) << 3 | (units ? COMPRESSED_BLOCK : RAW_BLOCK) << 1, 3);
  }
  return put(out, RAW_BLOCK << 1 | 1, 3) - start;  // An empty block is marked as the last.
}
