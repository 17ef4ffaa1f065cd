// Convolutions of one plane with one kernel, added to `out` times `alpha`. Lanes are columns.
//
// Each joins a large plane to a small one: small[i, j] meets large[i * sh + u, j * sw + v] through
// tap (u, v). Phase 0 copies the plane that is read so that every tap finds it in whole vectors.
#include "vector/operands.h"
#include "vector/sums.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

struct Size {
  Index rows, columns;

  Size(const Arguments& arguments, const char* name)
      : rows(shape_of(arguments, name, 2)[0]), columns(shape_of(arguments, name, 2)[1]) {}

  Index elements() const { return rows * columns; }
};

constexpr int tile = 8;  // vectors of sums

template <class T>
class Planes : public Kernel {
 protected:
  // With `rim`, the large plane may end in rows and columns that are too few for another window.
  Planes(const Arguments& arguments, const char* large, const char* small, const char* taps,
         bool rim)
      : large_(arguments, large),
        small_(arguments, small),
        taps_(arguments, taps),
        down_(integer(arguments, "stride", 0, 1)),
        across_(integer(arguments, "stride", 1, 1)),
        phases_(min(across_, taps_.columns)),
        reach_((taps_.columns - 1) / across_),
        pitch_(round_up(small_.columns + 2 * reach_, lanes<T>) + lanes<T>),
        x_(dense<const T>(arguments, "x", size_of(arguments, "x"))),
        out_(dense<T>(arguments, "out", size_of(arguments, "out"))),
        alpha_(number_or(arguments, "alpha", 1)) {
    const auto fits = [rim](Index large, Index small, Index taps, Index stride) {
      return large >= taps && (large - taps) / stride + 1 == small &&
             (rim || (large - taps) % stride == 0);
    };
    require(fits(large_.rows, small_.rows, taps_.rows, down_) &&
                fits(large_.columns, small_.columns, taps_.columns, across_),
            "out", "has the wrong shape");
  }

  // Plans to deal each row of x, the large plane, into one row for each column modulo the stride.
  void plan_deal() {
    items[0] = large_.rows;
    shared_bytes = checked_product(large_.rows, checked_product(phases_, pitch_)) * sizeof(T);
    offsets_.reserve(taps_.elements());
    for (Index u = 0; u < taps_.rows; ++u) {
      for (Index v = 0; v < taps_.columns; ++v) {
        offsets_.append() = (u * phases_ + v % across_) * pitch_ + v / across_;
      }
    }
  }

  void deal(Range rows, T* dealt) const {
    fill_zero(dealt + rows.begin * phases_ * pitch_, (rows.end - rows.begin) * phases_ * pitch_);
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index phase = 0; phase < phases_; ++phase) {
        const T* const from = x_ + row * large_.columns + phase;
        T* const to = dealt + (row * phases_ + phase) * pitch_;
        const Index count = ceil_div(large_.columns - phase, across_), step = across_;
        if (step == 1) __builtin_memcpy(to, from, count * sizeof(T));
        else for (Index j = 0; j < count; ++j) to[j] = from[j * step];
      }
    }
  }

  // A grid of results whose rows are read from `from + row * from_row` and added at
  // `to + row * to_row`, `to_step` apart.
  struct Grid {
    const T* from;
    Index from_row;
    T* to;
    Index to_row, to_step, columns;
  };

  // `for_taps(visit)` calls `visit(offset, weight)` for each term of a result.
  template <class Taps>
  SPARKDL_INLINE void add_sums(const Grid grid, Range rows, Taps for_taps) const {
    for (Index row = rows.begin, column = 0; row < rows.end;) {
      const T* from[tile];
      T* to[tile];
      Index counts[tile];
      SPARKDL_UNROLL
      for (int i = 0; i < tile; ++i) {
        const Index r = min(row, rows.end - 1);
        from[i] = grid.from + r * grid.from_row + column;
        to[i] = grid.to + r * grid.to_row + column * grid.to_step;
        counts[i] = row < rows.end ? min(lanes<T>, grid.columns - column) : 0;
        if ((column += lanes<T>) >= grid.columns) column = 0, ++row;
      }
      Vec<T> sums[tile] = {};
      for_taps([&](Index offset, T weight) SPARKDL_LAMBDA {
        SPARKDL_UNROLL
        for (int i = 0; i < tile; ++i) sums[i] += load(from[i] + offset) * weight;
      });
      SPARKDL_UNROLL
      for (int i = 0; i < tile; ++i) add(to[i], grid.to_step, counts[i], sums[i] * alpha_);
    }
  }

  const Size large_, small_, taps_;
  const Index down_, across_;  // the stride
  const Index phases_;         // the columns modulo the stride that some tap is in
  const Index reach_;          // how many strides a window spans past its first
  const Index pitch_;          // of a row in scratch
  const T* const x_;
  T* const out_;
  const T alpha_;
  Table<Index> offsets_;  // of each tap among the dealt rows

 private:
  static void add(T* to, Index step, Index count, Vec<T> v) {
    if (step != 1) {
      for (Index lane = 0; lane < count; ++lane) to[lane * step] += v[lane];
      return;
    }
    for_vectors<T>(count, [&](Index, auto access) SPARKDL_LAMBDA {
      access.store(to, access.load(to) + v);
    });
  }
};

