#include "runtime/loops.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace sparkdl {

Loops plan_loops(const Array* const* operands, int count) {
  const Array& first = *operands[0];
  for (int i = 1; i < count; ++i) {
    const Array& other = *operands[i];
    require(std::equal(first.shape, first.shape + first.rank, other.shape, other.shape + other.rank),
            "the operands", "differ in shape");
  }

  std::vector<Loop> axes;
  for (int axis = 0; axis < first.rank; ++axis) {
    Loop loop{first.shape[axis], {}};
    for (int i = 0; i < count; ++i) loop.strides[i] = operands[i]->strides[axis];
    if (loop.count != 1) axes.push_back(loop);
  }

  // Follow the first operand that is not broadcast: it is the one with the most memory to cross.
  for (int i = 0; i < count; ++i) {
    const auto broadcast = [i](const Loop& loop) { return loop.strides[i] == 0; };
    if (std::any_of(axes.begin(), axes.end(), broadcast)) continue;
    std::stable_sort(axes.begin(), axes.end(), [i](const Loop& a, const Loop& b) {
      return std::abs(a.strides[i]) > std::abs(b.strides[i]);
    });
    break;
  }

  std::vector<Loop> merged;
  for (Loop loop : axes) {
    bool continues = !merged.empty();
    for (int i = 0; continues && i < count; ++i) {
      continues = merged.back().strides[i] == loop.strides[i] * loop.count;
    }
    if (continues) {
      loop.count *= merged.back().count;
      merged.pop_back();
    }
    merged.push_back(loop);
  }
  while (merged.size() < 2) merged.insert(merged.begin(), Loop{1, {}});

  Loops loops{static_cast<int>(merged.size()), {}};
  std::copy(merged.begin(), merged.end(), loops.nest);
  return loops;
}

}  // namespace sparkdl
