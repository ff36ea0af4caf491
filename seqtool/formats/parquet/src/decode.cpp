// From the bodies of pages to offsets and values. Like Arrow, it takes the machine to be
// little-endian.
#include <string.h>

#include <algorithm>

#include "abi.h"

namespace {

using std::min;

// A load of eight bytes gives at least this many bits, wherever in a byte it starts.
constexpr int WORD_BITS = 56;

uint64_t low_bits(int64_t count) { return (uint64_t{1} << count) - 1; }

template <typename T>
T load(const void* from, int64_t index = 0) {
  T value;
  memcpy(&value, static_cast<const char*>(from) + index * sizeof value, sizeof value);
  return value;
}

// The bits from that one on. There must be eight bytes to read.
inline uint64_t load_at(const Runs& runs, int64_t bit) {
  return load<uint64_t>(runs.data + (bit >> 3)) >> (bit & 7);
}

// The same anywhere, with zeros beyond the end.
inline uint64_t word_at(const Runs& runs, int64_t bit) {
  const int64_t byte = bit >> 3;
  if (byte + 8 <= runs.size) return load_at(runs, bit);
  uint64_t word = 0;
  for (int64_t i = byte; i < runs.size; i++) word |= uint64_t{runs.data[i]} << 8 * (i - byte);
  return word >> (bit & 7);
}

// Starts the next run if this one is used up. False if there is none.
inline bool has_more(Runs& runs) {
  if (runs.left) return true;
  int64_t header = 0;
  for (int shift = 0;; shift += 7) {
    if (runs.next_run >= runs.size || shift > 28) return false;
    const uint8_t byte = runs.data[runs.next_run++];
    header |= int64_t{byte & 0x7F} << shift;
    if (byte < 0x80) break;
  }
  const int64_t count = header >> 1, room = runs.size - runs.next_run;
  runs.is_packed = (header & 1) && runs.width;
  runs.bit = 8 * runs.next_run;
  if (header & 1) {
    // Some writers leave out the last run's padding.
    runs.left = count * runs.width <= room ? 8 * count : 8 * room / runs.width;
    runs.next_run += min(count * runs.width, room);
    runs.repeated = 0;
  } else {
    const int64_t bytes = (runs.width + 7) >> 3;
    if (bytes > room) return false;
    runs.left = count;
    runs.next_run += bytes;
    runs.repeated = word_at(runs, runs.bit) & low_bits(8 * bytes);
  }
  return runs.left > 0;
}

inline void advance(Runs& runs, int64_t count) {
  runs.left -= count;
  runs.bit += count * runs.width;
}

// Looks at all the packed levels of a word at once.
struct Lanes {
  int64_t width, count, reciprocal;
  uint64_t ones = 0;  // A 1 in each.

  explicit Lanes(int64_t width)
      : width(width), count(WORD_BITS / width), reciprocal(1024 / width + 1) {
    for (int lane = 0; lane < count; lane++) ones |= uint64_t{1} << lane * width;
  }