// Valid cross-correlation of the large x, or with `flip` convolution.
template <class T>
class Correlate final : public Planes<T> {
 public:
  explicit Correlate(const Arguments& arguments)
      : Planes<T>(arguments, "x", "out", "kernel", true),
        kernel_(dense<const T>(arguments, "kernel", this->taps_.elements())),
        flip_(flag(arguments, "flip")) {
    this->plan_deal();
    this->items[1] = this->small_.rows;
  }

  void run(int phase, Range rows, Scratch scratch) const override {
    T* const dealt = static_cast<T*>(scratch.shared);
    if (phase == 0) return this->deal(rows, dealt);
    const Index columns = this->small_.columns, taps = this->offsets_.size();
    const Index from_row = min(this->down_, this->large_.rows) * this->phases_ * this->pitch_;
    this->add_sums({dealt, from_row, this->out_, columns, 1, columns}, rows,
                   [&](auto visit) SPARKDL_LAMBDA {
                     for (Index t = 0; t < taps; ++t) {
                       visit(this->offsets_[t], kernel_[flip_ ? taps - 1 - t : t]);
                     }
                   });
  }

 private:
  const T* const kernel_;
  const bool flip_;
};

// Full convolution of the small x, or without `flip` cross-correlation. The outputs that share
// their row and column modulo the stride share their taps, and are summed together.
template <class T>
class Spread final : public Planes<T> {
  using Base = Planes<T>;
  using Base::across_, Base::down_, Base::large_, Base::pitch_, Base::small_, Base::taps_;

 public:
  explicit Spread(const Arguments& arguments)
      : Base(arguments, "out", "x", "kernel", false),
        kernel_(dense<const T>(arguments, "kernel", taps_.elements())),
        flip_(flag(arguments, "flip")),
        margin_((taps_.rows - 1) / down_) {
    this->items[0] = small_.rows + 2 * margin_;
    this->items[1] = small_.rows + margin_;
    this->shared_bytes = checked_product(this->items[0], pitch_) * sizeof(T);
  }

  void run(int phase, Range rows, Scratch scratch) const override {
    T* const padded = static_cast<T*>(scratch.shared);
    T* const origin = padded + margin_ * pitch_ + this->reach_;
    if (phase == 0) {
      fill_zero(padded + rows.begin * pitch_, (rows.end - rows.begin) * pitch_);
      for (Index i = max(rows.begin - margin_, 0); i < min(rows.end - margin_, small_.rows); ++i) {
        __builtin_memcpy(origin + i * pitch_, this->x_ + i * small_.columns,
                         small_.columns * sizeof(T));
      }
      return;
    }
    for (Index top = 0; top < min(down_, taps_.rows); ++top) {
      for (Index left = 0; left < this->phases_; ++left) spread(origin, rows, top, left);
    }
  }

