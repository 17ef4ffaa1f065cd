// out = function(a, b, c), element by element, over arrays of one shape and any strides.
//
// A stride of zero broadcasts an input, which is never expanded in memory. With `accumulate` the
// result is added to `out`, and a stride of zero there sums over that axis.
#pragma once

#include "runtime/loops.h"
#include "vector/operands.h"
#include "vector/transpose.h"

namespace sparkdl::SPARKDL_ISA {

template <class T>
__attribute__((noinline)) Vec<T> gather(const T* from, Index stride, Index count) {
  Vec<T> v{};
  for (Index lane = 0; lane < count; ++lane) v[lane] = from[lane * stride];
  return v;
}

template <class T>
__attribute__((noinline)) void scatter(T* to, Index stride, Index count, Vec<T> v, bool add) {
  for (Index lane = 0; lane < count; ++lane) {
    to[lane * stride] = add ? to[lane * stride] + v[lane] : v[lane];
  }
}

// What a `Map` computes has these members, and `static V apply(V a, V b, V c, T parameter)`.
template <int Inputs>
struct Function {
  static constexpr int inputs = Inputs;
  static constexpr bool copies = false, broadcasts = false;
};

// A function that often meets one value for a whole row, and gets loops of its own for that.
template <class F>
struct Broadcasting : F {
  static constexpr bool broadcasts = true;
};

template <class T, class F>
class Map final : public Kernel {
 public:
  explicit Map(const Arguments& arguments)
      : accumulate_(flag(arguments, "accumulate")),
        parameter_(number_or(arguments, "parameter", 0)) {
    constexpr const char* names[] = {"out", "a", "b", "c"};
    const Array* operands[max_operands];
    for (int i = 0; i <= F::inputs; ++i) {
      operands[i] = &arguments.array(names[i]);
      data_[i] = i ? const_cast<T*>(strided<const T>(arguments, names[i]))
                   : strided<T>(arguments, names[i]);
    }
    loops_ = plan_loops(operands, F::inputs + 1);

    // Threads share the outermost loop that moves through `out`, so no two write one element.
    while (shared_ < loops_.depth && loops_.nest[shared_].strides[0] == 0) ++shared_;
    grain_ = shared_ == loops_.depth - 1 ? flat_block : 1;
    const Index work = shared_ < loops_.depth ? ceil_div(loops_.nest[shared_].count, grain_) : 1;
    items[0] = size_of(*operands[0]) ? work : 0;
  }

  void run(int, Range range, Scratch) const override {
    Loops loops = loops_;
    Pointers at;
    for (int i = 0; i <= F::inputs; ++i) at.to[i] = data_[i];
    if (shared_ < loops.depth) {
      Loop& loop = loops.nest[shared_];
      at = at.moved(loop, range.begin * grain_);
      loop.count = min(range.end * grain_, loop.count) - range.begin * grain_;
    }
    descend(loops.nest, loops.depth, at);
  }

 private:
  struct Pointers {
    T* to[F::inputs + 1];

    SPARKDL_INLINE Pointers moved(const Loop& loop, Index steps) const {
      Pointers result;
      SPARKDL_UNROLL
      for (int i = 0; i <= F::inputs; ++i) result.to[i] = to[i] + steps * loop.strides[i];
      return result;
    }
  };

  void descend(const Loop* nest, int depth, Pointers at) const {
    if (depth > 2) {
      for (Index i = 0; i < nest->count; ++i) descend(nest + 1, depth - 1, at.moved(*nest, i));
      return;
    }
    const Loop rows = nest[0], row = nest[1];
    if (F::copies && !accumulate_ && row.strides[0] == 1 && rows.strides[1] == 1) {
      return transpose(at.to[0], rows.strides[0], at.to[1], row.strides[1], rows.count, row.count);
    }
    if (follows(row, no_operand)) return map_rows<no_operand>(rows, row, at);
    if constexpr (F::broadcasts) {
      if (follows(row, 0)) return map_rows<0>(rows, row, at);
      if (follows(row, F::inputs)) return map_rows<F::inputs>(rows, row, at);
    }
    map_rows<any_strides>(rows, row, at);
  }

  // A pattern names the one operand that stands still along a row, while the others are contiguous.
  static constexpr int no_operand = -1, any_strides = -2;

  static SPARKDL_INLINE Index stride_of(const Loop& row, int operand, int pattern) {
    return pattern == any_strides ? row.strides[operand] : operand != pattern;
  }

  static bool follows(const Loop& row, int pattern) {
    for (int i = 0; i <= F::inputs; ++i) {
      if (row.strides[i] != stride_of(row, i, pattern)) return false;
    }
    return true;
  }

  template <int Pattern>
  __attribute__((noinline)) void map_rows(const Loop rows, const Loop row, const Pointers start) const {
    const bool accumulate = accumulate_;
    const T parameter = parameter_;
    const Index out_stride = stride_of(row, 0, Pattern);
    for (Index r = 0; r < rows.count; ++r) {
      const Pointers at = start.moved(rows, r);
      Vec<T> sum{};
      for_vectors<T>(row.count, [&](Index j, auto access) SPARKDL_LAMBDA {
        Vec<T> in[max_operands] = {};
        SPARKDL_UNROLL
        for (int i = 1; i <= F::inputs; ++i) {
          const Index stride = stride_of(row, i, Pattern);
          in[i] = stride == 1   ? access.load(at.to[i] + j)
                  : stride == 0 ? splat(*at.to[i])
                                : gather(at.to[i] + j * stride, stride, access.count);
        }
        const Vec<T> result = F::apply(in[1], in[2], in[3], parameter);
        T* const out = at.to[0] + j * out_stride;
        if (out_stride == 1) access.store(out, accumulate ? access.load(out) + result : result);
        else if (out_stride == 0) sum += access.keep(result);
        else scatter(out, out_stride, access.count, result, accumulate);
      });
      if (out_stride == 0) *at.to[0] = (accumulate ? *at.to[0] : 0) + sum_lanes<T>(sum);
    }
  }

  const bool accumulate_;
  const T parameter_;
  T* data_[max_operands];
  Loops loops_;
  int shared_ = 0;
  Index grain_;
};

// Defines a `Function` of `a`, `b`, `c` and `parameter`.
#define SPARKDL_FUNCTION(Name, inputs, expression)                                          \
  struct Name : Function<inputs> {                                                          \
    template <class V, class T>                                                             \
    static SPARKDL_INLINE V apply([[maybe_unused]] V a, [[maybe_unused]] V b,               \
                                  [[maybe_unused]] V c, [[maybe_unused]] T parameter) {     \
      return expression;                                                                    \
    }                                                                                       \
  }

}  // namespace sparkdl::SPARKDL_ISA
