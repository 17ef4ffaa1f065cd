// How every method shares the weight's gradient among threads.
#pragma once

#include "convolution/problem.h"
#include "vector/sums.h"

namespace sparkdl::SPARKDL_ISA {

// The batch is cut into shares and the weights into slabs. An item of phase 0 is one slab of one
// share. All shares but the first go to copies of the gradient, which phase 1 adds in order.
//
// The shares decide how each sum is rounded, so they depend on the shapes alone. The slabs only
// decide who works it out, so a method may cut them finer for more threads.
template <class T>
class WeightGradient : public Kernel {
 public:
  void run(int phase, Range range, Scratch scratch) const final {
    T* const copies = static_cast<T*>(scratch.shared);
    if (phase == 1) return add_copies(range, copies);
    for (Index item = range.begin; item < range.end; ++item) {
      const Index share = item / slabs_;
      T* const weight = share ? copies + (share - 1) * copy_size() : p_.weight;
      T* const bias = share && p_.bias_gradient ? weight + weights() : p_.bias_gradient;
      // The totals are seldom touched. They come last, so that the rest lies where the kernel
      // before this one has left the scratch in cache.
      T* const sums = static_cast<T*>(scratch.own);
      RunningSums<T> running(sums, {0, sums_size_}, reinterpret_cast<double*>(sums + used_));
      sum_slab(item % slabs_, piece(batch_, share, shares_), sums, running, weight, bias);
    }
  }

 protected:
  explicit WeightGradient(const Problem<T>& problem) : p_(problem) {}

  // `batch` counts images or tiles, of which `least` are enough work to pay for a share's copy.
  // `slabs` is how many the cache asks for. The more items, the more often a share must pay.
  void share_batch(Index batch, Index least, Index slabs) {
    batch_ = batch, shares_ = 1;
    for (; shares_ * slabs < 64; shares_ *= 2) {
      if (batch < 2 * shares_ * least * min(shares_ * slabs, 8)) break;
    }
    items[1] = shares_ > 1 ? p_.window.outputs : 0;
    shared_bytes = checked_product(shares_ - 1, copy_size()) * sizeof(T);
  }

  // Whether so few slabs would leave a thread with no work, or idle for long.
  bool starves(Index slabs) const { return shares_ * slabs < p_.threads; }
  bool wants_more(Index slabs) const {
    return shares_ * slabs % p_.threads && shares_ * slabs < 2 * p_.threads;
  }

  // A slab has `sums` running sums at most, followed by `rest` elements of other scratch.
  void use_slabs(Index slabs, Index sums, Index rest) {
    slabs_ = slabs, sums_size_ = round_up(sums, 16), used_ = sums_size_ + round_up(rest, 16);
    items[0] = shares_ * slabs;
    own_bytes = used_ * sizeof(T) + sums_size_ * sizeof(double);
  }

  Index slabs() const { return slabs_; }
  T* after(T* sums) const { return sums + sums_size_; }

  // Writes the slab's part of `weight`, and of `bias` unless that is null.
  virtual void sum_slab(Index slab, Range share, T* sums, RunningSums<T>& running, T* weight,
                        T* bias) const = 0;

  const Problem<T> p_;

 private:
  Index weights() const { return p_.window.outputs * p_.filter(); }
  Index copy_size() const { return weights() + p_.window.outputs; }

  void add_copies(Range outputs, const T* copy) const {
    const auto add = [](T* to, const T* from, Range range) {
      for_vectors<T>(range, [&](Index i, auto access) SPARKDL_LAMBDA {
        access.store(to + i, access.load(to + i) + access.load(from + i));
      });
    };
    for (Index share = 1; share < shares_; ++share, copy += copy_size()) {
      add(p_.weight, copy, {outputs.begin * p_.filter(), outputs.end * p_.filter()});
      if (p_.bias_gradient) add(p_.bias_gradient, copy + weights(), outputs);
    }
  }

  Index slabs_, batch_, shares_, sums_size_, used_;
};

}  // namespace sparkdl::SPARKDL_ISA
