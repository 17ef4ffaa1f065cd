// A batch of sequences whose lengths are known only when a kernel runs.
#pragma once

#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {

template <class T>
struct Sequences {
  // `example` names any array of (steps, rows, width).
  Sequences(const Arguments& arguments, const char* example)
      : steps(shape_of(arguments, example, 3)[0]),
        rows(shape_of(arguments, example, 3)[1]),
        lengths(optional<const T>(arguments, "lengths", rows)) {
    require(steps <= 1 << 24, example, "has more steps than a float32 can count");
  }

  bool has(Index step, Index row) const { return !lengths || step < lengths[row]; }

  const Index steps, rows;
  const T* const lengths;
};

// An array of (steps, rows, at least `width`), with no gaps on its last axis. It may be absent.
template <class T>
struct Steps {
  template <class Batch>
  Steps(const Arguments& arguments, const char* name, const Batch& batch, Index width) {
    if (!arguments.has(name)) return;
    const Index *shape = shape_of(arguments, name, 3), *strides = arguments.array(name).strides;
    require(shape[0] == batch.steps && shape[1] == batch.rows && shape[2] >= width, name,
            "has the wrong shape");
    require(shape[2] == 1 || strides[2] == 1, name, "has gaps on its last axis");
    data = strided<T>(arguments, name);
    step_stride = strides[0], row_stride = strides[1];
  }

  Index offset(Index step, Index row) const { return step * step_stride + row * row_stride; }
  T* at(Index step, Index row) const { return data + offset(step, row); }

  T* data = nullptr;
  Index step_stride = 0, row_stride = 0;
};

}  // namespace sparkdl::SPARKDL_ISA