  int64_t first_set(uint64_t word) const { return __builtin_ctzll(word) * reciprocal >> 10; }
};

enum Step { TAKEN, STOP, WRONG };

// A level starts an item at the depth `first`, and one at each depth below as far as it is defined.
inline Step take_level(Batch& batch, int64_t first, int64_t definition, int64_t& room) {
  Depth* const depths = batch.depths;
  if (first > batch.reached || definition < depths[first].exists) return WRONG;
  if (first == 0 && (depths[0].count >= batch.most_rows ||
                     depths[batch.depth].count + batch.padding >= batch.most_values)) {
    batch.is_full = true;
    return STOP;
  }
  if (room-- == 0) return STOP;
  for (int64_t d = first;; d++) {
    Depth& here = depths[d];
    const bool is_null = definition < here.defined;
    if (is_null) here.nulls[here.new_nulls++] = here.count;
    here.count++;
    batch.reached = d;
    if (d == batch.depth) return TAKEN;
    const Depth& below = depths[d + 1];
    if (!here.size) {
      here.starts[here.new_starts++] = below.count;
    } else {
      if (below.count != here.due) return WRONG;
      if (!is_null) here.due += here.size;
    }
    if (definition < below.exists) {
      batch.padding += is_null ? here.padding : 1;
      return TAKEN;
    }
  }
}

// Takes up to `count` levels of one run, all with that definition, and counts them in `taken`.
// Nearly all only add a value to the innermost list, and those are passed over.
inline Step take_levels(Batch& batch, const Runs& repetition, const Lanes& lanes,
                        int64_t definition, int64_t count, int64_t& room, int64_t& taken) {
  Depth& values = batch.depths[batch.depth];
  const bool may_pass = definition == values.defined && batch.reached == batch.depth;
  if (!repetition.is_packed && may_pass && repetition.repeated == batch.depth) {
    values.count += taken = count;
    return TAKEN;
  }
  const uint64_t word = repetition.is_packed ? word_at(repetition, repetition.bit) : 0;
  if (!repetition.is_packed || !may_pass) {
    const int64_t level = repetition.is_packed ? word & low_bits(lanes.width) : repetition.repeated;
    const Step step = take_level(batch, level, definition, room);
    taken = step == TAKEN;
    return step;
  }
  count = min(count, lanes.count);
  const int64_t before = values.count;
  uint64_t others = (word ^ lanes.ones * batch.depth) & low_bits(count * lanes.width);
  while (others) {
    taken = lanes.first_set(others);
    values.count = before + taken;
    const int64_t shift = taken * lanes.width;
    const Step step = take_level(batch, word >> shift & low_bits(lanes.width), definition, room);
    if (step != TAKEN) return step;
    others &= ~(low_bits(lanes.width) << shift);
  }
  values.count = before + (taken = count);
  return TAKEN;
}

template <typename T>
int look_up_as(T* __restrict out, int64_t count, Runs indices, const void* dictionary,
               uint64_t entries) {
  const uint64_t mask = low_bits(indices.width);
  while (count) {
    if (!has_more(indices)) return DAMAGED;
    const int64_t part = min(count, indices.left);
    if (indices.is_packed) {
      const bool is_near_end = indices.next_run + 8 > indices.size;
#pragma GCC unroll 4
      for (int64_t i = 0; i < part; i++) {
        const int64_t bit = indices.bit + i * indices.width;
        const uint64_t index = mask & (is_near_end ? word_at(indices, bit) : load_at(indices, bit));
        if (index >= entries) return DAMAGED;
        out[i] = load<T>(dictionary, index);
      }
    } else {
      if (indices.repeated >= entries) return DAMAGED;
      std::fill_n(out, part, load<T>(dictionary, indices.repeated));
    }
    advance(indices, part);
    out += part;
    count -= part;
  }
  return 0;
}

template <int WIDTH>
void join_bytes_of(uint8_t* __restrict out, int64_t count, const uint8_t* planes, int64_t stride) {
  for (int64_t i = 0; i < count; i++)
    for (int byte = 0; byte < WIDTH; byte++) out[i * WIDTH + byte] = planes[byte * stride + i];
}

}  // namespace

int64_t read_levels(Batch* shared, Runs* repetition_at, Runs* definition_at, int64_t count) {
  // Copies, which the compiler knows that no store to `starts` can change.
  Batch batch = *shared;
  Runs repetition = *repetition_at, definition = *definition_at;
  const Lanes repetition_lanes(repetition.width), definition_lanes(definition.width);
  for (Depth& depth : batch.depths) depth.new_starts = depth.new_nulls = 0;
  int64_t done = 0, room = batch.capacity;
  for (Step step = TAKEN; step == TAKEN && done < count;) {
    if (!has_more(definition)) return DAMAGED;
    int64_t level = definition.repeated, alike = min(definition.left, count - done);
    if (definition.is_packed) {
      const uint64_t word = word_at(definition, definition.bit);
      level = word & low_bits(definition.width);
      const uint64_t others = (word ^ definition_lanes.ones * level) | uint64_t{1} << WORD_BITS;
      alike = min(alike, definition_lanes.first_set(others));
    }
    if (level > batch.depths[batch.depth].defined) return DAMAGED;
    int64_t left = alike;
    while (left && step == TAKEN) {
      if (!has_more(repetition)) return DAMAGED;
      int64_t taken = 0;
      const int64_t most = min(left, repetition.left);
      step = take_levels(batch, repetition, repetition_lanes, level, most, room, taken);
      advance(repetition, taken);
      left -= taken;
    }
    if (step == WRONG) return DAMAGED;
    advance(definition, alike - left);
    done += alike - left;
  }
  *shared = batch;
  *repetition_at = repetition;
  *definition_at = definition;
  return done;
}

int skip_indices(Runs* indices, int64_t count) {
  while (count) {
    if (!has_more(*indices)) return DAMAGED;
    const int64_t part = min(count, indices->left);
    advance(*indices, part);
    count -= part;
  }
  return 0;
}

int look_up(void* out, int64_t count, int64_t width, Runs indices, const void* dictionary,
            int64_t entries) {
  const auto as = [&](auto* to) { return look_up_as(to, count, indices, dictionary, entries); };
  if (width == 2) return as(static_cast<uint16_t*>(out));
  return width == 4 ? as(static_cast<uint32_t*>(out)) : as(static_cast<uint64_t*>(out));
}

void join_bytes(void* out, int64_t count, int64_t width, const uint8_t* planes, int64_t stride) {
  auto join = width == 2 ? join_bytes_of<2> : width == 4 ? join_bytes_of<4> : join_bytes_of<8>;
  join(static_cast<uint8_t*>(out), count, planes, stride);
}
