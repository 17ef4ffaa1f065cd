// Batch normalisation of x, a (rows, channels) matrix. `stats` is (2, channels): the mean and the
// reciprocal standard deviation that forward used, kept for backward.
//
// Forward may go on to add `residual`, apply a `relu` and cap the result at `ceiling`.
//
// Sums run over blocks of rows in the model's type, and from block to block in float64.
#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

constexpr Index block_rows = 128;
constexpr int group_rows = 4;  // summed in registers

// How far ahead of a load memory is asked for. The hardware's own guesses stop at each page's end.
constexpr Index prefetch_bytes = 4096;

template <class T, class Access>
SPARKDL_INLINE Vec<T> stream(const T* from, Access access) {
  __builtin_prefetch(reinterpret_cast<const char*>(from) + prefetch_bytes, 0, 2);
  return access.load(from);
}

// The activation at the end. A bound that is not wanted is NaN, which no value is beyond.
template <class T>
struct Bounds {
  T floor, ceiling;

  SPARKDL_INLINE Vec<T> apply(Vec<T> v) const {
    v = v < floor ? splat(floor) : v;
    return v > ceiling ? splat(ceiling) : v;
  }

  SPARKDL_INLINE Vec<T> gradient(Vec<T> v, Vec<T> dy) const {
    return ((v <= floor) | (v >= ceiling)) ? Vec<T>{} : dy;
  }
};

// Both directions have three phases: two sums a channel for each thread's share of the rows, then
// each channel's coefficients, then a pass that applies them.
template <class T>
class ThreePhases : public Kernel {
 protected:
  explicit ThreePhases(const Arguments& arguments)
      : rows_(shape_of(arguments, "x", 2)[0]),
        channels_(shape_of(arguments, "x", 2)[1]),
        x_(dense<const T>(arguments, "x", rows_ * channels_)),
        weight_(optional<const T>(arguments, "weight", channels_)),
        bounds_{T(flag(arguments, "relu") ? 0 : __builtin_nan("")),
                T(number_or(arguments, "ceiling", __builtin_nan("")))} {
    items[0] = min(arguments.threads(), rows_), items[1] = 1, items[2] = rows_;
    shared_bytes = (2 * items[0] + 2) * channels_ * sizeof(double);
    own_bytes = 3 * round_up(channels_, lanes<T>) * sizeof(T);
  }

  T scale(Index channel, T reciprocal) const {
    return weight_ ? weight_[channel] * reciprocal : reciprocal;
  }

  T* coefficients(Scratch scratch) const { return static_cast<T*>(scratch.shared); }

  double* sums(Scratch scratch, Index share) const {
    return static_cast<double*>(scratch.shared) + (2 + 2 * share) * channels_;
  }

  double total(Scratch scratch, int which, Index channel) const {
    double sum = 0;
    for (Index share = 0; share < items[0]; ++share) {
      sum += sums(scratch, share)[which * channels_ + channel];
    }
    return sum;
  }

