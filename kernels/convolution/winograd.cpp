// Forward and backward by Winograd's method. Backward is a forward pass with the taps reversed,
// whose phases are in the target instead of the source.
#include "convolution/winograd.h"

#include "convolution/filters.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// Tiles and weights are transformed, each point's tiles are multiplied by that point's weights, and
// the products are transformed back. Phase 0 transforms all the weights or all the tiles, whichever
// is less, and phase 1 the other a block at a time. The weights also go first if their panels are
// too few for the threads. Either way the channels are summed in the same runs, and so round alike.
template <int Taps>
class Winograd final : public Kernel {
  static constexpr int side = tile_side + Taps - 1, points = side * side;
  static constexpr Index panel = panel_width<float>;
  using Transforms = ToomCook<side>;

 public:
  explicit Winograd(const Problem<float>& problem)
      : p_(problem),
        source_(p_.backward() ? Phases::of_output(p_, Taps - 1 - skipped(p_.window.height),
                                                  Taps - 1 - skipped(p_.window.width))
                              : Phases::of_input(p_)),
        target_(p_.backward()
                    ? Phases::of_input(p_, skipped(p_.window.height), skipped(p_.window.width))
                    : Phases::of_output(p_)),
        tiling_(p_.window.images, ceil_div(target_.height + target_.top, target_.stride),
                ceil_div(target_.width + target_.left, target_.stride)),
        phases_(source_.stride * source_.stride),
        panels_(ceil_div(target_.all_lanes(), panel)),
        widest_(min(panel, target_.all_lanes())),
        run_(tiling_.count() <= target_.all_lanes() ? min(source_.channels, 64 / phases_)
                                                    : source_.channels),
        few_tiles_(tiling_.count() <= target_.all_lanes() && panels_ >= p_.threads),
        reads_(few_tiles_ ? run_ : source_.channels),
        weights_stride_(staggered(phases_ * reads_ * widest_)),
        block_(few_tiles_                            ? tiling_.count()
               : weights_stride_ * panels_ > 1 << 13 ? 48
                                                     : 16),
        tiles_stride_(staggered(block_ * source_.all_lanes())),
        products_stride_(staggered(points * widest_)),
        zeros_size_(round_up(source_.width * source_.channels, cache_line)) {
    depths_.reserve(phases_ * source_.channels);
    for (Index read = 0; read < source_.channels; ++read) {
      for (Index phase = 0; phase < phases_; ++phase) {
        depths_.append() = phase * source_.phase_lanes() + read;
      }
    }
    count_by(tile_rows_, block_, source_.all_lanes());
    count_by(product_rows_, block_, products_stride_);
    items[0] = few_tiles_ ? tiling_.count() : reads_;
    items[1] = few_tiles_ ? panels_ : tiling_.count();
    grain[0] = 16, grain[1] = few_tiles_ ? 1 : block_;
    const Index tiles = checked_product(points, tiles_stride_), weights = points * weights_stride_;
    shared_bytes = (few_tiles_ ? tiles : checked_product(panels_, weights)) * sizeof(float);
    own_bytes =
        (zeros_size_ + block_ * products_stride_ + (few_tiles_ ? weights : tiles)) * sizeof(float);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    float* const zeros = static_cast<float*>(scratch.own);
    float *const products = zeros + zeros_size_, *const own = products + block_ * products_stride_;
    float* const shared = static_cast<float*>(scratch.shared);
    fill_zero(zeros, zeros_size_);
    if (few_tiles_ && phase == 0) {
      transform(range, zeros, shared + range.begin * source_.all_lanes());
    } else if (few_tiles_) {
      for (Index i = range.begin; i < range.end; ++i) run_panel(i, shared, own, products);
    } else if (phase == 0) {
      for (Index i = 0; i < panels_; ++i) {
        const Index skip = range.begin * phases_ * (lanes_of(i).end - lanes_of(i).begin);
        transform_weights(range, lanes_of(i), shared + i * points * weights_stride_ + skip);
      }
    } else {
      for (Index first = range.begin; first < range.end; first += block_) {
        const Range tiles{first, min(first + block_, range.end)};
        transform(tiles, zeros, own);
        run_block(tiles, own, shared, products);
      }
    }
  }

