// Batch normalisation of x, a (rows, channels) matrix. `stats` is (2, channels): the mean and the
// reciprocal standard deviation that forward used, kept for backward.
//
// Sums run over blocks of rows in the model's type, and from block to block in float64.
#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

constexpr Index block_rows = 32;

// Both directions have three phases: two sums a channel for each thread's share of the rows, then
// each channel's coefficients, then a pass that applies them.
template <class T>
class ThreePhases : public Kernel {
 protected:
  explicit ThreePhases(const Arguments& arguments)
      : rows_(shape_of(arguments, "x", 2)[0]),
        channels_(shape_of(arguments, "x", 2)[1]),
        x_(dense<const T>(arguments, "x", rows_ * channels_)),
        weight_(optional<const T>(arguments, "weight", channels_)) {
    items[0] = min(arguments.threads(), rows_), items[1] = 1, items[2] = rows_;
    shared_bytes = (2 * items[0] + 3) * channels_ * sizeof(double);
    own_bytes = 2 * channels_ * sizeof(T);
  }

  T* coefficients(Scratch scratch) const { return static_cast<T*>(scratch.shared); }

  double* sums(Scratch scratch, Index share) const {
    return static_cast<double*>(scratch.shared) + (3 + 2 * share) * channels_;
  }

  double total(Scratch scratch, int which, Index channel) const {
    double sum = 0;
    for (Index share = 0; share < items[0]; ++share) {
      sum += sums(scratch, share)[which * channels_ + channel];
    }
    return sum;
  }

  // `terms(block's offset, row's offset, channel, access, first, second)` adds a row to two sums;
  // `merge(block, channel, first, second)` then adjusts a block's sums before they are kept.
  template <class Terms, class Merge>
  SPARKDL_INLINE void sum_shares(Range shares, Scratch scratch, Terms terms, Merge merge) const {
    const Index channels = channels_;
    T* const partial = static_cast<T*>(scratch.own);
    for (Index share = shares.begin; share < shares.end; ++share) {
      const Range rows = piece(rows_, share, items[0]);
      double* const kept = sums(scratch, share);
      fill_zero(kept, 2 * channels);
      for (Index row = rows.begin; row < rows.end; row += block_rows) {
        const Range block{row, min(row + block_rows, rows.end)};
        for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
          Vec<T> first{}, second{};
          for (Index r = block.begin; r < block.end; ++r) {
            terms(row * channels, r * channels, c, access, first, second);
          }
          access.store(partial + c, first);
          access.store(partial + channels + c, second);
        });
        for (Index c = 0; c < channels; ++c) {
          double first = partial[c], second = partial[channels + c];
          merge(block, c, first, second);
          kept[c] += first, kept[channels + c] += second;
        }
      }
    }
  }

  const Index rows_, channels_;
  const T *const x_, *const weight_;
};

// Normalises by `mean` and `variance` if they are given. Otherwise it uses the batch's own, and
// writes `moments`: the count, then each channel's sum, then each channel's sum of squares.
template <class T>
class BatchNorm final : public ThreePhases<T> {
  using Base = ThreePhases<T>;
  using Base::channels_, Base::rows_, Base::weight_, Base::x_;

 public:
  explicit BatchNorm(const Arguments& arguments)
      : Base(arguments),
        bias_(optional<const T>(arguments, "bias", channels_)),
        mean_(optional<const T>(arguments, "mean", channels_)),
        variance_(mean_ ? dense<const T>(arguments, "variance", channels_) : nullptr),
        y_(dense<T>(arguments, "y", rows_ * channels_)),
        stats_(dense<T>(arguments, "stats", 2 * channels_)),
        moments_(optional<double>(arguments, "moments", 1 + 2 * channels_)),
        epsilon_(arguments.number("epsilon")),
        relu_(flag(arguments, "relu")) {
    if (mean_) this->items[0] = 0;
  }

  void run(int phase, Range range, Scratch scratch) const override {
    if (phase == 0) measure(range, scratch);
    else if (phase == 1) choose_coefficients(scratch);
    else normalise(range, this->coefficients(scratch));
  }

 private:
  // Squares are taken about a block's first row, and then moved to be about the batch's first, so
  // that a large mean cancels nothing.
  void measure(Range shares, Scratch scratch) const {
    const T* const x = x_;
    const Index channels = channels_;
    this->sum_shares(
        shares, scratch,
        [=](Index block, Index row, Index c, auto access, Vec<T>& sum, Vec<T>& squares) SPARKDL_LAMBDA {
          const Vec<T> deviation = access.load(x + row + c) - access.load(x + block + c);
          sum += deviation, squares += deviation * deviation;
        },
        [=](Range block, Index c, double& sum, double& squares) SPARKDL_LAMBDA {
          const double shift = static_cast<double>(x[block.begin * channels + c]) - x[c];
          const double count = block.end - block.begin;
          squares += shift * (2 * sum + count * shift), sum += count * shift;
        });
  }

