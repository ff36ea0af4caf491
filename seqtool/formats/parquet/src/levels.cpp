// From offsets and nulls to a page's levels.
#include <string.h>

#include "abi.h"

namespace {

// Writes numbers of up to four bits: long repeats as runs of their own, and the rest packed.
class RunWriter {
 public:
  RunWriter(uint8_t* out, int width) : first_(out), run_(out), width_(width) {
    for (int bit = 0; bit < 64; bit += width) ones_ |= uint64_t{1} << bit;
  }

  void add(uint64_t number, int64_t count) {
    if (number != number_) flush();
    number_ = number;
    count_ += count;
  }

  bool is_short(int64_t count) const { return count * width_ <= SHORT_BITS; }

  // Adds `lists` times over: `first`, and `other` to make `size` numbers, which must be short.
  void add_lists(uint64_t first, uint64_t other, int64_t size, int64_t lists) {
    flush();
    const uint64_t list = first | repeated(other, size - 1) << width_;
    Packer packer = packer_;  // A copy stays in registers.
    for (int64_t i = 0; i < lists; i++) packer.put(run_, list, size * width_);
    packer_ = packer;
  }

  int64_t finish() {
    flush();
    pack(0, lacking());
    end_packed_run();
    return run_ - first_;
  }

 private:
  // Longer repeats are worth a run, even once they have filled the packed run before them.
  static constexpr int SHORT_BITS = 56, HEADER_ROOM = 5;

  // Packs after room for the run's header, whose size is not yet known.
  struct Packer {
    uint64_t last_byte = 0;
    int64_t bits = 0;

    void put(uint8_t* run, uint64_t numbers, int count) {
      const uint64_t word = last_byte | numbers << (bits & 7);
      memcpy(run + HEADER_ROOM + (bits >> 3), &word, sizeof word);
      last_byte = word >> (((bits & 7) + count) & ~7);
      bits += count;
    }
  };

  uint64_t repeated(uint64_t number, int64_t count) const {
    return ones_ * number & ((uint64_t{1} << count * width_) - 1);
  }

  void pack(uint64_t number, int64_t count) {
    packer_.put(run_, repeated(number, count), count * width_);
  }

  // A packed run holds whole groups of eight.
  int64_t lacking() const { return -(packer_.bits / width_) & 7; }

  void put_header(uint64_t header) {
    for (; header > 0x7F; header >>= 7) *run_++ = header | 0x80;
    *run_++ = header;
  }

  void end_packed_run() {
    if (const int64_t bytes = packer_.bits >> 3) {
      const uint8_t* const packed = run_ + HEADER_ROOM;
      put_header(bytes / width_ << 1 | 1);
      memmove(run_, packed, bytes);
      run_ += bytes;
    }
    packer_ = {};
  }

  void flush() {
    if (is_short(count_)) {
      pack(number_, count_);
    } else {
      if (packer_.bits) {
        const int64_t filling = lacking();
        pack(number_, filling);
        count_ -= filling;
        end_packed_run();
      }
      put_header(count_ << 1);
      *run_++ = number_;
    }
    count_ = 0;
  }

  uint8_t *const first_, *run_;
  const int width_;
  uint64_t ones_ = 0;
  Packer packer_;
  uint64_t number_ = 0;  // This many of it are still to be written.
  int64_t count_ = 0;
};

// Of the items `start:end` at depth `d`, which are one list's. The first has the level `first`.
void repetition_of(RunWriter& writer, const Items* items, int64_t depth, int64_t d, int64_t start,
                   int64_t end, int64_t first) {
  const Items& here = items[d];
  if (d == depth - 1 && here.size && writer.is_short(here.size)) {
    writer.add_lists(first, depth, here.size, 1);
    writer.add_lists(d, depth, here.size, end - start - 1);
    return;
  }
  for (int64_t i = start; i < end; i++, first = d) {
    const int64_t from = here.offsets[i], to = here.offsets[i + 1];
    if (from < to && d < depth - 1) {
      repetition_of(writer, items, depth, d + 1, from, to, first);
    } else {
      writer.add(first, 1);
      if (to - from > 1) writer.add(depth, to - from - 1);
    }
  }
}

// Of the items `start:end` at depth `d`. Those between two that are null or empty go down together.
void definition_of(RunWriter& writer, const Items* items, int64_t d, int64_t start, int64_t end) {
  const Items& here = items[d];
  const auto is_null = [&](int64_t i) { return here.valid && !here.valid[i]; };
  const auto is_empty = [&](int64_t i) {
    return here.offsets && here.offsets[i] == here.offsets[i + 1];
  };
  const bool all_are_full = !here.valid && (!here.offsets || here.size);
  while (start < end) {
    int64_t stop = all_are_full ? end : start;
    while (stop < end && !is_null(stop) && !is_empty(stop)) stop++;
    if (stop > start && here.offsets)
      definition_of(writer, items, d + 1, here.offsets[start], here.offsets[stop]);
    if (stop > start && !here.offsets) writer.add(here.defined, stop - start);
    if (stop < end) writer.add(here.defined - is_null(stop), 1);
    start = stop + 1;
  }
}

}  // namespace

int64_t write_repetition(uint8_t* out, int64_t width, const Items* items, int64_t depth,
                         int64_t rows, int64_t open_lists) {
  RunWriter writer(out, width);
  if (rows) repetition_of(writer, items, depth, 0, 0, rows, open_lists);
  return writer.finish();
}

int64_t write_definition(uint8_t* out, int64_t width, const Items* items, int64_t rows) {
  RunWriter writer(out, width);
  definition_of(writer, items, 0, 0, rows);
  return writer.finish();
}
