// Losses. Each writes `sums`, the batch's summed loss and what that sum is to be divided by, and
// if asked `dx`, the gradient of the summed loss. `row_weight` multiplies all three.
#include "vector/math.h"
#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

struct Sums {
  double loss, denominator;
};

// x is (rows, positions, width). Phase 0 measures each row, and phase 1 adds the rows in order.
template <class T>
class Loss : public Kernel {
 public:
  void run(int phase, Range range, Scratch scratch) const final {
    Sums* const rows = static_cast<Sums*>(scratch.shared);
    if (phase == 0) {
      for (Index row = range.begin; row < range.end; ++row) {
        const T weight = row_weight_ ? row_weight_[row] : 1;
        const Sums sums = measure(row, weight);
        rows[row] = {sums.loss * weight, sums.denominator * weight};
      }
      return;
    }
    sums_[0] = sums_[1] = 0;
    for (Index row = 0; row < rows_; ++row) {
      sums_[0] += rows[row].loss, sums_[1] += rows[row].denominator;
    }
  }

 protected:
  explicit Loss(const Arguments& arguments)
      : rows_(shape_of(arguments, "x", 3)[0]),
        positions_(shape_of(arguments, "x", 3)[1]),
        width_(shape_of(arguments, "x", 3)[2]),
        x_(dense<const T>(arguments, "x", size_of(arguments, "x"))),
        dx_(optional<T>(arguments, "dx", size_of(arguments, "x"))),
        row_weight_(optional<const T>(arguments, "row_weight", rows_)),
        sums_(dense<double>(arguments, "sums", 2)) {
    items[0] = rows_, items[1] = 1;
    shared_bytes = rows_ * sizeof(Sums);
  }

  // The row's unweighted sums. Its gradient is written times `weight`.
  virtual Sums measure(Index row, T weight) const = 0;

  const Index rows_, positions_, width_;
  const T* const x_;
  T* const dx_;

 private:
  const T* const row_weight_;
  double* const sums_;
};

// Cross entropy of logits, or with `log_probabilities` the negative log likelihood, with one label
// a position. A label that is no class, such as the one to be ignored, counts for nothing.
template <class T>
class ClassLoss final : public Loss<T> {
  using Base = Loss<T>;
  using Base::dx_, Base::positions_, Base::width_, Base::x_;

 public:
  explicit ClassLoss(const Arguments& arguments)
      : Base(arguments),
        target_(dense<const std::int64_t>(arguments, "target", this->rows_ * positions_)),
        class_weight_(dense<const T>(arguments, "class_weight", width_)),
        smoothing_(number_or(arguments, "smoothing", 0)),
        logits_(!flag(arguments, "log_probabilities")) {}

 private:
  Sums measure(Index row, T weight) const override {
    Sums sums{};
    for (Index i = row * positions_; i < (row + 1) * positions_; ++i) {
      const Index label = target_[i];
      T* const dx = dx_ ? dx_ + i * width_ : nullptr;
      if (label < 0 || label >= width_) {
        if (dx) fill_zero(dx, width_);
        continue;
      }
      sums.loss += logits_ ? cross_entropy(x_ + i * width_, label, dx, weight)
                           : likelihood(x_ + i * width_, label, dx, weight);
      sums.denominator += class_weight_[label];
    }
    return sums;
  }

  double likelihood(const T* x, Index label, T* dx, T weight) const {
    if (dx) fill_zero(dx, width_), dx[label] = -weight * class_weight_[label];
    return -static_cast<double>(class_weight_[label]) * x[label];
  }

