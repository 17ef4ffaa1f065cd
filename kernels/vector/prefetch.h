#pragma once

#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

// Asks for part of an array a little at a time, so that it arrives while arithmetic goes on.
class Prefetcher {
 public:
  Prefetcher() = default;

  template <class T>
  Prefetcher(const T* array, Range elements, Index steps)
      : at_(reinterpret_cast<const char*>(array + elements.begin)),
        left_(ceil_div((elements.end - elements.begin) * sizeof(T), line)),
        each_(ceil_div(left_, steps)) {}

  SPARKDL_INLINE void step() {
    const Index count = min(each_, left_);
    for (Index i = 0; i < count; ++i, at_ += line) __builtin_prefetch(at_, 0, 2);
    left_ -= count;
  }

 private:
  static constexpr Index line = 64;
  const char* at_ = nullptr;
  Index left_ = 0, each_ = 0;  // cache lines
};

}  // namespace sparkdl::SPARKDL_ISA
