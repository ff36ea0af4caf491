// Finds which forms a column's cells have. A regular expression would take ten times as long.
#include <initializer_list>
#include <string_view>

#include "abi.h"

namespace {

using Text = std::string_view;

// Takes one of those characters from the start of the text, and returns it, or 0.
char take(Text& text, char one, char other) {
  if (text.empty() || (text[0] != one && text[0] != other)) return 0;
  const char taken = text[0];
  text.remove_prefix(1);
  return taken;
}

Text take_digits(Text& text) {
  size_t count = 0;
  while (count < text.size() && '0' <= text[count] && text[count] <= '9') count++;
  const Text digits(text.data(), count);
  text.remove_prefix(count);
  return digits;
}

bool is_in_any_case(Text text, Text lower) {
  bool same = text.size() == lower.size();
  for (size_t i = 0; same && i < text.size(); i++) same = (text[i] | 0x20) == lower[i];
  return same;
}

int forms_of_word(Text word) {
  if (word[0] == '[' || word[0] == '{') return JSON;
  for (Text boolean : {"true", "false", "True", "False", "TRUE", "FALSE"})
    if (word == boolean) return BOOLEAN;
  take(word, '-', '-');
  for (Text name : {"inf", "infinity", "nan"})
    if (is_in_any_case(word, name)) return FLOAT | COMMA;
  return 0;
}

int forms_of(const Text cell, Cells& found) {
  Text rest = cell, fraction, exponent;
  const bool is_negative = take(rest, '-', '-');
  const Text whole = take_digits(rest);
  if (whole.empty()) return forms_of_word(cell);
  const char point = take(rest, '.', ',');
  if (point && (fraction = take_digits(rest)).empty()) return 0;
  if (take(rest, 'e', 'E')) {
    take(rest, '-', '+');
    exponent = take_digits(rest);
    if (whole.size() > 1 || exponent.empty() || exponent.size() > 3) return 0;
  }
  if (!rest.empty() || (whole[0] == '0' && whole.size() > 1)) return 0;

  const int64_t decimals = fraction.size();
  found.has_digits = true;
  found.may_change |= whole.size() + decimals >= (point ? 18 : 16) || exponent.size() == 3;
  if (exponent.empty()) {
    found.has_trailing_zero |= decimals > 1 && fraction.back() == '0';
    if (found.fewest_decimals < 0 || decimals < found.fewest_decimals) found.fewest_decimals = decimals;
    if (decimals > found.most_decimals) found.most_decimals = decimals;
  }
  if (point) {
    found.has_sure_fraction |= whole[0] == '0' || whole.size() > 3 || decimals != 3 || !exponent.empty();
    return point == '.' ? FLOAT : COMMA;
  }
  const Text limit = is_negative ? "9223372036854775808" : "9223372036854775807";
  const bool fits = whole.size() < limit.size() || (whole.size() == limit.size() && whole <= limit);
  const bool is_integer = fits && exponent.empty() && !(is_negative && whole[0] == '0');
  return FLOAT | COMMA | (is_integer ? INTEGER : 0);
}

}  // namespace

Cells examine_cells(const char* text, const int64_t* offsets, int64_t count, int forms) {
  Cells found = {forms, true, false, false, false, false, -1, -1};
  for (int64_t i = 0; i < count && (found.forms || found.is_empty); i++) {
    if (offsets[i] == offsets[i + 1]) continue;
    found.is_empty = false;
    found.forms &= forms_of(Text(text + offsets[i], offsets[i + 1] - offsets[i]), found);
  }
  return found;
}