 private:
  // Backward, this many positions of each phase lie wholly in the padding.
  static Index skipped(const Axis& axis) { return axis.padding / axis.stride; }

  Range lanes_of(Index i) const { return {i * panel, min((i + 1) * panel, target_.all_lanes())}; }

  void transform(Range tiles, const float* zeros, float* to) const {
    const Index all = source_.all_lanes();
    transform_tiles<typename Transforms::Differences>(source_, tiling_, tiles, {0, all}, zeros, to,
                                                      tiles_stride_, all);
  }

  // One point's product for the source channels in `reads`, added to that of those before them.
  void multiply_point(Index point, const float* tiles, Index count, Range reads,
                      const float* weights, Range columns, float* products,
                      Lookahead* ahead = nullptr) const {
    multiply_panel<float>({tiles + point * tiles_stride_,
                           tile_rows_.begin(),
                           depths_.begin() + reads.begin * phases_,
                           weights + point * weights_stride_,
                           products + point * widest_,
                           product_rows_.begin(),
                           count,
                           (reads.end - reads.begin) * phases_,
                           columns.end - columns.begin,
                           {nullptr, reads.begin > 0},
                           ahead});
  }

  void run_block(Range range, const float* tiles, const float* weights, float* products) const {
    const Range written = tiling_.elements(range, target_);
    Lookahead ahead(panels_ * ceil_div(reads_, run_) * points * (range.end - range.begin));
    ahead.want(source_.data, tiling_.elements({range.end, range.end + block_}, source_));
    ahead.want(target_.data, written);
    p_.epilogue.also_reads(target_.data, [&](const float* other) { ahead.want(other, written); });
    for (Index i = 0; i < panels_; ++i, weights += points * weights_stride_) {
      const Range columns = lanes_of(i);
      for (Index first = 0; first < reads_; first += run_) {
        const Range reads{first, min(first + run_, reads_)};
        const float* const rows = weights + first * phases_ * (columns.end - columns.begin);
        for (Index point = 0; point < points; ++point) {
          multiply_point(point, tiles, range.end - range.begin, reads, rows, columns, products,
                         &ahead);
        }
      }
      finish(range, columns, products);
    }
  }

  void run_panel(Index i, const float* tiles, float* weights, float* products) const {
    for (Index first = 0; first < source_.channels; first += reads_) {
      const Range reads{first, min(first + reads_, source_.channels)};
      transform_weights(reads, lanes_of(i), weights);
      for (Index point = 0; point < points; ++point) {
        multiply_point(point, tiles, block_, reads, weights, lanes_of(i), products);
      }
    }
    finish({0, block_}, lanes_of(i), products);
  }

  void transform_weights(Range reads, Range columns, float* to) const {
    constexpr Index stride = Taps == 3 ? 1 : 2, size = Taps * stride, last = size - stride;
    const Index width = columns.end - columns.begin, point_stride = weights_stride_;
    const bool backward = p_.backward();
    const Index step = (backward ? -stride : stride) * panel;
    alignas(64) float staged[staged_channels(size * size) * size * size * panel];
    target_.for_runs(columns, [&](Phases::Run run) SPARKDL_LAMBDA {
      const Range writes{run.channel, run.channel + run.count};
      for_filters(
          p_, 0, reads, writes, staged, panel, [&](Index read, const float* taps) SPARKDL_LAMBDA {
            for (Index phase = 0; phase < phases_; ++phase) {
              // The tap that meets the first position of a window.
              const Index start = backward ? (last + run.row) * size + last + run.column
                                           : phase / stride * size + phase % stride;
              float* const row = to + ((read - reads.begin) * phases_ + phase) * width + run.lane;
              for (Index c = 0; c < run.count; c += lanes<float>) {
                transform_filter(taps + start * panel + c, size * step, step, row + c,
                                 point_stride);
              }
            }
          });
    });
  }

