// The weight's gradient by Winograd's method: for each point, the transformed input tiles times the
// transformed gradient tiles, summed over the batch and only then transformed back to taps.
#include "convolution/winograd.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// An item of phase 0 is a slab of input lanes by output lanes, whose sums fit in cache, over one
// share of the tiles. With too few slabs for the threads there are several shares, which phase 1
// adds in order.
template <int Taps>
class WinogradGradient final : public Kernel {
  static constexpr int side = tile_side + Taps - 1, points = side * side;
  static constexpr Index panel = panel_width<float>, slab = 128, block = 32;
  using Transforms = ToomCook<side>;

 public:
  explicit WinogradGradient(const Problem<float>& problem)
      : p_(problem),
        x_(Phases::of_input(p_)),
        y_(Phases::of_output(p_)),
        tiling_(p_.window.images, y_.height, y_.width),
        rows_(min(slab, x_.all_lanes())),
        columns_(min(slab, y_.all_lanes())),
        across_(ceil_div(y_.all_lanes(), slab)),
        slabs_(ceil_div(x_.all_lanes(), slab) * across_),
        shares_(slabs_ % p_.threads == 0 || slabs_ > 4 * p_.threads ? 1 : min(p_.threads, tiling_.count())),
        share_size_(p_.outputs * (p_.filter() + 1)),
        x_stride_(staggered(block * rows_)),
        y_stride_(staggered(block * min(panel, columns_))),
        sum_stride_(staggered(rows_ * columns_)),
        zeros_size_(round_up(max(x_.width * x_.channels, y_.width * y_.channels), cache_line)) {
    count_by(x_rows_, rows_, 1);
    count_by(x_depth_, block, rows_);
    count_by(sum_rows_, rows_, columns_);
    items[0] = shares_ * slabs_;
    items[1] = shares_ > 1 ? p_.outputs : 0;
    shared_bytes = checked_product(shares_ - 1, share_size_) * sizeof(float);
    own_bytes = (zeros_size_ + points * (x_stride_ + y_stride_ + sum_stride_)) * sizeof(float);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    float* const others = static_cast<float*>(scratch.shared);
    if (phase == 1) return add_shares(range, others);
    for (Index item = range.begin; item < range.end; ++item) {
      const Index share = item / slabs_;
      const Index row = item % slabs_ / across_ * slab, column = item % across_ * slab;
      float* const weight = share ? others + (share - 1) * share_size_ : p_.weight;
      float* const bias = share ? weight + p_.outputs * p_.filter() : p_.bias_gradient;
      sum_slab(piece(tiling_.count(), share, shares_), {row, min(row + slab, x_.all_lanes())},
               {column, min(column + slab, y_.all_lanes())}, static_cast<float*>(scratch.own),
               weight, row == 0 && p_.bias_gradient ? bias : nullptr);
    }
  }

 private:
  void sum_slab(Range tiles, Range rows, Range columns, float* zeros, float* weight,
                float* bias) const {
    float *const xs = zeros + zeros_size_, *const ys = xs + points * x_stride_;
    float* const sums = ys + points * y_stride_;
    fill_zero(zeros, zeros_size_);
    alignas(64) float totals[slab] = {};
    for (Index first = tiles.begin; first < tiles.end; first += block) {
      const Range some{first, min(first + block, tiles.end)};
      transform_tiles<typename Transforms::Differences>(x_, tiling_, some, rows, zeros, xs,
                                                        x_stride_, rows_);
      const Range next{some.end, some.end + block};
      const Index steps = ceil_div(columns.end - columns.begin, panel) * points;
      Prefetcher ahead[] = {{x_.data, rows_ == x_.all_lanes() ? tiling_.elements(next, x_) : Range{}, steps},
                            {y_.data, across_ == 1 ? tiling_.elements(next, y_) : Range{}, steps}};
      for_panels<float>(columns.end - columns.begin, [&](Index start, Index width, Index) {
        const Index lane = columns.begin + start;
        transform_tiles<typename Transforms::template Evaluate<tile_side>>(
            y_, tiling_, some, {lane, lane + width}, zeros, ys, y_stride_, width);
        if (bias) add_pixels(ys, some.end - first, width, totals + start);
        for (Index point = 0; point < points; ++point) {
          for (Prefetcher& prefetcher : ahead) prefetcher.step();
          multiply_panel<float>({xs + point * x_stride_, x_rows_.begin(), x_depth_.begin(),
                                 ys + point * y_stride_, sums + point * sum_stride_ + start,
                                 sum_rows_.begin(), rows.end - rows.begin, some.end - first, width,
                                 {nullptr, first > tiles.begin}});
        }
      });
    }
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

  void write_taps(const float* sums, Range rows, Index outputs, float* weight) const {
    const Index size = p_.window.width.taps, stride = x_.stride;
    x_.for_runs(rows, [&](Phases::Run run) SPARKDL_LAMBDA {
      for (Index input = 0; input < run.count; ++input) {
        alignas(64) float staged[Taps * Taps][slab];
        for (Index c = 0; c < outputs; c += lanes<float>) {
          const float* const from = sums + (run.lane + input) * columns_ + c;
          transform_square<typename Transforms::template Moments<Taps>>(
              [&](int j, Vec<float>* column) SPARKDL_LAMBDA {
                SPARKDL_UNROLL
                for (int i = 0; i < side; ++i) {
                  column[i] = load(from + (i * side + j) * sum_stride_) *
                              float(Transforms::scale(i) * Transforms::scale(j));
                }
              },
              [&](int i, const Vec<float>* row) SPARKDL_LAMBDA {
                SPARKDL_UNROLL
                for (int j = 0; j < Taps; ++j) store(staged[i * Taps + j] + c, row[j]);
              });
        }
        float* const to = weight + (run.channel + input) * p_.taps + run.row * size + run.column;
        const Index filter = p_.filter();
        if (stride == 1) {
          transpose(to, filter, staged[0], slab, outputs, Taps * Taps);
          continue;
        }
        for (Index c = 0; c < outputs; ++c) {
          SPARKDL_UNROLL
          for (int tap = 0; tap < Taps * Taps; ++tap) {
            to[c * filter + (tap / Taps * size + tap % Taps) * stride] = staged[tap][c];
          }
        }
      }
    });
  }

  void add_shares(Range outputs, const float* others) const {
    const Index filter = p_.filter();
    const auto add = [](float* to, const float* from, Range range) {
      for_vectors<float>(range, [&](Index i, auto access) SPARKDL_LAMBDA {
        access.store(to + i, access.load(to + i) + access.load(from + i));
      });
    };
    for (Index share = 1; share < shares_; ++share, others += share_size_) {
      add(p_.weight, others, {outputs.begin * filter, outputs.end * filter});
      if (p_.bias_gradient) add(p_.bias_gradient, others + p_.outputs * filter, outputs);
    }
  }

  const Problem<float> p_;
  const Phases x_, y_;
  const Tiling tiling_;
  const Index rows_, columns_;  // of the largest slab
  const Index across_, slabs_, shares_, share_size_;
  const Index x_stride_, y_stride_, sum_stride_;  // from point to point
  const Index zeros_size_;
  Table<Index> x_rows_, x_depth_, sum_rows_;
};

}  // namespace

Kernel* winograd_weight_gradient(const Problem<float>& problem) {
  return winograd_if_cheaper<WinogradGradient>(problem);
}

}  // namespace sparkdl::SPARKDL_ISA
