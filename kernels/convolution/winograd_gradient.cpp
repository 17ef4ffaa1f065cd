// The weight's gradient by Winograd's method: for each point, the transformed input tiles times the
// transformed gradient tiles, summed over the batch and only then transformed back to taps.
#include "convolution/gradient.h"
#include "convolution/winograd.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// A slab is some lanes of the input by some of the output.
template <int Taps>
class WinogradGradient final : public WeightGradient<float> {
  static constexpr int side = tile_side + Taps - 1, points = side * side;
  static constexpr Index panel = panel_width<float>, slab = 128, share_tiles = 384;
  using Transforms = ToomCook<side>;

 public:
  explicit WinogradGradient(const Problem<float>& problem)
      : WeightGradient(problem),
        x_(Phases::of_input(p_)),
        y_(Phases::of_output(p_)),
        tiling_(p_.window.images, y_.height, y_.width),
        block_(min(x_.all_lanes(), y_.all_lanes()) < slab ? 32 : 64),
        zeros_size_(round_up(max(x_.width * x_.channels, y_.width * y_.channels), cache_line)) {
    share_batch(tiling_.count(), share_tiles, count_slabs());
    while (wants_more(count_slabs())) {
      if (columns_ > panel && columns_ >= rows_) columns_ = round_up(columns_ / 2, panel);
      else if (rows_ > cache_line) rows_ = round_up(rows_ / 2, cache_line);
      else break;
    }
    x_stride_ = staggered(block_ * rows_), y_stride_ = staggered(block_ * min(panel, columns_));
    sum_stride_ = staggered(rows_ * columns_);
    count_by(x_rows_, rows_, 1);
    count_by(x_depth_, block_, rows_);
    count_by(sum_rows_, rows_, columns_);
    use_slabs(count_slabs(), points * sum_stride_ + columns_,
              zeros_size_ + points * (x_stride_ + y_stride_));
  }

 private:
  Index across() const { return ceil_div(y_.all_lanes(), columns_); }
  Index count_slabs() const { return ceil_div(x_.all_lanes(), rows_) * across(); }

  // The sums are a matrix for each point, and then a row for the bias.
  void sum_slab(Index number, Range tiles, float* sums, RunningSums<float>& running, float* weight,
                float* bias) const override {
    const Index row = number / across() * rows_, column = number % across() * columns_;
    const Range rows{row, min(row + rows_, x_.all_lanes())};
    const Range columns{column, min(column + columns_, y_.all_lanes())};
    if (row > 0) bias = nullptr;
    float *const totals = sums + points * sum_stride_, *const zeros = after(sums);
    float *const xs = zeros + zeros_size_, *const ys = xs + points * x_stride_;
    fill_zero(totals, columns_);
    fill_zero(zeros, zeros_size_);
    for (Index first = tiles.begin; first < tiles.end; first += block_) {
      running.next_round();
      const Range some{first, min(first + block_, tiles.end)};
      transform_tiles<typename Transforms::Differences>(x_, tiling_, some, rows, zeros, xs,
                                                        x_stride_, rows_);
      const Range next{some.end, some.end + block_};
      Lookahead ahead(ceil_div(columns.end - column, panel) * points * (rows.end - row));
      if (rows_ == x_.all_lanes()) ahead.want(x_.data, tiling_.elements(next, x_));
      if (columns_ == y_.all_lanes()) ahead.want(y_.data, tiling_.elements(next, y_));
      for_panels<float>(columns.end - columns.begin, [&](Index start, Index width, Index) {
        const Index lane = columns.begin + start;
        transform_tiles<typename Transforms::template Evaluate<tile_side>>(
            y_, tiling_, some, {lane, lane + width}, zeros, ys, y_stride_, width);
        if (bias) add_pixels(ys, some.end - first, width, totals + start);
        for (Index point = 0; point < points; ++point) {
          multiply_panel<float>({xs + point * x_stride_,
                                 x_rows_.begin(),
                                 x_depth_.begin(),
                                 ys + point * y_stride_,
                                 sums + point * sum_stride_ + start,
                                 sum_rows_.begin(),
                                 rows.end - rows.begin,
                                 some.end - first,
                                 width,
                                 {nullptr, first > tiles.begin},
                                 &ahead});
        }
      });
    }
    running.finish();
    const Index outputs = min(columns.end, p_.outputs) - columns.begin;
    write_taps(sums, rows, outputs, weight + columns.begin * p_.filter());
    if (bias) __builtin_memcpy(bias + columns.begin, totals, outputs * sizeof(float));
  }

