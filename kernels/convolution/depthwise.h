// What the methods of depthwise convolution share.
#pragma once

#include "convolution/gradient.h"
#include "vector/transpose.h"

namespace sparkdl::SPARKDL_ISA {

// Sums into one row of channels a tap, and a last row for the bias. A slab is some of the channels.
template <class T>
class DepthwiseGradient : public WeightGradient<T> {
 protected:
  using WeightGradient<T>::p_;

  using WeightGradient<T>::WeightGradient;

  // `scratch` is how many elements `add_images` needs.
  void divide(Index scratch) {
    const Index pixels = p_.window.height.output * p_.window.width.output;
    this->share_batch(p_.window.images, ceil_div(share_pixels, pixels), 1);
    Index slabs = 1;
    while (slabs < vectors() && this->wants_more(slabs)) ++slabs;
    this->use_slabs(slabs, size(), scratch);
  }

  virtual void add_images(Range images, Range channels, T* sums, RunningSums<T>& running,
                          T* scratch) const = 0;

 private:
  static constexpr Index share_pixels = 768;

  Index vectors() const { return ceil_div(p_.groups, lanes<T>); }
  Index size() const { return (p_.taps + 1) * p_.groups; }

  void sum_slab(Index slab, Range images, T* sums, RunningSums<T>& running, T* weight,
                T* bias) const final {
    const Range own = piece(vectors(), slab, this->slabs());
    const Index first = own.begin * lanes<T>, count = min(own.end * lanes<T>, p_.groups) - first;
    fill_zero(sums, size());
    add_images(images, {first, first + count}, sums, running, this->after(sums));
    running.finish();
    transpose(weight + first * p_.taps, p_.taps, sums + first, p_.groups, count, p_.taps);
    if (bias) __builtin_memcpy(bias + first, sums + p_.taps * p_.groups + first, count * sizeof(T));
  }
};

// Null unless the window is 3 x 3, of stride 1 or 2.
Kernel* depthwise_3x3(const Problem<float>& problem);

}  // namespace sparkdl::SPARKDL_ISA
