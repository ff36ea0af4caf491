// Walks a column's lists and records, and prints each row in one pass.
#include "numbers.h"

namespace {

char* print_bytes(char* out, const char* bytes, int64_t size) {
  if (size == 1) *out = *bytes;
  else if (size) memcpy(out, bytes, size);
  return out + size;
}

// Whether any of eight bytes is a quote, a backslash, or not printable ASCII.
bool may_need_escape(uint64_t bytes) {
  constexpr uint64_t EACH = 0x0101010101010101;
  const uint64_t wrapped = (bytes - ' ' * EACH) | ((bytes ^ '"' * EACH) - EACH) |
                           ((bytes ^ '\\' * EACH) - EACH) | (bytes + EACH);
  return (wrapped | bytes) & 0x80 * EACH;
}

// Escapes what JSON must, and the characters that `printable` of errors.py does. The text is UTF-8.
char* print_character(char* out, const uint8_t*& at) {
  const uint8_t* const start = at++;
  uint32_t code = *start;
  if (code == 0xC2) code = *at++;
  else if (code == 0xE2) code = 0x2000 | (at[0] & 63) << 6 | (at[1] & 63), at += 2;
  else if (code >= 0x80) code = 'a';  // A byte of some other character.

  const bool is_control = code < ' ' || (0x7F <= code && code <= 0x9F);
  const bool moves_text = (0x2028 <= code && code <= 0x202E) || (0x2066 <= code && code <= 0x2069);
  if (!is_control && !moves_text && code != '"' && code != '\\')
    return print_bytes(out, reinterpret_cast<const char*>(start), at - start);
  *out++ = '\\';
  for (const char* pair = "\nn\"\"\\\\\tt\rr\bb\ff"; *pair; pair += 2)
    if (code == uint32_t(pair[0])) return print_bytes(out, pair + 1, 1);
  *out++ = 'u';
  for (int shift = 12; shift >= 0; shift -= 4) *out++ = "0123456789abcdef"[code >> shift & 15];
  return out;
}

char* print_string(char* out, const uint8_t* at, const uint8_t* end) {
  *out++ = '"';
  while (at < end) {
    uint64_t bytes = 0;
    if (end - at >= 8) memcpy(&bytes, at, 8);
    if (may_need_escape(bytes)) {
      for (const uint8_t* stop = end - at > 8 ? at + 8 : end; at < stop;) out = print_character(out, at);
    } else {
      memcpy(out, &bytes, 8);
      out += 8, at += 8;
    }
  }
  *out++ = '"';
  return out;
}

// Puts a printed cell in quotes if it is blank, starts with a quote, or holds a flagged byte.
char* quote_in_place(char* start, char* end, const uint8_t* flagged) {
  const char* first = start;
  while (first < end && *first == ' ') first++;
  uint8_t needs_quotes = first == end || *start == '"';
  int64_t quotes = 0;
  for (const char* at = start; at < end; at++) needs_quotes |= flagged[uint8_t(*at)], quotes += *at == '"';
  if (!needs_quotes) return end;
  char *const quoted_end = end + quotes + 2, *to = quoted_end;
  *--to = '"';
  while (quotes) {
    *--to = *--end;
    if (*to == '"') *--to = '"', quotes--;
  }
  memmove(start + 1, start, end - start);
  *start = '"';
  return quoted_end;
}

struct Printer {
  const uint64_t* powers;
  char* last_member;

  template <Kind KIND>
  __attribute__((always_inline)) char* number(char* out, const Node& node, int64_t i) const {
    if (KIND == FLOAT32)
      return print_float<23, 8>(out, static_cast<const uint32_t*>(node.values)[i], node.is_json, powers);
    const uint64_t bits = static_cast<const uint64_t*>(node.values)[i];
    if (KIND == FLOAT64) return print_float<52, 11>(out, bits, node.is_json, powers);
    return KIND == SIGNED ? print_signed(out, int64_t(bits)) : print_unsigned(out, bits);
  }

  template <Kind KIND>
  __attribute__((noinline)) char* numbers(char* out, const Node node, int64_t start, int64_t end) const {
    for (int64_t i = start; i < end; i++) *(out = number<KIND>(out, node, i))++ = ',';
    return out;
  }

  char* list(char* out, const Node& entries, int64_t start, int64_t end) {
    *out++ = '[';
    if (!entries.valid && entries.kind == SIGNED) out = numbers<SIGNED>(out, entries, start, end);
    else if (!entries.valid && entries.kind == FLOAT32) out = numbers<FLOAT32>(out, entries, start, end);
    else if (!entries.valid && entries.kind == FLOAT64) out = numbers<FLOAT64>(out, entries, start, end);
    else for (int64_t i = start; i < end; i++) *(out = value(out, entries, i))++ = ',';
    out -= start < end;
    *out++ = ']';
    return out;
  }

  static char* text(char* out, const Node& node, int64_t i) {
    const int64_t start = node.offsets[i], size = node.offsets[i + 1] - start;
    return size ? print_bytes(out, static_cast<const char*>(node.values) + start, size) : out;
  }

  char* record(char* out, const Node& node, int64_t i) {
    char* member = out;
    for (int64_t m = 0; m < node.child_count; m++) {
      const Node& child = *node.children[m];
      member = text(out, node, m);
      out = child.kind == SIGNED && !child.valid ? number<SIGNED>(member, child, i) : value(member, child, i);
    }
    last_member = member;
    return text(out, node, node.child_count);
  }

  char* value(char* out, const Node& node, int64_t i) {
    if (node.valid && !node.valid[i]) return node.is_json ? print_bytes(out, "null", 4) : out;
    const uint8_t* const bytes = static_cast<const uint8_t*>(node.values);
    switch (node.kind) {
      case SIGNED: return number<SIGNED>(out, node, i);
      case UNSIGNED: return number<UNSIGNED>(out, node, i);
      case FLOAT32: return number<FLOAT32>(out, node, i);
      case FLOAT64: return number<FLOAT64>(out, node, i);
      case BOOLEAN: return bytes[i] ? print_bytes(out, "true", 4) : print_bytes(out, "false", 5);
      case STRING: return print_string(out, bytes + node.offsets[i], bytes + node.offsets[i + 1]);
      case VERBATIM: return text(out, node, i);
      case LIST: return list(out, *node.children[0], node.offsets[i], node.offsets[i + 1]);
      case RECORD: return record(out, node, i);
      case CELL: return quote_in_place(out, value(out, *node.children[0], i), bytes);
    }
    return out;
  }
};

}  // namespace

int64_t print_values(char* out, int64_t* ends, const Node* node, int64_t count,
                     const uint64_t* powers) {
  Printer printer{powers, out};
  char* at = out;
  for (int64_t i = 0; i < count; i++) ends[i] = (at = printer.value(at, *node, i)) - out;
  return at - printer.last_member;
}