  // A tile's sum is its polynomial's value at (1, 1), which the values at the pairs' points give.
  void add_pixels(const float* ys, Index tiles, Index width, float* totals) const {
    constexpr int z = Transforms::z;
    for (Index c = 0; c < width; c += lanes<float>) {
      Vec<float> total{};
      for (int i = 0; i < tile_side; ++i) {
        Vec<float> sums[tile_side] = {};
        for (Index tile = 0; tile < tiles; ++tile) {
          SPARKDL_UNROLL
          for (int j = 0; j < tile_side; ++j) {
            sums[j] += load(ys + ((z + i) * side + z + j) * y_stride_ + tile * width + c);
          }
        }
        SPARKDL_UNROLL
        for (int j = 0; j < tile_side; ++j) {
          total += sums[j] * float(Transforms::at_one(i) * Transforms::at_one(j));
        }
      }
      store(totals + c, load(totals + c) + total);
    }
  }

  // A few input channels at a time, so as to write whole cache lines of each filter.
  void write_taps(const float* sums, Range rows, Index outputs, float* weight) const {
    constexpr Index taps = Taps * Taps, step = 8;
    const Index size = p_.window.width.taps, stride = x_.stride, filter = p_.filter();
    alignas(64) float staged[step * taps * slab];
    x_.for_runs(rows, [&](Phases::Run run) SPARKDL_LAMBDA {
      for (Index first = 0; first < run.count; first += step) {
        const Index inputs = min(step, run.count - first);
        for (Index i = 0; i < inputs; ++i) {
          for (Index c = 0; c < outputs; c += lanes<float>) {
            transform_back(sums + (run.lane + first + i) * columns_ + c,
                           staged + i * taps * slab + c);
          }
        }
        float* const to = weight + (run.channel + first) * p_.taps + run.row * size + run.column;
        if (stride == 1) transpose(to, filter, staged, slab, outputs, inputs * taps);
        for (Index c = 0; stride > 1 && c < outputs; ++c) {
          for (Index i = 0; i < inputs; ++i) {
            SPARKDL_UNROLL
            for (int tap = 0; tap < taps; ++tap) {
              const Index place = (i * size + tap / Taps * stride) * size + tap % Taps * stride;
              to[c * filter + place] = staged[(i * taps + tap) * slab + c];
            }
          }
        }
      }
    });
  }

  SPARKDL_INLINE void transform_back(const float* from, float* to) const {
    const Index point_stride = sum_stride_;
    transform_square<typename Transforms::template Moments<Taps>>(
        [&](int j, Vec<float>* column) SPARKDL_LAMBDA {
          SPARKDL_UNROLL
          for (int i = 0; i < side; ++i) {
            const float scale = Transforms::scale(i) * Transforms::scale(j);
            column[i] = load(from + i * side * point_stride) * scale;
          }
          from = opaque(from + point_stride);
        },
        [&](int i, const Vec<float>* row) SPARKDL_LAMBDA {
          SPARKDL_UNROLL
          for (int j = 0; j < Taps; ++j) store(to + (i * Taps + j) * slab, row[j]);
        });
  }

  const Phases x_, y_;
  const Tiling tiling_;
  const Index block_;  // tiles at a time: more if the sums are beyond the cache
  const Index zeros_size_;
  Index rows_ = min(slab, x_.all_lanes()), columns_ = min(slab, y_.all_lanes());  // of a slab
  Index x_stride_, y_stride_, sum_stride_;  // from point to point
  Table<Index> x_rows_, x_depth_, sum_rows_;
};

}  // namespace

Kernel* winograd_weight_gradient(const Problem<float>& problem) {
  return winograd_if_cheaper<WinogradGradient>(problem);
}

}  // namespace sparkdl::SPARKDL_ISA
