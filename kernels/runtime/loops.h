// The cheapest nest of loops over several arrays of one shape and any strides.
#pragma once

#include "runtime/kernel.h"

namespace sparkdl {

constexpr int max_operands = 28;

// An array, with a stride for each loop.
struct Operand {
  void* data;
  Index strides[max_rank];
};

// Loop 0 is the innermost. A loop of one turn has strides of zero, and so do those past `depth`.
struct Loops {
  // One loop for each axis of `shape`, the last axis innermost.
  explicit Loops(const Array& shape);

  // Adds an operand. All are added before the loops are changed.
  void add(const Array& array, const char* name);

  void swap(int a, int b);

  // Orders the loops as the first operand that is not broadcast lies in memory.
  void follow_memory();

  // From loop `first` outwards, drops the loops of one turn and joins those that can be one.
  void merge(int first = 0);

  int depth, operand_count = 0;
  Index counts[max_rank];
  Operand operands[max_operands];
};

}  // namespace sparkdl
