// Moves weights between PyTorch's layout, in which taps are innermost, and rows of channels.
#pragma once

#include "convolution/problem.h"
#include "vector/transpose.h"

namespace sparkdl::SPARKDL_ISA {

// How many channels' taps to move at a time: enough to use whole cache lines of every filter.
constexpr Index staged_channels(Index taps) { return ceil_div(64, taps); }

// Calls `body(read, rows)` for each of a group's source channels in `reads`. `rows` holds a row for
// each tap, `width` apart, of the weights to the target channels in `writes`, and then zeros.
// `staged` has room for the rows of `staged_channels`.
template <class T, class Body>
SPARKDL_INLINE void for_filters(const Problem<T>& p, Index group, Range reads, Range writes,
                                T* staged, Index width, Body body) {
  const Index taps = p.taps, filter = p.filter(), count = writes.end - writes.begin;
  const Index step = staged_channels(taps);
  const T* const weight = p.weight + group * p.outputs * filter;
  if (count < width) fill_zero(staged, step * taps * width);
  for (Index first = reads.begin; first < reads.end; first += step) {
    const Index channels = min(step, reads.end - first);
    if (!p.backward()) {
      transpose(staged, width, weight + writes.begin * filter + first * taps, filter,
                channels * taps, count);
    }
    for (Index i = 0; i < channels; ++i) {
      if (p.backward()) {
        transpose(staged, width, weight + (first + i) * filter + writes.begin * taps, taps, taps,
                  count);
      }
      body(first + i, staged + (p.backward() ? 0 : i * taps * width));
    }
  }
}

}  // namespace sparkdl::SPARKDL_ISA
