// What happens to sums on their way out of the registers.
#pragma once

#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {

// The steps are taken in the order of the members.
template <class T>
struct Epilogue {
  const T* bias = nullptr;  // one a column
  bool accumulate = false;  // add what the output holds
  bool relu = false;
  bool gated = false;       // a relu's gradient: zero wherever the gate is not positive
  Index gate_distance = 0;  // in bytes, from an element of the output to the gate's

  // From the optional arguments `bias`, `relu` and `gate`, which is as large as `out`.
  static Epilogue read(const Arguments& arguments, const char* out, Index columns) {
    const T* const gate = optional<const T>(arguments, "gate", size_of(arguments, out));
    return {optional<const T>(arguments, "bias", columns), false,
            flag(arguments, "relu"), gate != nullptr,
            reinterpret_cast<Index>(gate) - reinterpret_cast<Index>(arguments.array(out).data)};
  }

  bool does_nothing() const { return !(bias || accumulate || relu || gated); }

  Epilogue from_column(Index column) const {
    Epilogue moved = *this;
    if (bias) moved.bias += column;
    return moved;
  }

  // Stores sums[r][v] at rows[r] + column + v * lanes, through `last` for a row's last vector.
  // Each step is decided once for the whole block. Rows may repeat, since all loads come first.
  template <int Rows, int Vectors, class Access>
  SPARKDL_INLINE void finish(Vec<T> (&sums)[Rows][Vectors], T* const (&rows)[Rows], Index column,
                             Access last) const {
    const auto each = [&](auto step) SPARKDL_LAMBDA {
      SPARKDL_UNROLL
      for (int r = 0; r < Rows; ++r) {
        SPARKDL_UNROLL
        for (int v = 0; v < Vectors - 1; ++v) {
          step(sums[r][v], rows[r], column + v * lanes<T>, Whole<T>{});
        }
        step(sums[r][Vectors - 1], rows[r], column + (Vectors - 1) * lanes<T>, last);
      }
    };
#define SPARKDL_STEP(statement)                                                          \
  each([&](Vec<T>& sum, [[maybe_unused]] T* row, [[maybe_unused]] Index i,               \
           [[maybe_unused]] auto access) SPARKDL_LAMBDA { statement; })
    if (bias) SPARKDL_STEP(sum += access.load(bias + i));
    if (accumulate) SPARKDL_STEP(sum += access.load(row + i));
    if (relu) SPARKDL_STEP(sum = SPARKDL_ISA::relu(sum));
    if (gated) SPARKDL_STEP(sum = relu_gradient(access.load(gate_of(row) + i), sum));
    SPARKDL_STEP(access.store(row + i, sum));
#undef SPARKDL_STEP
  }

  template <class Access>
  SPARKDL_INLINE void finish(Vec<T> sum, T* row, Index column, Access access) const {
    Vec<T> sums[1][1] = {{sum}};
    finish(sums, {row}, column, access);
  }

  SPARKDL_INLINE const T* gate_of(const T* out) const {
    return reinterpret_cast<const T*>(reinterpret_cast<Index>(out) + gate_distance);
  }
};

}  // namespace sparkdl::SPARKDL_ISA