  // `terms(block's offset, offset, channel, access, first, second)` adds a row to two sums;
  // `merge(block, channel, first, second)` then adjusts a block's sums before they are kept.
  template <class Terms, class Merge>
  SPARKDL_INLINE void sum_shares(Range shares, Scratch scratch, Terms terms, Merge merge) const {
    const Index channels = channels_;
    T *const firsts = static_cast<T*>(scratch.own), *const seconds = firsts + round_up(channels, lanes<T>);
    for (Index share = shares.begin; share < shares.end; ++share) {
      const Range rows = piece(rows_, share, items[0]);
      double* const kept = sums(scratch, share);
      fill_zero(kept, 2 * channels);
      for (Index row = rows.begin; row < rows.end; row += block_rows) {
        const Range block{row, min(row + block_rows, rows.end)};
        const auto add_rows = [&](Index start, int count) SPARKDL_LAMBDA {
          for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
            Vec<T> first{}, second{};
            SPARKDL_UNROLL
            for (int r = 0; r < count; ++r) {
              terms(row * channels, opaque((start + r) * channels + c), c, access, first, second);
            }
            store(firsts + c, load(firsts + c) + first);
            store(seconds + c, load(seconds + c) + second);
          });
        };
        fill_zero(firsts, 2 * (seconds - firsts));
        Index r = block.begin;
        for (; r + group_rows <= block.end; r += group_rows) add_rows(r, group_rows);
        for (; r < block.end; ++r) add_rows(r, 1);
        for (Index c = 0; c < channels; ++c) {
          double first = firsts[c], second = seconds[c];
          merge(block, c, first, second);
          kept[c] += first, kept[channels + c] += second;
        }
      }
    }
  }

  const Index rows_, channels_;
  const T *const x_, *const weight_;
  const Bounds<T> bounds_;
};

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
        residual_(optional<const T>(arguments, "residual", rows_ * channels_)),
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
        [=](Index block, Index at, Index c, auto access, Vec<T>& sum, Vec<T>& squares) SPARKDL_LAMBDA {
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
    const T *const x = x_, *const residual = residual_;
    T* const y = y_;
    const Bounds<T> bounds = this->bounds_;
    for (Index row = rows.begin * channels; row < rows.end * channels; row += channels) {
      for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
        const Vec<T> centred = stream(x + row + c, access) - access.load(mean + c);
        Vec<T> result = centred * access.load(scale + c) + access.load(shift + c);
        if (residual) result += stream(residual + row + c, access);
        access.store(y + row + c, bounds.apply(result));
      });
    }
  }

  const T *const bias_, *const mean_, *const variance_, *const residual_;
  T *const y_, *const stats_, *const shift_;
  double* const moments_;
  const double epsilon_;
};

// Writes whichever of `dx`, `dweight` and `dbias` are given. `fixed` says that the statistics did
// not come from the batch. To undo forward's activation it takes either `shift`, from which it
// works the output out again, or after a residual `y`, and then it also writes `dresidual`.
template <class T>
class BatchNormBackward final : public ThreePhases<T> {
  using Base = ThreePhases<T>;
  using Base::channels_, Base::rows_, Base::weight_, Base::x_;

 public:
  explicit BatchNormBackward(const Arguments& arguments)
      : Base(arguments),
        y_(optional<const T>(arguments, "y", rows_ * channels_)),
        shift_(y_ ? nullptr : optional<const T>(arguments, "shift", channels_)),
        dy_(dense<const T>(arguments, "dy", rows_ * channels_)),
        stats_(dense<const T>(arguments, "stats", 2 * channels_)),
        dresidual_(y_ ? dense<T>(arguments, "dresidual", rows_ * channels_) : nullptr),
        dx_(optional<T>(arguments, "dx", rows_ * channels_)),
        dweight_(optional<T>(arguments, "dweight", channels_)),
        dbias_(optional<T>(arguments, "dbias", channels_)),
        fixed_(flag(arguments, "fixed")) {
    if (!dx_) this->items[2] = 0;
  }

  void run(int phase, Range range, Scratch scratch) const override {
    if (phase == 1) return choose_coefficients(scratch);
    if (phase == 0 && y_) return sum_after_residual(range, scratch);

    // Each thread works out the scales for itself, because the sums need them before phase 1.
    const Index channels = channels_;
    T* const scale = static_cast<T*>(scratch.own) + 2 * round_up(channels, lanes<T>);
    for (Index c = 0; c < channels; ++c) scale[c] = this->scale(c, stats_[channels + c]);
    const auto gradient = [=, x = x_, dy = y_ ? dresidual_ : dy_, mean = stats_, shift = shift_, bounds = this->bounds_](
                              Index at, Index c, auto access, Vec<T>& centred) SPARKDL_LAMBDA {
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

  void sum_after_residual(Range shares, Scratch scratch) const {
    sum(shares, scratch,
        [x = x_, y = y_, dy = dy_, mean = stats_, out = dresidual_, bounds = this->bounds_](
            Index at, Index c, auto access, Vec<T>& centred) SPARKDL_LAMBDA {
          centred = stream(x + at, access) - access.load(mean + c);
          const Vec<T> g = bounds.gradient(stream(y + at, access), stream(dy + at, access));
          access.store(out + at, g);
          return g;
        });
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

  const T *const y_, *const shift_, *const dy_, *const stats_;
  T *const dresidual_, *const dx_, *const dweight_, *const dbias_;
  const bool fixed_;
};

}  // namespace

extern const Entry batch_norm_kernels[] = {
    entry<BatchNorm>("batch_norm"),
    entry<BatchNormBackward>("batch_norm_backward"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
