// What happens to sums on their way out of the registers.
#pragma once

#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {

// The steps are taken in the order of the members.
template <class T>
struct Epilogue {
  const T* bias = nullptr;  // one a column
  bool accumulate = false;  // add the addend, which at no distance is what the output holds
  bool relu = false;
  bool gated = false;   // a relu's gradient: zero wherever the gate is not positive
  bool capped = false;  // the relu stops at the ceiling, and the gate closes from there up
  T ceiling = 0;
  Index addend_distance = 0, gate_distance = 0;  // in bytes, from an element of the output

  // From the optional arguments `bias`, `addend`, `relu`, `gate` and `ceiling`.
  static Epilogue read(const Arguments& arguments, const char* out, Index columns) {
    return {optional<const T>(arguments, "bias", columns),
            arguments.has("addend"),
            flag(arguments, "relu"),
            arguments.has("gate"),
            arguments.has("ceiling"),
            T(number_or(arguments, "ceiling", 0)),
            distance(arguments, "addend", out),
            distance(arguments, "gate", out)};
  }

  // To an array that is laid out as `out`: with its shape and strides, or contiguous as it is.
  static Index distance(const Arguments& arguments, const char* name, const char* out) {
    if (!arguments.has(name)) return 0;
    const Array &array = arguments.array(name), &output = arguments.array(out);
    bool alike = array.rank == output.rank;
    for (int axis = 0; alike && axis < array.rank; ++axis) {
      alike = array.shape[axis] == output.shape[axis] &&
              (array.shape[axis] == 1 || array.strides[axis] == output.strides[axis]);
    }
    if (!alike) {
      require(is_dense(output), name, "does not have the output's shape and strides");
      dense<const T>(arguments, name, size_of(output));
    }
    return reinterpret_cast<Index>(strided<const T>(arguments, name)) -
           reinterpret_cast<Index>(output.data);
  }

  bool does_nothing() const { return !(bias || accumulate || relu || gated); }

  Epilogue from_column(Index column) const {
    Epilogue rest = *this;
    if (bias) rest.bias += column;
    return rest;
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
#define SPARKDL_STEP(statement)                                            \
  each([&](Vec<T>& sum, [[maybe_unused]] T* row, [[maybe_unused]] Index i, \
           [[maybe_unused]] auto access) SPARKDL_LAMBDA { statement; })
    if (bias) SPARKDL_STEP(sum += access.load(bias + i));
    if (accumulate) SPARKDL_STEP(sum += access.load(addend_of(row) + i));
    if (relu) {
      SPARKDL_STEP(sum = SPARKDL_ISA::relu(sum));
      if (__builtin_expect(capped, false)) SPARKDL_STEP(sum = sum > ceiling ? splat(ceiling) : sum);
    }
    if (gated) {
      // The gate is read again from a hidden address, or its values would be kept on the stack.
      if (__builtin_expect(capped, false)) {
        SPARKDL_STEP(sum = access.load(opaque(gate_of(row)) + i) >= ceiling ? Vec<T>{} : sum);
      }
      SPARKDL_STEP(sum = relu_gradient(access.load(gate_of(row) + i), sum));
    }
    SPARKDL_STEP(access.store(row + i, sum));
#undef SPARKDL_STEP
  }

  template <class Access>
  SPARKDL_INLINE void finish(Vec<T> sum, T* row, Index column, Access access) const {
    Vec<T> sums[1][1] = {{sum}};
    finish(sums, {row}, column, access);
  }

  SPARKDL_INLINE const T* addend_of(const T* out) const { return moved(out, addend_distance); }
  SPARKDL_INLINE const T* gate_of(const T* out) const { return moved(out, gate_distance); }

  // Calls `want(address)` for each array that it reads beside the output, to ask for it ahead.
  template <class Want>
  void also_reads(const T* out, Want want) const {
    if (gated) want(gate_of(out));
    if (addend_distance) want(addend_of(out));
  }

 private:
  static SPARKDL_INLINE const T* moved(const T* out, Index bytes) {
    return reinterpret_cast<const T*>(reinterpret_cast<Index>(out) + bytes);
  }
};

}  // namespace sparkdl::SPARKDL_ISA
