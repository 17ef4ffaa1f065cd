// Normalises each row of a matrix. `stats` holds each row's mean and 1 / sqrt(variance + epsilon).
#include "vector/operands.h"
#include "vector/sums.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// The mean of `term(i, access)` over a row.
template <class T, class Term>
SPARKDL_INLINE T mean_of(Index width, Term term) {
  return sum_elements<T>({0, width}, term) / width;
}

template <class T>
class LayerNorm final : public Kernel {
 public:
  explicit LayerNorm(const Arguments& arguments)
      : rows_(shape_of(arguments, "x", 2)[0]),
        width_(shape_of(arguments, "x", 2)[1]),
        x_(dense<const T>(arguments, "x", rows_ * width_)),
        weight_(optional<const T>(arguments, "weight", width_)),
        bias_(optional<const T>(arguments, "bias", width_)),
        y_(dense<T>(arguments, "y", rows_ * width_)),
        stats_(dense<T>(arguments, "stats", 2 * rows_)),
        epsilon_(arguments.number("epsilon")) {
    items[0] = rows_;
  }

  void run(int, Range rows, Scratch) const override {
    for (Index row = rows.begin; row < rows.end; ++row) {
      const T* const x = x_ + row * width_;
      const T rough = mean_of<T>(width_, [&](Index i, auto access) SPARKDL_LAMBDA {
        return access.load(x + i);
      });
      // What rounding took from a mean that is far from zero.
      const T rest = mean_of<T>(width_, [&](Index i, auto access) SPARKDL_LAMBDA {
        return access.load(x + i) - rough;
      });
      const auto centred = [&](Index i, auto access) SPARKDL_LAMBDA {
        return access.load(x + i) - rough - rest;
      };
      const T variance = mean_of<T>(width_, [&](Index i, auto access) SPARKDL_LAMBDA {
        return centred(i, access) * centred(i, access);
      });
      const T scale = 1 / __builtin_sqrt(variance + epsilon_);
      stats_[2 * row] = rough + rest, stats_[2 * row + 1] = scale;
      for_vectors<T>(width_, [&](Index i, auto access) SPARKDL_LAMBDA {
        Vec<T> y = centred(i, access) * scale;
        if (weight_) y *= access.load(weight_ + i);
        if (bias_) y += access.load(bias_ + i);
        access.store(y_ + row * width_ + i, y);
      });
    }
  }

 private:
  const Index rows_, width_;
  const T *const x_, *const weight_, *const bias_;
  T *const y_, *const stats_;
  const double epsilon_;
};

template <class T>
class LayerNormBackward final : public Kernel {
 public:
  explicit LayerNormBackward(const Arguments& arguments)
      : rows_(shape_of(arguments, "x", 2)[0]),
        width_(shape_of(arguments, "x", 2)[1]),
        x_(dense<const T>(arguments, "x", rows_ * width_)),
        dy_(dense<const T>(arguments, "dy", rows_ * width_)),
        weight_(optional<const T>(arguments, "weight", width_)),
        stats_(dense<const T>(arguments, "stats", 2 * rows_)),
        dx_(optional<T>(arguments, "dx", rows_ * width_)),
        dweight_(optional<T>(arguments, "dweight", width_)),
        dbias_(optional<T>(arguments, "dbias", width_)) {
    items[0] = dx_ ? rows_ : 0;
    items[1] = dweight_ || dbias_ ? ceil_div(width_, lanes<T>) : 0;
    shared_bytes = 2 * width_ * sizeof(double);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    if (phase == 1) {
      return sum_columns({range.begin * lanes<T>, min(range.end * lanes<T>, width_)},
                         static_cast<double*>(scratch.shared));
    }
    for (Index row = range.begin; row < range.end; ++row) differentiate(row);
  }

 private:
  template <class Access>
  SPARKDL_INLINE Vec<T> unit(Index row, Index i, Access access) const {
    return (access.load(x_ + row * width_ + i) - stats_[2 * row]) * stats_[2 * row + 1];
  }

  void differentiate(Index row) const {
    const auto dunit = [&](Index i, auto access) SPARKDL_LAMBDA {
      const Vec<T> dy = access.load(dy_ + row * width_ + i);
      return weight_ ? dy * access.load(weight_ + i) : dy;
    };
    const T shift = mean_of<T>(width_, dunit);
    const T slope = mean_of<T>(width_, [&](Index i, auto access) SPARKDL_LAMBDA {
      return dunit(i, access) * unit(row, i, access);
    });
    for_vectors<T>(width_, [&](Index i, auto access) SPARKDL_LAMBDA {
      const Vec<T> unexplained = dunit(i, access) - shift - slope * unit(row, i, access);
      access.store(dx_ + row * width_ + i, unexplained * stats_[2 * row + 1]);
    });
  }

  // A band of rows at a time, which stays in cache while each of its columns is summed.
  void sum_columns(Range columns, double* totals) const {
    constexpr Index band = 32;
    RunningSums<T> weights(dweight_, columns, totals), biases(dbias_, columns, totals + width_);
    for (Index first = 0; first < rows_; first += band) {
      weights.next_round(), biases.next_round();
      for_vectors<T>(columns, [&](Index i, auto access) SPARKDL_LAMBDA {
        Vec<T> dweight{}, dbias{};
        for (Index row = first; row < min(first + band, rows_); ++row) {
          const Vec<T> dy = access.load(dy_ + row * width_ + i);
          dweight += dy * unit(row, i, access), dbias += dy;
        }
        const auto add = [&](T* total, Vec<T> part) SPARKDL_LAMBDA {
          if (total) access.store(total + i, first ? access.load(total + i) + part : part);
        };
        add(dweight_, dweight), add(dbias_, dbias);
      });
    }
    weights.finish(), biases.finish();
  }

  const Index rows_, width_;
  const T *const x_, *const dy_, *const weight_, *const stats_;
  T *const dx_, *const dweight_, *const dbias_;
};

}  // namespace

extern const Entry layer_norm_kernels[] = {
    entry<LayerNorm>("layer_norm"),
    entry<LayerNormBackward>("layer_norm_backward"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
