// What the methods of depthwise convolution share.
#pragma once

#include "convolution/problem.h"

namespace sparkdl::SPARKDL_ISA {

// In phase 0 each thread sums its share of the images into one row of channels a tap, and a last
// row for the bias. Phase 1 adds the shares in order.
template <class T>
class DepthwiseGradient : public Kernel {
 public:
  void run(int phase, Range range, Scratch scratch) const final {
    T* const shares = static_cast<T*>(scratch.shared);
    for (Index i = range.begin; i < range.end; ++i) {
      if (phase == 1) {
        unpack(shares, i);
        continue;
      }
      fill_zero(shares + i * share_size_, share_size_);
      add_images(piece(p_.window.images, i, items[0]), shares + i * share_size_,
                 static_cast<T*>(scratch.own));
    }
  }

 protected:
  explicit DepthwiseGradient(const Problem<T>& problem)
      : p_(problem), share_size_((p_.taps + 1) * p_.groups) {
    items[0] = min(p_.threads, p_.window.images);
    items[1] = p_.groups;
    shared_bytes = checked_product(items[0], share_size_) * sizeof(T);
  }

  virtual void add_images(Range images, T* sums, T* own) const = 0;

  const Problem<T> p_;

 private:
  void unpack(const T* shares, Index channel) const {
    for (Index row = 0; row <= p_.taps; ++row) {
      T sum = 0;
      for (Index share = 0; share < items[0]; ++share) {
        sum += shares[share * share_size_ + row * p_.groups + channel];
      }
      if (row < p_.taps) p_.weight[channel * p_.taps + row] = sum;
      else if (p_.bias_gradient) p_.bias_gradient[channel] = sum;
    }
  }

  const Index share_size_;
};

// Null unless the window is 3 x 3, of stride 1 or 2.
Kernel* depthwise_3x3(const Problem<float>& problem);

}  // namespace sparkdl::SPARKDL_ISA
