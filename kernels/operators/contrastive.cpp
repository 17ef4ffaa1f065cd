// The cross entropy of each row of the square `logits`, whose right column is the row's own number.
//
// `bias` is added to each column. Another column whose entry in `ids` equals the right one's is
// left out. `gradient` is that of each row's `loss` by its logits, and may be their memory.
#include "vector/math.h"
#include "vector/operands.h"
#include "vector/sums.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

template <class T>
class Contrastive final : public Kernel {
 public:
  explicit Contrastive(const Arguments& arguments)
      : size_(shape_of(arguments, "loss", 1)[0]),
        logits_(dense<const T>(arguments, "logits", checked_product(size_, size_))),
        ids_(dense<const T>(arguments, "ids", size_)),
        bias_(dense<const T>(arguments, "bias", size_)),
        loss_(dense<T>(arguments, "loss", size_)),
        gradient_(dense<T>(arguments, "gradient", size_ * size_)) {
    items[0] = size_;
  }

  void run(int, Range rows, Scratch) const override {
    constexpr T nothing = -__builtin_inf();
    const T *const ids = ids_, *const bias = bias_;
    for (Index row = rows.begin; row < rows.end; ++row) {
      const T* const x = logits_ + row * size_;
      T* const g = gradient_ + row * size_;
      const T own = x[row] + bias[row], id = ids[row];
      Vec<T> best = splat(own);
      for_vectors<T>(size_, [&](Index i, auto access) SPARKDL_LAMBDA {
        const Vec<T> logit = access.keep(access.load(x + i) + access.load(bias + i), nothing);
        const Vec<T> v = access.load(ids + i) == id ? splat(nothing) : logit;
        best = v > best ? v : best;
        access.store(g + i, v);
      });
      const T largest =
          fold_lanes(best, [](auto a, auto b) SPARKDL_LAMBDA { return a > b ? a : b; });
      const T others = sum_elements<T>({0, size_}, [&](Index i, auto access) SPARKDL_LAMBDA {
        const Vec<T> odds = exp(access.keep(access.load(g + i) - largest));
        access.store(g + i, odds);
        return odds;
      });
      const double total = others + __builtin_exp(own - largest);
      const T share = 1 / total;
      for_vectors<T>(size_, [&](Index i, auto access) SPARKDL_LAMBDA {
        access.store(g + i, access.load(g + i) * share);
      });
      g[row] = -others * share;
      loss_[row] = __builtin_log(total) - (own - largest);
    }
  }

 private:
  const Index size_;
  const T *const logits_, *const ids_, *const bias_;
  T *const loss_, *const gradient_;
};

}  // namespace

extern const Entry contrastive_kernels[] = {entry<Contrastive>("contrastive_loss"), {}};

}  // namespace sparkdl::SPARKDL_ISA
