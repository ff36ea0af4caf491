// Scratch memory. The caller owns it: an arena over no memory only counts the bytes it would take.
#pragma once

#include "simd.h"

class Arena {
 public:
  explicit Arena(void* memory = nullptr) : start_(uintptr_t(memory)), next_(start_) {}

  template <class T>
  T* take(int64_t count) {
    uintptr_t aligned = (next_ + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
    next_ = aligned + count * sizeof(T);
    return reinterpret_cast<T*>(aligned);
  }

  int64_t bytes_needed() const { return next_ - start_ + ALIGNMENT; }

 private:
  static constexpr uintptr_t ALIGNMENT = 64;
  uintptr_t start_, next_;
};
