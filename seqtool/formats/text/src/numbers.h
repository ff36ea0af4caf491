// Numbers as decimal text. Each function returns the text's end, and may write a little beyond it.
#pragma once

#include <string.h>

#include <type_traits>

#include "abi.h"

constexpr uint64_t EIGHT_DIGITS = 100000000, ASCII_ZEROS = 0x3030303030303030;

// The digits of a number below 10^8, one in each byte, with the first in the lowest. Each step
// divides all its parts at once, by multiplying.
inline uint64_t spread_digits(uint64_t number) {
  const uint64_t fours = number / 10000 | number % 10000 << 32;
  const uint64_t hundreds = fours * 10486 >> 20 & 0x0000007F0000007F;
  const uint64_t pairs = hundreds | (fours - 100 * hundreds) << 16;
  const uint64_t tens = pairs * 103 >> 10 & 0x000F000F000F000F;
  return tens | (pairs - 10 * tens) << 8;
}

inline void put_digits(char* out, uint64_t digits) {
  digits |= ASCII_ZEROS;
  memcpy(out, &digits, 8);
}

inline char* print_short(char* out, uint64_t number) {
  const uint64_t digits = spread_digits(number);
  const int leading_zeros = __builtin_ctzll(digits | uint64_t{1} << 56) / 8;
  put_digits(out, digits >> 8 * leading_zeros);
  return out + 8 - leading_zeros;
}

inline char* print_unsigned(char* out, uint64_t number) {
  if (number < EIGHT_DIGITS) return print_short(out, number);
  const uint64_t upper = number / EIGHT_DIGITS;
  if (upper < EIGHT_DIGITS) {
    out = print_short(out, upper);
  } else {
    out = print_short(out, upper / EIGHT_DIGITS) + 8;
    put_digits(out - 8, spread_digits(upper % EIGHT_DIGITS));
  }
  put_digits(out, spread_digits(number % EIGHT_DIGITS));
  return out + 8;
}

inline char* print_signed(char* out, int64_t number) {
  *out = '-';
  return print_unsigned(out + (number < 0), number < 0 ? 0 - uint64_t(number) : number);
}

struct Decimal {
  uint64_t digits;
  int exponent;
};

// Of the decimals that round to the float `mantissa` * 2^`exponent`, the nearest of the shortest.
// This is Giulietti's Schubfach method: at a scale where the rounding interval is 1 to 10 units
// wide, it holds at most one multiple of ten, and otherwise one of the two nearest whole numbers.
inline Decimal shortest(uint64_t mantissa, int exponent, bool is_power_of_two,
                        const uint64_t* powers) {
  // floor(log10 of the interval's width), which is a quarter narrower at a power of two.
  const int scale = (exponent * 1262611 - (is_power_of_two ? 524031 : 0)) >> 22;
  const int shift = exponent + (-scale * 1741647 >> 19) + 1;
  const uint64_t* power = powers + 2 * (-scale - LEAST_POWER);
  // In quarters of a unit. The lowest bit is set if the result is not exact.
  const auto scaled = [&](uint64_t quarters) {
    const unsigned __int128 factor = quarters << shift;
    const unsigned __int128 product = factor * power[1] + (factor * power[0] >> 64);
    return uint64_t(product >> 64) | (uint64_t(product) > 1);
  };
  // A tie rounds to the even float, so only an even one owns the ends of its interval.
  const uint64_t low = scaled(4 * mantissa - 2 + is_power_of_two) + (mantissa & 1);
  const uint64_t high = scaled(4 * mantissa + 2) - (mantissa & 1);
  const uint64_t middle = scaled(4 * mantissa), below = middle / 4, tens = below / 10 * 10;

  const bool lower_ten_fits = low <= 4 * tens, upper_ten_fits = 4 * (tens + 10) <= high;
  const bool above_is_nearer = middle + (below & 1) > 4 * below + 2;
  const bool takes_above = (low > 4 * below) | (above_is_nearer & (4 * (below + 1) <= high));
  const uint64_t choices[] = {below + takes_above, tens + 10 * upper_ten_fits};
  return {choices[(lower_ten_fits | upper_ten_fits) & (tens != 0)], scale};
}

