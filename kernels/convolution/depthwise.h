// What the methods of depthwise convolution share.
#pragma once

#include "convolution/gradient.h"
#include "vector/transpose.h"

namespace sparkdl::SPARKDL_ISA {

// Sums into one row of channels a tap, and a last row for the bias.
template <class T>
class DepthwiseGradient : public WeightGradient<T> {
 protected:
  using WeightGradient<T>::p_;

  // A method adds the scratch that it needs to `own_bytes`.
  explicit DepthwiseGradient(const Problem<T>& problem)
      : WeightGradient<T>(problem), size_(round_up((p_.taps + 1) * p_.groups, lanes<T>)) {
    this->divide(1, p_.window.images);
    this->own_bytes = size_ * sizeof(T);
  }

  virtual void add_images(Range images, T* sums, T* scratch) const = 0;

 private:
  void sum_slab(Index, Range images, T* sums, T* weight, T* bias) const final {
    fill_zero(sums, size_);
    add_images(images, sums, sums + size_);
    transpose(weight, p_.taps, sums, p_.groups, p_.groups, p_.taps);
    if (bias) __builtin_memcpy(bias, sums + p_.taps * p_.groups, p_.groups * sizeof(T));
  }

  const Index size_;
};

// Null unless the window is 3 x 3, of stride 1 or 2.
Kernel* depthwise_3x3(const Problem<float>& problem);

}  // namespace sparkdl::SPARKDL_ISA