  void choose_coefficients(Scratch scratch) const {
    T* const scale = this->coefficients(scratch);
    T* const shift = scale + channels_;
    for (Index c = 0; c < channels_; ++c) {
      double mean, variance;
      if (mean_) {
        mean = mean_[c], variance = variance_[c];
      } else {
        const double offset = this->total(scratch, 0, c) / rows_;
        mean = x_[c] + offset, variance = this->total(scratch, 1, c) / rows_ - offset * offset;
        if (variance < 0) variance = 0;
      }
      if (moments_) {
        moments_[0] = rows_;
        moments_[1 + c] = rows_ * mean;
        moments_[1 + channels_ + c] = rows_ * (variance + mean * mean);
      }
      const double reciprocal = 1 / __builtin_sqrt(variance + epsilon_);
      stats_[c] = mean, stats_[channels_ + c] = reciprocal;
      scale[c] = weight_ ? weight_[c] * reciprocal : reciprocal;
      shift[c] = (bias_ ? bias_[c] : 0) + (stats_[c] - mean) * scale[c];
    }
  }

  void normalise(Range rows, const T* scale) const {
    const Index channels = channels_;
    const T *const mean = stats_, *const shift = scale + channels;
    const bool rectify = relu_;
    for (Index row = rows.begin; row < rows.end; ++row) {
      const T* const x = x_ + row * channels;
      T* const y = y_ + row * channels;
      for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
        const Vec<T> centred = access.load(x + c) - access.load(mean + c);
        const Vec<T> result = centred * access.load(scale + c) + access.load(shift + c);
        access.store(y + c, rectify ? relu(result) : result);
      });
    }
  }

  const T *const bias_, *const mean_, *const variance_;
  T *const y_, *const stats_;
  double* const moments_;
  const double epsilon_;
  const bool relu_;
};

// Writes whichever of `dx`, `dweight` and `dbias` are given. `y` is given if forward ended in a
// relu, and `fixed` says that the statistics did not come from the batch.
template <class T>
class BatchNormBackward final : public ThreePhases<T> {
  using Base = ThreePhases<T>;
  using Base::channels_, Base::rows_, Base::weight_, Base::x_;

 public:
  explicit BatchNormBackward(const Arguments& arguments)
      : Base(arguments),
        y_(optional<const T>(arguments, "y", rows_ * channels_)),
        dy_(dense<const T>(arguments, "dy", rows_ * channels_)),
        stats_(dense<const T>(arguments, "stats", 2 * channels_)),
        dx_(optional<T>(arguments, "dx", rows_ * channels_)),
        dweight_(optional<T>(arguments, "dweight", channels_)),
        dbias_(optional<T>(arguments, "dbias", channels_)),
        fixed_(flag(arguments, "fixed")) {
    if (!dx_) this->items[2] = 0;
  }

  void run(int phase, Range range, Scratch scratch) const override {
    const T *const x = x_, *const y = y_, *const dy = dy_, *const mean = stats_;
    const auto gradient = [=](Index at, auto access) SPARKDL_LAMBDA {
      return y ? relu_gradient(access.load(y + at), access.load(dy + at)) : access.load(dy + at);
    };
    const auto centred = [=](Index row, Index c, auto access) SPARKDL_LAMBDA {
      return access.load(x + row + c) - access.load(mean + c);
    };
    if (phase == 0) {
      this->sum_shares(
          range, scratch,
          [=](Index, Index row, Index c, auto access, Vec<T>& sum, Vec<T>& dot) SPARKDL_LAMBDA {
            const Vec<T> g = gradient(row + c, access);
            sum += g, dot += g * centred(row, c, access);
          },
          [](Range, Index, double&, double&) {});
      return;
    }
    if (phase == 1) return choose_coefficients(scratch);

    const Index channels = channels_;
    const T* const scale = this->coefficients(scratch);
    const T *const offset = scale + channels, *const slope = offset + channels;
    T* const dx = dx_;
    for (Index row = range.begin * channels; row < range.end * channels; row += channels) {
      for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
        const Vec<T> explained =
            access.load(offset + c) + centred(row, c, access) * access.load(slope + c);
        access.store(dx + row + c, (gradient(row + c, access) - explained) * access.load(scale + c));
      });
    }
  }

 private:
  void choose_coefficients(Scratch scratch) const {
    T* const scale = this->coefficients(scratch);
    T *const offset = scale + channels_, *const slope = offset + channels_;
    for (Index c = 0; c < channels_; ++c) {
      const double sum = this->total(scratch, 0, c), dot = this->total(scratch, 1, c);
      const double reciprocal = stats_[channels_ + c];
      if (dbias_) dbias_[c] = sum;
      if (dweight_) dweight_[c] = dot * reciprocal;
      scale[c] = weight_ ? weight_[c] * reciprocal : reciprocal;
      offset[c] = fixed_ ? 0 : sum / rows_;
      slope[c] = fixed_ ? 0 : dot * reciprocal * reciprocal / rows_;
    }
  }

  const T *const y_, *const dy_, *const stats_;
  T *const dx_, *const dweight_, *const dbias_;
  const bool fixed_;
};

}  // namespace

extern const Entry batch_norm_kernels[] = {
    entry<BatchNorm>("batch_norm"),
    entry<BatchNormBackward>("batch_norm_backward"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
