// Sums whose error does not grow with their length.
//
// A float32 sum of n like terms is off by up to n / 2 roundings. So no more than `short_sum` terms
// are added in the model's type, and such sums are added in float64.
#pragma once

#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

constexpr Index short_sum = 128;

// A float64 total for each lane of a vector.
template <class T>
class LaneTotals {
 public:
  SPARKDL_INLINE void add(Vec<T> sums) { totals_ += __builtin_convertvector(sums, Wide); }
  SPARKDL_INLINE Vec<T> rounded() const { return __builtin_convertvector(totals_, Vec<T>); }

 private:
  using Wide = typename VectorOf<double, lanes<T> * sizeof(double)>::type;
  Wide totals_{};
};

// Adds up `sum(part)` over the consecutive parts of `range`, each `step` long at most.
template <class T, class Sum>
SPARKDL_INLINE Vec<T> sum_in_parts(Range range, Index step, Sum sum) {
  if (__builtin_expect(range.end - range.begin <= step, true)) return sum(range);
  LaneTotals<T> totals;
  for (Index first = range.begin; first < range.end; first += step) {
    totals.add(sum(Range{first, min(first + step, range.end)}));
  }
  return totals.rounded();
}

// The sum of `term(i, access)` over the vectors of `elements`, and over their lanes.
template <class T, class Term>
SPARKDL_INLINE T sum_elements(Range elements, Term term) {
  const auto sum = [&](Range part) SPARKDL_LAMBDA {
    Vec<T> sums{};
    for_vectors<T>(part, [&](Index i, auto access) SPARKDL_LAMBDA {
      sums += access.keep(term(i, access));
    });
    return sums;
  };
  return sum_lanes<T>(sum_in_parts<T>(elements, short_sum * lanes<T>, sum));
}

// Keeps a range of `sums` accurate while its owner adds to them in rounds. Every `short_sum` rounds
// they move to the same range of `totals`, which is not touched before then. `sums` may be null.
template <class T>
class RunningSums {
 public:
  RunningSums(T* sums, Range range, double* totals)
      : sums_(sums), totals_(totals), range_(sums ? range : Range{}) {}

  // Comes before each round.
  SPARKDL_INLINE void next_round() {
    if (rounds_ > 0 && rounds_ % short_sum == 0) move_to_totals();
    ++rounds_;
  }

  // Leaves the results in the sums.
  void finish() const {
    if (rounds_ <= short_sum) return;
    for (Index i = range_.begin; i < range_.end; ++i) sums_[i] = totals_[i] + sums_[i];
  }

 private:
  __attribute__((noinline)) void move_to_totals() const {
    const bool first = rounds_ == short_sum;
    for (Index i = range_.begin; i < range_.end; ++i) {
      totals_[i] = first ? sums_[i] : totals_[i] + sums_[i];
      sums_[i] = 0;
    }
  }

  T* const sums_;
  double* const totals_;
  const Range range_;
  Index rounds_ = 0;
};

}  // namespace sparkdl::SPARKDL_ISA
