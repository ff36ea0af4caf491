// Sliding windows over integer sequences, by the integers' width alone.
#pragma once

#include "abi.h"
#include "simd.h"

// Copies each window in whole blocks. The excess is overwritten by the windows that follow, so the
// last few are left to the caller.
template <int BLOCK_BYTES, bool SEVERAL, class T>
INLINE int64_t copy_windows(T* out, const T* in, int64_t count, int64_t win, int64_t stride) {
  constexpr int BLOCK = BLOCK_BYTES / sizeof(T);
  int64_t safe = most(0, count - (-win & (BLOCK - 1)));
#pragma GCC unroll 4
  for (int64_t i = 0; i < safe; i++)
    for (int64_t k = 0; k < (SEVERAL ? win : 1); k += BLOCK)
      memcpy(out + i * win + k, in + i * stride + k, BLOCK_BYTES);
  return safe;
}

// Where value FIRST + lane of a run of windows comes from.
template <int WIN, int FIRST>
struct WindowValues {
  static constexpr int at(int lane) { return (FIRST + lane) / WIN + (FIRST + lane) % WIN; }
};

template <class T, size_t... PART>
INLINE int64_t shuffle_windows(T* out, const T* in, int64_t count, std::index_sequence<PART...>) {
  constexpr int WIN = sizeof...(PART), N = LANES<T>;
  int64_t done = 0;
  // Two vectors must hold all that the windows of the first one read.
  if constexpr (WIN - 1 > N) return copy_windows<VECTOR_BYTES, true>(out, in, count, WIN, 1);
  else for (; done + 2 * N <= count + WIN - 1; done += N) {
    Vec<T> here = load<T>(in + done), next = load<T>(in + done + N);
    (store(out + done * WIN + PART * N, shuffle<WindowValues<WIN, PART * N>>(here, next)), ...);
  }
  return done;
}

// `count` full windows, `stride` apart. Nothing is read beyond the last.
template <class T>
static void full_windows(T* out, const T* in, int64_t count, int64_t win, int64_t stride) {
  int64_t bytes = win * sizeof(T), done = 0;
  if (win == stride) done = count, memcpy(out, in, count * bytes);
  else if (stride == 1 && win == 2) done = shuffle_windows(out, in, count, std::make_index_sequence<2>());
  else if (stride == 1 && win == 3) done = shuffle_windows(out, in, count, std::make_index_sequence<3>());
  else if (stride == 1 && win == 4) done = shuffle_windows(out, in, count, std::make_index_sequence<4>());
  else if (stride == 1 && win == 5) done = shuffle_windows(out, in, count, std::make_index_sequence<5>());
  else if (bytes <= 16) done = copy_windows<16, false>(out, in, count, win, stride);
  else if (bytes <= 32) done = copy_windows<32, false>(out, in, count, win, stride);
  else if (bytes <= 1024) done = copy_windows<VECTOR_BYTES, true>(out, in, count, win, stride);
  for (int64_t i = done; i < count; i++) memcpy(out + i * win, in + i * stride, bytes);
}

// The first `count` windows of `steps` values, but for their padding.
template <class T>
static void copy_steps(T* out, const T* in, int64_t steps, int64_t count, const Windows& windows) {
  const int64_t win = windows.win, stride = windows.stride, first = windows.first;
  const auto starting_before = [&](int64_t step) {
    return least(count, divide_up(most(0, step - first), stride));
  };
  const auto copy_part = [&](int64_t i) {
    int64_t start = first + i * stride, from = most(0, start);
    memcpy(out + i * win + (from - start), in + from, (least(steps, start + win) - from) * sizeof(T));
  };
  int64_t low = starting_before(0), high = most(low, starting_before(steps - win + 1));
  for (int64_t i = 0; i < low; i++) copy_part(i);
  if (low < high) full_windows(out + low * win, in + first + low * stride, high - low, win, stride);
  for (int64_t i = high; i < count; i++) copy_part(i);
}

template <class T>
INLINE void fill_padding(T* out, int64_t steps, int64_t count, const Windows& windows, T pad) {
  const int64_t win = windows.win, stride = windows.stride, first = windows.first;
  for (int64_t i = 0, start = first; i < count && start < 0; i++, start += stride)
    for (int64_t k = 0; k < -start; k++) out[i * win + k] = pad;
  for (int64_t i = count - 1, start = first + i * stride; i >= 0 && start + win > steps; i--, start -= stride)
    for (int64_t k = steps - start; k < win; k++) out[i * win + k] = pad;
}

template <class T>
static void enumerate(T* out, const T* in, const Windows& windows, T pad) {
  constexpr int64_t TILE_BYTES = 1 << 16;
  const int64_t *offsets = windows.offsets, *out_offsets = windows.out_offsets, win = windows.win;
  for (int64_t first = 0, last; first < windows.sequences; first = last) {
    // Sequences whose windows keep in stride are copied as one run, across their ends, and the
    // ends are padded afterwards, while the run is still in cache.
    int64_t start = offsets[first], out_start = out_offsets[first];
    for (last = first + 1; last < windows.sequences; last++) {
      bool adjoins = offsets[last] - start == (out_offsets[last] - out_start) * windows.stride;
      if (!adjoins || (offsets[last] - start) * win * int64_t(sizeof(T)) > TILE_BYTES) break;
    }
    copy_steps(out + out_start * win, in + start, offsets[last] - start, out_offsets[last] - out_start, windows);
    for (int64_t s = first; s < last; s++) {
      int64_t steps = offsets[s + 1] - offsets[s], count = out_offsets[s + 1] - out_offsets[s];
      fill_padding(out + out_offsets[s] * win, steps, count, windows, pad);
    }
  }
}
