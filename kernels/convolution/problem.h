// A grouped convolution's checked arguments, and the methods that can compute it.
//
// Images are channels-last; weights are (outputs, inputs / groups, height, width), as in PyTorch.
// Forward writes `y`. Backward writes `x`, and is both the input's gradient and a transposed
// convolution. The weight's gradient writes `weight` and `bias`, summed over the batch.
//
// With `pooled`, forward and the weight's gradient include a 2 x 2 max pooling, whose `winner` they
// write or read. `y` is then what follows the pooling, and what precedes it never leaves the cache.
#pragma once

#include "vector/epilogue.h"
#include "vector/window.h"

namespace sparkdl::SPARKDL_ISA {

enum class Direction { forward, backward, weight };

template <class T>
struct Problem {
  Direction direction;
  Window window, pooling;
  bool pooled, bf16;  // the latter lets the direct method round, as vector/bf16.h says
  Index groups, inputs, outputs, taps;  // channels are those of one group
  Index threads;
  T *x, *y, *weight;
  T *bias_gradient = nullptr, *winner = nullptr;
  Epilogue<T> epilogue;

  Problem(const Arguments& arguments, Direction way, Index group_count)
      : direction(way),
        window(arguments, "x", "y"),
        pooling(window),
        pooled(flag(arguments, "pooled")),
        bf16(sizeof(T) == 4 && flag(arguments, "bf16")),
        groups(group_count),
        inputs(window.inputs / groups),
        outputs(window.outputs / groups),
        taps(window.taps()),
        threads(arguments.threads()) {
    require(window.inputs % groups == 0 && window.outputs % groups == 0, "groups",
            "does not divide the channels");
    const auto operand = [&](const char* name, Index size, Direction writer) {
      return way == writer ? dense<T>(arguments, name, size)
                           : const_cast<T*>(dense<const T>(arguments, name, size));
    };
    x = operand("x", window.images * window.input_size(), Direction::backward);
    y = operand("y", window.images * window.output_size(), Direction::forward);
    weight = operand("weight", checked_product(window.outputs, filter()), Direction::weight);
    if (way == Direction::weight) bias_gradient = optional<T>(arguments, "bias", window.outputs);
    else if (backward()) epilogue = Epilogue<T>::read(arguments, "x", window.inputs);
    else epilogue = Epilogue<T>::read(arguments, "y", window.outputs);
    if (pooled) put_pooling_last(arguments);
  }

  void put_pooling_last(const Arguments& arguments) {
    require(!backward() && !epilogue.gated && !epilogue.accumulate && !epilogue.capped, "pooled",
            "does not go with a gate, an addend, a ceiling, or backward");
    const Index size = window.images * window.output_size();
    if (direction == Direction::forward) winner = optional<T>(arguments, "winner", size);
    else winner = const_cast<T*>(dense<const T>(arguments, "winner", size));
    const auto halving = [](Index output) { return Axis{2 * output, output, 2, 2, 1, 0}; };
    pooling.inputs = window.outputs;
    pooling.height = halving(window.height.output), pooling.width = halving(window.width.output);
    window.height.output *= 2, window.width.output *= 2;
  }

  Index filter() const { return checked_product(inputs, taps); }

  Index pixels() const { return window.images * window.height.output * window.width.output; }

  // Forward and backward read a source and write a target.
  bool backward() const { return direction == Direction::backward; }
  const T* source() const { return backward() ? y : x; }
  T* target() const { return backward() ? x : y; }
  Index reads() const { return backward() ? outputs : inputs; }
  Index writes() const { return backward() ? inputs : outputs; }

  // Whether both axes have this many adjacent taps, and this stride.
  bool is_square(Index size, Index stride) const {
    const auto fits = [=](const Axis& axis) {
      return axis.taps == size && axis.stride == stride && axis.dilation == 1;
    };
    return fits(window.height) && fits(window.width);
  }

  // The vector multiply-adds of the direct method, against which the others weigh their own.
  double direct_cost() const {
    return double(pixels()) * groups * taps * reads() * ceil_div(writes(), lanes<T>);
  }
};

// These take any problem.
template <class T>
Kernel* direct(const Problem<T>& problem);
template <class T>
Kernel* direct_weight_gradient(const Problem<T>& problem);

// These give null unless they suit the problem. The choice depends on shapes alone.
Kernel* winograd(const Problem<float>& problem);
Kernel* winograd_weight_gradient(const Problem<float>& problem);
Kernel* overlap_add(const Problem<float>& problem);
Kernel* widened(const Problem<float>& problem);

}  // namespace sparkdl::SPARKDL_ISA
