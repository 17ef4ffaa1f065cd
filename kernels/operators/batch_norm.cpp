// Batch normalisation. vector/normalisation.h describes the arrays.
#include "vector/normalisation.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// Normalises by `mean` and `variance` if they are given. Otherwise it uses the batch's own, and
// writes `moments`: the count, then each channel's sum, then each channel's sum of squares.
// `shift` gets what is added to each channel once it is centred and scaled.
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
        addend_(optional<const T>(arguments, "addend", rows_ * channels_)),
        y_(dense<T>(arguments, "y", rows_ * channels_)),
        stats_(dense<T>(arguments, "stats", 2 * channels_)),
        shift_(optional<T>(arguments, "shift", channels_)),
        moments_(optional<double>(arguments, "moments", 1 + 2 * channels_)),
        epsilon_(arguments.number("epsilon")) {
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
        [=](Index block, Index at, Index c, auto access, Vec<T>& sum, Vec<T>& squares)
            SPARKDL_LAMBDA {
              const Vec<T> deviation = stream(x + at, access) - access.load(x + block + c);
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
      scale[c] = this->scale(c, reciprocal);
      shift[c] = (bias_ ? bias_[c] : 0) + (stats_[c] - mean) * scale[c];
      if (shift_) shift_[c] = shift[c];
    }
  }

  void normalise(Range rows, const T* scale) const {
    const Index channels = channels_;
    const T *const mean = stats_, *const shift = scale + channels;
    const T *const x = x_, *const addend = addend_;
    T* const y = y_;
    const Bounds<T> bounds = this->bounds_;
    for (Index row = rows.begin * channels; row < rows.end * channels; row += channels) {
      for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
        const Vec<T> centred = stream(x + row + c, access) - access.load(mean + c);
        Vec<T> result = centred * access.load(scale + c) + access.load(shift + c);
        if (addend) result += stream(addend + row + c, access);
        access.store(y + row + c, bounds.apply(result));
      });
    }
  }

  const T *const bias_, *const mean_, *const variance_, *const addend_;
  T *const y_, *const stats_, *const shift_;
  double* const moments_;
  const double epsilon_;
};

}  // namespace

extern const Entry batch_norm_kernels[] = {entry<BatchNorm>("batch_norm"), {}};

}  // namespace sparkdl::SPARKDL_ISA