// As 0.000001, 1234567890.0 or 1.5e+10. A whole number keeps a point, to be read back as a float.
// The digits after the first stay in one wide integer, `Rest`, and the usual cases take no branch.
template <class Rest>
inline char* print_decimal(char* out, Decimal decimal) {
  constexpr int PLACES = sizeof(Rest);
  constexpr uint64_t UNIT = PLACES == 8 ? EIGHT_DIGITS : EIGHT_DIGITS * EIGHT_DIGITS;
  uint64_t digits = decimal.digits;
  int whole = PLACES + 1 + decimal.exponent;  // The digits before the point.
  do {
    for (int twice = 0; twice < 2; twice++) {
      const bool is_short = digits < UNIT;
      digits *= 1 + 9 * is_short, whole -= is_short;
    }
  } while (digits < UNIT);
  Rest rest = spread_digits(digits % EIGHT_DIGITS);
  int count = rest ? PLACES + 1 - __builtin_clzll(uint64_t(rest)) / 8 : 1;
  if constexpr (PLACES == 16) {
    const uint64_t upper = spread_digits(digits % UNIT / EIGHT_DIGITS);
    if (!rest && upper) count = 9 - __builtin_clzll(upper) / 8;
    rest = rest << 64 | upper;
  }
  const auto put_rest = [](char* at, Rest part) {
    for (int byte = 0; byte < PLACES; byte += 8) put_digits(at + byte, uint64_t(part >> 8 * byte));
  };

  const bool is_plain = -6 < whole && whole <= 10;
  const int kept = is_plain ? whole : 1, is_fraction = kept <= 0;
  const int first = is_fraction * (2 - kept), moved = (1 - is_fraction) * (kept - 1);
  put_digits(out, 0), put_digits(out + 8, 0);
  out[first] = char('0' + digits / UNIT);
  put_rest(out + first + 1, rest);
  put_rest(out + first + moved + 2 - is_fraction, moved < PLACES ? rest >> 8 * moved : 0);
  out[moved + 1] = '.';
  if (is_plain) return out + first + 1 - is_fraction + (count > kept ? count : kept + 1);
  out += count + (count > 1);
  memcpy(out, whole > 0 ? "e+" : "e-", 2);
  return print_short(out + 2, whole > 0 ? whole - 1 : 1 - whole);
}

// `bits` are those of a float with that many bits of fraction and of exponent.
template <int FRACTION, int EXPONENT>
inline char* print_float(char* out, uint64_t bits, bool is_json, const uint64_t* powers) {
  constexpr uint64_t ONE = uint64_t{1} << FRACTION;
  constexpr int ALL_SET = (1 << EXPONENT) - 1, BIAS = ALL_SET / 2 + FRACTION;
  const uint64_t fraction = bits % ONE, sign = bits >> (FRACTION + EXPONENT);
  const int field = int(bits >> FRACTION & ALL_SET);
  if (field == ALL_SET) {
    const char* name = fraction ? "\"nan\"" : sign ? "\"-inf\"" : "\"inf\"";
    const size_t size = strlen(name) - 2 * !is_json;
    return static_cast<char*>(memcpy(out, name + !is_json, size)) + size;
  }
  *out = '-';
  out += sign;
  if (!field && !fraction) return static_cast<char*>(memcpy(out, "0.0", 3)) + 3;
  const uint64_t mantissa = field ? ONE + fraction : fraction;
  const int exponent = (field ? field : 1) - BIAS;
  using Rest = std::conditional_t<FRACTION < 32, uint64_t, unsigned __int128>;
  return print_decimal<Rest>(out, shortest(mantissa, exponent, field > 1 && !fraction, powers));
}