 private:
  void spread(const T* origin, Range rows, Index top, Index left) const {
    const Index last = taps_.elements() - 1;
    this->add_sums({origin, pitch_, this->out_ + top * large_.columns + left,
                    min(down_, large_.rows) * large_.columns, across_,
                    ceil_div(large_.columns - left, across_)},
                   {rows.begin, min(rows.end, ceil_div(large_.rows - top, down_))},
                   [&](auto visit) SPARKDL_LAMBDA {
                     for (Index u = top, i = 0; u < taps_.rows; u += down_, ++i) {
                       for (Index v = left, j = 0; v < taps_.columns; v += across_, ++j) {
                         const Index tap = u * taps_.columns + v;
                         visit(-i * pitch_ - j, kernel_[flip_ ? tap : last - tap]);
                       }
                     }
                   });
  }

  const T* const kernel_;
  const bool flip_;
  const Index margin_;  // rows of zeros above and below x
};

// For each tap, the sum of the small dy times the elements of the large x that it meets.
template <class T>
class KernelGradient final : public Planes<T> {
  using Base = Planes<T>;
  using Base::offsets_, Base::small_;

 public:
  explicit KernelGradient(const Arguments& arguments)
      : Base(arguments, "x", "dy", "out", false),
        patch_rows_(max(patch_vectors / ceil_div(small_.columns, lanes<T>), 1)),
        dy_(dense<const T>(arguments, "dy", small_.elements())) {
    this->plan_deal();
    this->items[1] = ceil_div(offsets_.size(), tile);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    T* const dealt = static_cast<T*>(scratch.shared);
    if (phase == 0) return this->deal(range, dealt);
    const Index from_row = min(this->down_, this->large_.rows) * this->phases_ * this->pitch_;
    for (Index first = range.begin * tile; first < range.end * tile; first += tile) {
      const Index count = min(tile, offsets_.size() - first);
      const T* from[tile];
      SPARKDL_UNROLL
      for (int t = 0; t < tile; ++t) from[t] = dealt + offsets_[first + min(t, count - 1)];
      double totals[tile] = {};
      for (Index top = 0; top < small_.rows; top += patch_rows_) {
        for (Index left = 0; left < small_.columns; left += patch_columns) {
          add_patch(totals, from, from_row, {top, min(top + patch_rows_, small_.rows)},
                    {left, min(left + patch_columns, small_.columns)});
        }
      }
      for (Index t = 0; t < count; ++t) this->out_[first + t] += this->alpha_ * totals[t];
    }
  }

 private:
  // A patch is the part of dy that is summed in T.
  static constexpr Index patch_vectors = 2 * short_sum, patch_columns = patch_vectors * lanes<T>;

  SPARKDL_INLINE void add_patch(double* totals, const T* const* from, Index from_row, Range rows,
                                Range columns) const {
    Vec<T> sums[tile] = {};
    for (Index i = rows.begin; i < rows.end; ++i) {
      for_vectors<T>(columns, [&](Index j, auto access) SPARKDL_LAMBDA {
        const Vec<T> gradient = access.load(dy_ + i * small_.columns + j);
        SPARKDL_UNROLL
        for (int t = 0; t < tile; ++t) {
          sums[t] += access.keep(load(from[t] + i * from_row + j)) * gradient;
        }
      });
    }
    SPARKDL_UNROLL
    for (int t = 0; t < tile; ++t) totals[t] += sum_lanes<T>(sums[t]);
  }

  const Index patch_rows_;
  const T* const dy_;
};

}  // namespace

extern const Entry plane_kernels[] = {
    entry<Correlate>("plane_correlate"),
    entry<Spread>("plane_spread"),
    entry<KernelGradient>("plane_kernel_gradient"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
