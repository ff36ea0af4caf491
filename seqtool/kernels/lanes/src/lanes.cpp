#include <type_traits>

#include "abi.h"

namespace {

template <class Visit>
void for_each_lane(const Lanes& lanes, Visit visit) {
  const auto as = [&](auto zero) {
    const auto* values = static_cast<const decltype(zero)*>(lanes.values);
    for (int64_t i = 0; i < lanes.count; i++) visit(i, values, lanes.starts[i], lanes.lengths[i], lanes.strides[i]);
  };
  if (lanes.type == FLOAT32) as(float{});
  else if (lanes.type == FLOAT64) as(double{});
  else if (lanes.type == INT64) as(int64_t{});
  else as(uint64_t{});
}

}  // namespace

void lane_argmax(int64_t* out, const Lanes* lanes) {
  for_each_lane(*lanes, [&](int64_t i, const auto* values, int64_t start, int64_t length, int64_t stride) {
    out[i] = 0;
    if (!length) return;
    auto peak = values[start];
    for (int64_t k = 1; k < length && peak == peak; k++)
      if (const auto value = values[start + k * stride]; !(value <= peak)) peak = value, out[i] = k;
  });
}

void lane_cumsum(void* out, const Lanes* lanes) {
  for_each_lane(*lanes, [&](int64_t, const auto* values, int64_t at, int64_t length, int64_t stride) {
    using Sum = std::conditional_t<std::is_integral_v<decltype(+*values)>, uint64_t, double>;
    Sum sum = -Sum{};  // Adding to -0.0 keeps the sign of a zero.
    for (; length--; at += stride) static_cast<Sum*>(out)[at] = sum += values[at];
  });
}
