// A libFuzzer target for the decoder of pages. Each buffer has exactly its size, so that
// AddressSanitizer sees the first byte too many.
#include <fuzzer/FuzzedDataProvider.h>

#include <cassert>
#include <vector>

#include "abi.h"

using Bytes = std::vector<uint8_t>;

static Runs runs_of(const Bytes& bytes, int64_t width) {
  return {bytes.data(), static_cast<int64_t>(bytes.size()), width};
}

static int bits_for(int64_t highest) { return 64 - __builtin_clzll(highest); }

static void levels(FuzzedDataProvider& input) {
  Batch empty{};
  empty.depth = input.ConsumeIntegralInRange<int>(1, MAX_DEPTH);
  empty.capacity = input.ConsumeIntegralInRange(1, 40);
  empty.most_rows = input.ConsumeIntegralInRange(1, 200);
  empty.most_values = input.ConsumeIntegralInRange(1, 2000);
  std::vector<std::vector<int64_t>> found(2 * MAX_DEPTH + 2, std::vector<int64_t>(empty.capacity));
  int64_t level = -1;
  for (int d = 0; d <= empty.depth; d++) {
    Depth& depth = empty.depths[d];
    depth.exists = ++level;
    depth.defined = level += input.ConsumeBool();
    depth.size = input.ConsumeIntegralInRange(0, 3);
    depth.padding = depth.size + 1;
    depth.starts = found[2 * d].data();
    depth.nulls = found[2 * d + 1].data();
  }
  int64_t left = input.ConsumeIntegralInRange(0, 3000);
  const Bytes first = input.ConsumeBytes<uint8_t>(input.ConsumeIntegral<uint8_t>());
  const Bytes second = input.ConsumeRemainingBytes<uint8_t>();
  Runs repetition = runs_of(first, bits_for(empty.depth));
  Runs definition = runs_of(second, bits_for(level));
  for (Batch batch = empty; left;) {
    const int64_t taken = read_levels(&batch, &repetition, &definition, left);
    if (taken == DAMAGED) return;
    assert(taken <= left && (taken > 0 || batch.is_full));
    assert(batch.depths[0].count <= batch.most_rows);
    // Arrow trusts offsets, so they must rise and stay within what they count.
    for (int d = 0; d <= batch.depth; d++) {
      const Depth& depth = batch.depths[d];
      for (int i = 0; i < depth.new_nulls; i++) assert(depth.nulls[i] < depth.count);
      for (int i = 0; i < depth.new_starts; i++) {
        assert(depth.starts[i] >= (i ? depth.starts[i - 1] : 0));
        assert(depth.starts[i] <= batch.depths[d + 1].count);
      }
    }
    left -= taken;
    if (batch.is_full) batch = empty;
  }
}

static void values(FuzzedDataProvider& input) {
  const int width = input.PickValueInArray({2, 4, 8}), bits = input.ConsumeIntegralInRange(0, 32);
  const int entries = input.ConsumeIntegralInRange(0, 300);
  const int skipped = input.ConsumeIntegralInRange(0, 300);
  const int count = input.ConsumeIntegralInRange(0, 300);
  Bytes dictionary(entries * width);
  for (size_t i = 0; i < dictionary.size(); i++) dictionary[i] = i % 251;
  const Bytes page = input.ConsumeRemainingBytes<uint8_t>();
  Bytes whole((skipped + count) * width), part(count * width);
  Runs indices = runs_of(page, bits);
  const bool is_sound =
      !look_up(whole.data(), skipped + count, width, indices, dictionary.data(), entries);
  const bool has_part = !skip_indices(&indices, skipped) &&
                        !look_up(part.data(), count, width, indices, dictionary.data(), entries);
  if (is_sound) assert(has_part && std::equal(part.rbegin(), part.rend(), whole.rbegin()));
  Bytes joined(page.size() / width * width);
  join_bytes(joined.data(), page.size() / width, width, page.data(), page.size() / width);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider input(data, size);
  input.ConsumeBool() ? levels(input) : values(input);
  return 0;
}
