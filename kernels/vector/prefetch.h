#pragma once

#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

// Asks for the memory that comes next a little at a time, so that it arrives during the arithmetic.
class Lookahead {
 public:
  // `work` is the sum of what `advance` will be told.
  explicit Lookahead(Index work) : work_(max(work, 1)) {}

  // At most four times. The elements may lie past the array's end, since a prefetch cannot fault.
  // With `rows`, the range is the first of that many, `pitch` elements apart.
  template <class T>
  void want(const T* array, Range elements, Index rows = 1, Index pitch = 0) {
    constexpr Index size = sizeof(T);
    const Index bytes = (elements.end - elements.begin) * size;
    const Index start = reinterpret_cast<Index>(array) + elements.begin * size;
    if (bytes <= 0) return;
    streams_[count_++] = {start, start + bytes, bytes, pitch * size, 0,
                          ceil_div(rows * round_up(bytes, line), work_)};
  }

  SPARKDL_INLINE void advance(Index work) {
    for (int i = 0; i < count_; ++i) {
      Stream& stream = streams_[i];
      Index at = stream.at, row_end = stream.row_end, owed = stream.owed + work * stream.rate;
      for (; owed > 0; owed -= line) {
        __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2);
        if ((at += line) >= row_end) at = (row_end += stream.pitch) - stream.row;
      }
      stream.at = at, stream.row_end = row_end, stream.owed = owed;
    }
  }

 private:
  struct Stream {
    Index at, row_end, row, pitch, owed, rate;  // in bytes
  };

  static constexpr Index line = 64;
  const Index work_;
  Stream streams_[4];
  int count_ = 0;
};

}  // namespace sparkdl::SPARKDL_ISA