  // The label has 1 - smoothing of the target's mass, and all classes share the rest.
  double cross_entropy(const T* x, Index label, T* dx, T weight) const {
    const Normaliser<T> normaliser(x, width_);
    const T log_sum = normaliser.log_sum(), spread = smoothing_ / width_;
    const T peak = (1 - smoothing_) * class_weight_[label];
    T mass = peak, loss = peak * (log_sum - (x[label] - normaliser.largest));
    if (smoothing_ > 0) {
      Vec<T> masses{}, losses{};
      for_vectors<T>(width_, [&](Index c, auto access) SPARKDL_LAMBDA {
        const Vec<T> share = access.load(class_weight_ + c) * spread;
        masses += share, losses += share * (log_sum - (access.load(x + c) - normaliser.largest));
      });
      mass += sum_lanes<T>(masses), loss += sum_lanes<T>(losses);
    }
    if (dx) {
      for_vectors<T>(width_, [&](Index c, auto access) SPARKDL_LAMBDA {
        const Vec<T> probability = exp(access.load(x + c) - normaliser.largest) / normaliser.sum;
        const Vec<T> hot = lane_numbers<T>() == static_cast<T>(label - c) ? splat(peak) : Vec<T>{};
        const Vec<T> wanted = hot + access.load(class_weight_ + c) * spread;
        access.store(dx + c, (probability * mass - wanted) * weight);
      });
    }
    return loss;
  }

  const std::int64_t* const target_;
  const T* const class_weight_;
  const T smoothing_;
  const bool logits_;
};

template <class V>
struct Point {
  V loss, slope;
};

struct Squared {
  template <class V>
  static SPARKDL_INLINE Point<V> at(V x, V target, V) {
    return {(x - target) * (x - target), 2 * (x - target)};
  }
};

struct Absolute {
  template <class V>
  static SPARKDL_INLINE Point<V> at(V x, V target, V) {
    return {abs(x - target), sign(x - target)};
  }
};

struct Huber {
  template <class V>
  static SPARKDL_INLINE Point<V> at(V x, V target, V delta) {
    const V error = x - target;
    const V slope = error > delta ? delta : error < -delta ? -delta : error;
    return {slope * (error - slope / 2), slope};
  }
};

struct Logistic {
  template <class V>
  static SPARKDL_INLINE Point<V> at(V x, V target, V positive_weight) {
    const V small = exp(-abs(x)), mass = 1 + (positive_weight - 1) * target;
    const V miss = (x < 0 ? V{} + 1 : small) / (1 + small);  // sigmoid(-x)
    const V softplus = log1p_unit(small);
    return {(1 - target) * (softplus + relu(x)) + positive_weight * target * (softplus + relu(-x)),
            (1 - target) - mass * miss};
  }
};

// A row's loss is the mean of `Formula` over its elements. `parameter` has one value an element.
template <class T, class Formula>
class ElementLoss final : public Loss<T> {
 public:
  explicit ElementLoss(const Arguments& arguments)
      : Loss<T>(arguments),
        size_(this->positions_ * this->width_),
        target_(dense<const T>(arguments, "target", this->rows_ * size_)),
        parameter_(optional<const T>(arguments, "parameter", size_)) {}

 private:
  Sums measure(Index row, T weight) const override {
    const T *const x = this->x_ + row * size_, *const target = target_ + row * size_;
    T* const dx = this->dx_ ? this->dx_ + row * size_ : nullptr;
    const T scale = weight / size_;
    double loss = 0;
    for (Index block = 0; block * flat_block < size_; ++block) {
      Vec<T> sum{};
      for_vectors<T>(flat_elements({block, block + 1}, size_), [&](Index i, auto access) SPARKDL_LAMBDA {
        const Vec<T> parameter = parameter_ ? access.load(parameter_ + i) : splat(T(1));
        const auto point = Formula::at(access.load(x + i), access.load(target + i), parameter);
        sum += access.keep(point.loss);
        if (dx) access.store(dx + i, point.slope * scale);
      });
      loss += sum_lanes<T>(sum);
    }
    return {loss / size_, 1};
  }

  const Index size_;
  const T *const target_, *const parameter_;
};

}  // namespace

extern const Entry loss_kernels[] = {
    entry<ClassLoss>("class_loss"),
    entry<ElementLoss, Squared>("mse_loss"),
    entry<ElementLoss, Absolute>("l1_loss"),
    entry<ElementLoss, Huber>("huber_loss"),
    entry<ElementLoss, Logistic>("bce_with_logits_loss"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
