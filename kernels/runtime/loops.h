// The cheapest nest of loops over several arrays of one shape and any strides.
#pragma once

#include "runtime/kernel.h"

namespace sparkdl {

constexpr int max_operands = 4;

struct Loop {
  Index count;
  Index strides[max_operands];
};

struct Loops {
  int depth;  // at least 2
  Loop nest[max_rank];
};

// Orders the axes as they lie in memory, outermost first, and merges those that can be one.
Loops plan_loops(const Array* const* operands, int count);

}  // namespace sparkdl