  static SPARKDL_INLINE void transform_filter(const float* from, Index down, Index across,
                                              float* to, Index point_stride) {
    transform_square<typename Transforms::template Evaluate<Taps>>(
        [&](int j, Vec<float>* column) SPARKDL_LAMBDA {
          SPARKDL_UNROLL
          for (int i = 0; i < Taps; ++i) column[i] = load(from + i * down + j * across);
        },
        [&](int i, const Vec<float>* row) SPARKDL_LAMBDA {
          SPARKDL_UNROLL
          for (int j = 0; j < side; ++j, to = opaque(to + point_stride)) {
            store(to, row[j] * float(Transforms::scale(i) * Transforms::scale(j)));
          }
        });
  }

  __attribute__((noinline)) void finish(Range tiles, Range columns, const float* products) const {
    const Phases target = target_;
    const Index point_stride = widest_, tile_stride = products_stride_;
    const Index across = target.stride * target.channels, down = across * target.width;
    const Index span = (tile_side - 1) * target.stride;
    target.for_runs(columns, [&](Phases::Run run) SPARKDL_LAMBDA {
      const Epilogue<float> epilogue = p_.epilogue.from_column(run.channel);
      tiling_.for_tiles(
          tiles, target, run, [&](Index tile, float* image, Index top, Index left) SPARKDL_LAMBDA {
            const Index corner = (top * target.width + left) * target.channels;
            const bool inside =
                top >= 0 && top + span < target.height && left >= 0 && left + span < target.width;
            for (Index c = 0; c < run.count; c += lanes<float>) {
              Vec<float> results[tile_side][tile_side][1];
              transform_back(products + tile * tile_stride + run.lane + c, point_stride, results);
              const Partial<float> some{min(lanes<float>, run.count - c)};
              if (inside && some.count == lanes<float>) {
                float* row = image + corner;
                SPARKDL_UNROLL
                for (int i = 0; i < tile_side; ++i, row = opaque(row + down)) {
                  epilogue.finish(results[i],
                                  {row, row + across, row + 2 * across, row + 3 * across},
                                  opaque(c), Whole<float>{});
                }
                continue;
              }
              SPARKDL_UNROLL
              for (int i = 0; i < tile_side; ++i) {
                if (!within(top + i * target.stride, target.height)) continue;
                const Vec<float> row[] = {results[i][0][0], results[i][1][0], results[i][2][0],
                                          results[i][3][0]};
                _Pragma("GCC unroll 1")
                for (Index j = 0; j < tile_side; ++j) {
                  if (!within(left + j * target.stride, target.width)) continue;
                  epilogue.finish(row[j], image + corner + i * down + j * across, c, some);
                }
              }
            }
          });
    });
  }

  static SPARKDL_INLINE void transform_back(const float* from, Index point_stride,
                                            Vec<float> (&results)[tile_side][tile_side][1]) {
    transform_square<typename Transforms::template Moments<tile_side>>(
        [&](int, Vec<float>* column) SPARKDL_LAMBDA {
          SPARKDL_UNROLL
          for (int i = 0; i < side; ++i) column[i] = load(from + i * side * point_stride);
          from = opaque(from + point_stride);
        },
        [&](int i, const Vec<float>* row) SPARKDL_LAMBDA {
          SPARKDL_UNROLL
          for (int j = 0; j < tile_side; ++j) results[i][j][0] = row[j];
        });
  }

  const Problem<float> p_;
  const Phases source_, target_;
  const Tiling tiling_;
  const Index phases_;           // of the source
  const Index panels_, widest_;  // of the target's lanes
  const Index run_;              // source channels that one product sums
  const bool few_tiles_;
  const Index reads_;            // source channels whose weights are transformed at a time
  const Index weights_stride_;   // from point to point
  const Index block_;            // tiles at a time: more if the weights come from beyond the cache
  const Index tiles_stride_;     // from point to point
  const Index products_stride_;  // from tile to tile
  const Index zeros_size_;
  Table<Index> depths_, tile_rows_, product_rows_;
};

}  // namespace

Kernel* winograd(const Problem<float>& problem) { return winograd_if_cheaper<Winograd>(problem); }

}  // namespace sparkdl::SPARKDL_ISA
