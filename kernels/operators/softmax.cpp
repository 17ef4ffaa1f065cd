// Softmax, or with `log` its logarithm, along each row of a matrix.
#include "vector/math.h"
#include "vector/operands.h"
#include "vector/sums.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// A row's largest element, and the sum of exp(element - largest): what a softmax divides by.
template <class T>
struct Normaliser {
  T largest, sum;

  SPARKDL_INLINE Normaliser(const T* row, Index count) : largest(row[0]) {
    Vec<T> best = splat(largest);
    for_vectors<T>(count, [&](Index i, auto access) SPARKDL_LAMBDA {
      const Vec<T> v = access.keep(access.load(row + i), largest);
      best = v > best ? v : best;
    });
    largest = fold_lanes(best, [](auto a, auto b) SPARKDL_LAMBDA { return a > b ? a : b; });
    sum = sum_elements<T>({0, count}, [&](Index i, auto access) SPARKDL_LAMBDA {
      return exp(access.keep(access.load(row + i) - largest));
    });
  }

  T log_sum() const { return sizeof(T) == 4 ? __builtin_logf(sum) : __builtin_log(sum); }
};

template <class T>
class Softmax final : public Kernel {
 public:
  explicit Softmax(const Arguments& arguments)
      : width_(shape_of(arguments, "x", 2)[1]),
        x_(dense<const T>(arguments, "x", size_of(arguments, "x"))),
        y_(dense<T>(arguments, "y", size_of(arguments, "x"))),
        log_(flag(arguments, "log")) {
    items[0] = shape_of(arguments, "x", 2)[0];
  }

  void run(int, Range rows, Scratch) const override {
    for (Index row = rows.begin * width_; row < rows.end * width_; row += width_) {
      const Normaliser<T> normaliser(x_ + row, width_);
      const T divisor = log_ ? normaliser.log_sum() : normaliser.sum;
      for_vectors<T>({row, row + width_}, [&](Index i, auto access) SPARKDL_LAMBDA {
        const Vec<T> shifted = access.load(x_ + i) - normaliser.largest;
        access.store(y_ + i, log_ ? shifted - divisor : exp(shifted) / divisor);
      });
    }
  }

 private:
  const Index width_;
  const T* const x_;
  T* const y_;
  const bool log_;
};

template <class T>
class SoftmaxBackward final : public Kernel {
 public:
  explicit SoftmaxBackward(const Arguments& arguments)
      : width_(shape_of(arguments, "y", 2)[1]),
        y_(dense<const T>(arguments, "y", size_of(arguments, "y"))),
        dy_(dense<const T>(arguments, "dy", size_of(arguments, "y"))),
        dx_(dense<T>(arguments, "dx", size_of(arguments, "y"))),
        log_(flag(arguments, "log")) {
    items[0] = shape_of(arguments, "y", 2)[0];
  }

  void run(int, Range rows, Scratch) const override {
    for (Index row = rows.begin * width_; row < rows.end * width_; row += width_) {
      const T sum = sum_elements<T>({row, row + width_}, [&](Index i, auto access) SPARKDL_LAMBDA {
        return log_ ? access.load(dy_ + i) : access.load(dy_ + i) * access.load(y_ + i);
      });
      for_vectors<T>({row, row + width_}, [&](Index i, auto access) SPARKDL_LAMBDA {
        const Vec<T> y = access.load(y_ + i), dy = access.load(dy_ + i);
        access.store(dx_ + i, log_ ? dy - exp(y) * sum : y * (dy - sum));
      });
    }
  }

 private:
  const Index width_;
  const T *const y_, *const dy_;
  T* const dx_;
  const bool log_;
};

}  // namespace

extern const Entry softmax_kernels[] = {
    entry<Softmax>("softmax"),
    entry<SoftmaxBackward>("softmax_backward"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
