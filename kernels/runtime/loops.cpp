#include "runtime/loops.h"

#include <algorithm>
#include <cstdlib>

namespace sparkdl {

Loops::Loops(const Array& shape) : depth(shape.rank) {
  std::fill(std::reverse_copy(shape.shape, shape.shape + depth, counts), counts + max_rank, 1);
}

void Loops::add(const Array& array, const char* name) {
  require(array.rank == depth, name, "has the wrong rank");
  Operand& operand = operands[operand_count++] = {array.data, {}};
  for (int loop = 0, axis = depth - 1; loop < depth; ++loop, --axis) {
    require(array.shape[axis] == counts[loop], name, "has the wrong shape");
    if (counts[loop] > 1) operand.strides[loop] = array.strides[axis];
  }
}

void Loops::swap(int a, int b) {
  std::swap(counts[a], counts[b]);
  for (int i = 0; i < operand_count; ++i) std::swap(operands[i].strides[a], operands[i].strides[b]);
}

void Loops::follow_memory() {
  const Operand* const end = operands + operand_count;
  const Operand* const leader = std::find_if<const Operand*>(operands, end, [&](const Operand& x) {
    for (int loop = 0; loop < depth; ++loop) {
      if (counts[loop] > 1 && x.strides[loop] == 0) return false;
    }
    return true;
  });
  if (leader == end) return;
  const auto step = [&](int loop) { return std::abs(leader->strides[loop]); };
  for (int sorted = 1; sorted < depth; ++sorted) {
    for (int loop = sorted; loop > 0 && step(loop) < step(loop - 1); --loop) swap(loop, loop - 1);
  }
}

void Loops::merge(int first) {
  int kept = first;
  for (int loop = first; loop < depth; ++loop) {
    if (counts[loop] == 1) continue;
    const auto continues = [&](const Operand& x) {
      return x.strides[loop] == x.strides[kept - 1] * counts[kept - 1];
    };
    if (kept > first && std::all_of(operands, operands + operand_count, continues)) {
      counts[kept - 1] *= counts[loop];
      counts[loop] = 1;
      for (int i = 0; i < operand_count; ++i) operands[i].strides[loop] = 0;
    } else {
      swap(kept++, loop);
    }
  }
  depth = kept;
}

}  // namespace sparkdl
