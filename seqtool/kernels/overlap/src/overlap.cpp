// Finds equal windows through a hash table of their positions. A hash only says where to look: the
// tokens decide.
#include <string.h>

#include "abi.h"

namespace {

constexpr int64_t NOWHERE = -2;  // Unlike -1, it is not the position before any window.
constexpr int64_t LOOK_AHEAD = 16;

// Wide enough to tell -1 from 2^64 - 1, which have one hash.
__int128 token(const Tokens& tokens, int64_t at) {
  const void* values = tokens.values;
  switch (tokens.is_signed ? -tokens.itemsize : tokens.itemsize) {
    case -1: return static_cast<const int8_t*>(values)[at];
    case -2: return static_cast<const int16_t*>(values)[at];
    case -4: return static_cast<const int32_t*>(values)[at];
    case -8: return static_cast<const int64_t*>(values)[at];
    case 1: return static_cast<const uint8_t*>(values)[at];
    case 2: return static_cast<const uint16_t*>(values)[at];
    case 4: return static_cast<const uint32_t*>(values)[at];
    default: return static_cast<const uint64_t*>(values)[at];
  }
}

bool are_equal(const Tokens& a, int64_t a_start, const Tokens& b, int64_t b_start, int64_t count) {
  if (a.itemsize == b.itemsize && a.is_signed == b.is_signed) {
    const char *a_bytes = static_cast<const char*>(a.values), *b_bytes = static_cast<const char*>(b.values);
    return !memcmp(a_bytes + a_start * a.itemsize, b_bytes + b_start * a.itemsize, count * a.itemsize);
  }
  for (int64_t k = 0; k < count; k++)
    if (token(a, a_start + k) != token(b, b_start + k)) return false;
  return true;
}

// The hash's upper bits choose a place, and its lower ones are kept there.
int64_t place(uint64_t hash, int64_t count) { return (unsigned __int128)hash * uint64_t(count) >> 64; }

// A Bloom filter turns most windows away with one look at a table that is a sixth of the slots.
uint64_t& filter_word(const WindowSet& set, uint64_t hash) { return set.filter[place(hash, set.filter_count)]; }
uint64_t filter_bits(uint64_t hash) {
  return uint64_t(1) << (hash & 63) | uint64_t(1) << (hash >> 6 & 63) | uint64_t(1) << (hash >> 12 & 63);
}

// Looks up one sequence's windows, from first to last. A slot is 0, or 24 bits of a window's hash
// above its position plus 1.
class Search {
 public:
  Search(const WindowSet& set, const Hashed& rows) : set(set), rows(rows) {}

  // Whether the window at that position of the rows is in the set. With ADD, it is from now on.
  template <bool ADD>
  bool finds(int64_t position, uint64_t hash) {
    const uint64_t tag = hash << POSITION_BITS;
    int64_t i = place(hash, set.slot_count);
    for (; set.slots[i]; i = i + 1 == set.slot_count ? 0 : i + 1) {
      const uint64_t rest = set.slots[i] ^ tag;
      if (rest >> POSITION_BITS == 0 && confirms(position, rest - 1)) return true;
    }
    if (ADD) set.slots[i] = tag | (position + 1);
    return false;
  }

  // Where in the set's tokens the window that was found last starts.
  int64_t found_at() const { return last_candidate; }

 private:
  bool confirms(int64_t position, int64_t candidate) {
    // Within a copied passage, the window before has vouched for all but the last token.
    const bool goes_on = position == last_position + 1 && candidate == last_candidate + 1;
    const int64_t known = goes_on ? rows.win - 1 : 0;
    if (!are_equal(rows.tokens, position + known, set.tokens, candidate + known, rows.win - known)) return false;
    last_position = position, last_candidate = candidate;
    return true;
  }

  static constexpr int POSITION_BITS = 40;
  const WindowSet& set;
  const Hashed& rows;
  int64_t last_position = NOWHERE, last_candidate = NOWHERE;
};

int64_t window_count(const Hashed& rows, int64_t s) { return rows.hash_offsets[s + 1] - rows.hash_offsets[s]; }

// Appends the windows of sequence `s` for which `is_found(position, &hash)` to the `count` hits.
template <class IsFound>
void list_found(Hit* hits, int64_t& count, const Search& search, const Hashed& rows, int64_t s, IsFound is_found) {
  const uint64_t* hashes = rows.hashes + rows.hash_offsets[s];
  const int64_t windows = window_count(rows, s), start = rows.offsets[s];
  for (int64_t i = 0; i < windows; i++)
    if (is_found(start + i, hashes + i)) hits[count++] = {start + i, search.found_at()};
}

}  // namespace

void add_windows(const WindowSet* set, const Hashed* rows) {
  Search search(*set, *rows);
  const int64_t end = rows->hash_offsets[rows->sequences];
  for (int64_t s = 0; s < rows->sequences; s++) {
    const int64_t first = rows->hash_offsets[s];
    for (int64_t i = first; i < rows->hash_offsets[s + 1]; i++) {
      if (i + LOOK_AHEAD < end) {
        __builtin_prefetch(set->slots + place(rows->hashes[i + LOOK_AHEAD], set->slot_count));
        __builtin_prefetch(&filter_word(*set, rows->hashes[i + LOOK_AHEAD]));
      }
      filter_word(*set, rows->hashes[i]) |= filter_bits(rows->hashes[i]);
      search.finds<true>(rows->offsets[s] + i - first, rows->hashes[i]);
    }
  }
}

int64_t find_windows(Hit* hits, const Hashed* rows, const WindowSet* set) {
  Search search(*set, *rows);
  const WindowSet own = *set;  // A copy stays in registers.
  const uint64_t* end = rows->hashes + rows->hash_offsets[rows->sequences];
  int64_t count = 0;
  for (int64_t s = 0; s < rows->sequences; s++) {
    list_found(hits, count, search, *rows, s, [&](int64_t position, const uint64_t* hash) {
      if (end - hash > LOOK_AHEAD) __builtin_prefetch(&filter_word(own, hash[LOOK_AHEAD]));
      return (filter_bits(*hash) & ~filter_word(own, *hash)) == 0 && search.finds<false>(position, *hash);
    });
  }
  return count;
}

int64_t find_repeats(Hit* hits, const Hashed* rows, uint64_t* slots) {
  int64_t count = 0;
  for (int64_t s = 0; s < rows->sequences; s++) {
    const WindowSet earlier = {rows->tokens, slots, nullptr, 2 * window_count(*rows, s), 0};
    memset(slots, 0, earlier.slot_count * sizeof *slots);
    Search search(earlier, *rows);
    list_found(hits, count, search, *rows, s,
               [&](int64_t position, const uint64_t* hash) { return search.finds<true>(position, *hash); });
  }
  return count;
}
