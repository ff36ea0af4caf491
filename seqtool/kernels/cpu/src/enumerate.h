// Sliding windows over integer sequences, by the integers' width alone.
#pragma once

#include "simd.h"

// Copies each window in whole blocks. The excess is overwritten by the windows that follow, so the
// last few are left to the caller.
template <int BLOCK_BYTES, bool SEVERAL, class T>
INLINE int64_t copy_windows(T* out, const T* in, int64_t count, int64_t win) {
  constexpr int BLOCK = BLOCK_BYTES / sizeof(T);
  int64_t safe = most(0, count - (-win & (BLOCK - 1)));
#pragma GCC unroll 4
  for (int64_t i = 0; i < safe; i++)
    for (int64_t k = 0; k < (SEVERAL ? win : 1); k += BLOCK) memcpy(out + i * win + k, in + i + k, BLOCK_BYTES);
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
  if constexpr (WIN - 1 > N) return copy_windows<VECTOR_BYTES, true>(out, in, count, WIN);
  else for (; done + 2 * N <= count + WIN - 1; done += N) {
    Vec<T> here = load<T>(in + done), next = load<T>(in + done + N);
    (store(out + done * WIN + PART * N, shuffle<WindowValues<WIN, PART * N>>(here, next)), ...);
  }
  return done;
}

// `count` full windows; reads in[0 .. count + win - 1).
template <class T>
static void full_windows(T* out, const T* in, int64_t count, int64_t win) {
  int64_t bytes = win * sizeof(T), done = 0;
  if (win == 1) done = count, memcpy(out, in, count * sizeof(T));
  else if (win == 2) done = shuffle_windows(out, in, count, std::make_index_sequence<2>());
  else if (win == 3) done = shuffle_windows(out, in, count, std::make_index_sequence<3>());
  else if (win == 4) done = shuffle_windows(out, in, count, std::make_index_sequence<4>());
  else if (win == 5) done = shuffle_windows(out, in, count, std::make_index_sequence<5>());
  else if (bytes <= 16) done = copy_windows<16, false>(out, in, count, win);
  else if (bytes <= 32) done = copy_windows<32, false>(out, in, count, win);
  else if (bytes <= 1024) done = copy_windows<VECTOR_BYTES, true>(out, in, count, win);
  for (int64_t i = done; i < count; i++) memcpy(out + i * win, in + i, bytes);
}

// Sequence i gets out_offsets[i + 1] - out_offsets[i] windows, filled with `pad` past its end.
template <class T>
static void enumerate(T* out, const T* in, const int64_t* offsets, const int64_t* out_offsets,
                      int64_t sequences, int64_t win, T pad) {
  constexpr int64_t TILE_BYTES = 1 << 16;
  for (int64_t first = 0, last; first < sequences; first = last) {
    // Sequences with a window for every step are copied as one run, across their ends, and the
    // ends are padded afterwards, while the run is still in cache.
    int64_t start = offsets[first], out_start = out_offsets[first];
    for (last = first + 1; last < sequences; last++) {
      bool adjoins = offsets[last] - start == out_offsets[last] - out_start;
      if (!adjoins || (offsets[last] - start) * win * int64_t(sizeof(T)) > TILE_BYTES) break;
    }
    int64_t windows = out_offsets[last] - out_start, readable = offsets[last] - start;
    int64_t full = most(0, least(windows, readable - win + 1));
    T* run = out + out_start * win;
    if (full) full_windows(run, in + start, full, win);
    for (int64_t i = full; i < windows; i++)
      memcpy(run + i * win, in + start + i, (readable - i) * sizeof(T));

    for (int64_t s = first; s < last; s++) {
      int64_t steps = offsets[s + 1] - offsets[s], count = out_offsets[s + 1] - out_offsets[s];
      for (int64_t i = most(0, steps - win + 1); i < count; i++) {
        T* window = out + (out_offsets[s] + i) * win;
        for (int64_t k = steps - i; k < win; k++) window[k] = pad;
      }
    }
  }
}
