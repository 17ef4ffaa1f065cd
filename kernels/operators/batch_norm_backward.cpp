// Batch normalisation's gradients. vector/normalisation.h describes the arrays.
#include "vector/normalisation.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// Writes whichever of `dx`, `dweight` and `dbias` are given. `fixed` says that the statistics did
// not come from the batch. To undo forward's activation it takes `shift`, from which it works
// the output out again.
template <class T>
class BatchNormBackward final : public ThreePhases<T> {
  using Base = ThreePhases<T>;
  using Base::channels_, Base::rows_, Base::weight_, Base::x_;

 public:
  explicit BatchNormBackward(const Arguments& arguments)
      : Base(arguments),
        shift_(optional<const T>(arguments, "shift", channels_)),
        dy_(dense<const T>(arguments, "dy", rows_ * channels_)),
        stats_(dense<const T>(arguments, "stats", 2 * channels_)),
        dx_(optional<T>(arguments, "dx", rows_ * channels_)),
        dweight_(optional<T>(arguments, "dweight", channels_)),
        dbias_(optional<T>(arguments, "dbias", channels_)),
        fixed_(flag(arguments, "fixed")) {
    if (!dx_) this->items[2] = 0;
  }

  void run(int phase, Range range, Scratch scratch) const override {
    if (phase == 1) return choose_coefficients(scratch);

    // Each thread works out the scales for itself, because the sums need them before phase 1.
    const Index channels = channels_;
    T* const scale = static_cast<T*>(scratch.own) + 2 * round_up(channels, lanes<T>);
    for (Index c = 0; c < channels; ++c) scale[c] = this->scale(c, stats_[channels + c]);
    const auto gradient = [=, x = x_, dy = dy_, mean = stats_, shift = shift_,
                           bounds = this->bounds_](Index at, Index c, auto access,
                                                   Vec<T>& centred) SPARKDL_LAMBDA {
      centred = stream(x + at, access) - access.load(mean + c);
      const Vec<T> g = stream(dy + at, access);
      if (!shift) return g;
      return bounds.gradient(centred * access.load(scale + c) + access.load(shift + c), g);
    };
    if (phase == 0) return sum(range, scratch, gradient);

    const T *const offset = this->coefficients(scratch), *const slope = offset + channels;
    T* const dx = dx_;
    for (Index row = range.begin * channels; row < range.end * channels; row += channels) {
      for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
        Vec<T> centred;
        const Vec<T> g = gradient(row + c, c, access, centred);
        const Vec<T> explained = access.load(offset + c) + centred * access.load(slope + c);
        access.store(dx + row + c, (g - explained) * access.load(scale + c));
      });
    }
  }

 private:
  template <class Gradient>
  SPARKDL_INLINE void sum(Range shares, Scratch scratch, Gradient gradient) const {
    this->sum_shares(
        shares, scratch,
        [=](Index, Index at, Index c, auto access, Vec<T>& total, Vec<T>& dot) SPARKDL_LAMBDA {
          Vec<T> centred;
          const Vec<T> g = gradient(at, c, access, centred);
          total += g, dot += g * centred;
        },
        [](Range, Index, double&, double&) {});
  }

  void choose_coefficients(Scratch scratch) const {
    T *const offset = this->coefficients(scratch), *const slope = offset + channels_;
    for (Index c = 0; c < channels_; ++c) {
      const double sum = this->total(scratch, 0, c), dot = this->total(scratch, 1, c);
      const double reciprocal = stats_[channels_ + c];
      if (dbias_) dbias_[c] = sum;
      if (dweight_) dweight_[c] = dot * reciprocal;
      offset[c] = fixed_ ? 0 : sum / rows_;
      slope[c] = fixed_ ? 0 : dot * reciprocal * reciprocal / rows_;
    }
  }

  const T *const shift_, *const dy_, *const stats_;
  T *const dx_, *const dweight_, *const dbias_;
  const bool fixed_;
};

}  // namespace

extern const Entry batch_norm_backward_kernels[] = {entry<BatchNormBackward>("batch_norm_backward"),
                                                    {}};

}  // namespace sparkdl::SPARKDL_ISA
