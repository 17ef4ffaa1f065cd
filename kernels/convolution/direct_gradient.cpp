// The weight's gradient as the plain sum: the forward product with its two tables swapped, so that
// its rows are the window and its depth is the pixels.
#include "convolution/filters.h"
#include "convolution/gradient.h"
#include "vector/bf16.h"
#include "vector/pooling.h"
#include "vector/sweep.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// A slab is some panels of output channels, numbered group by group. A panel's sums are one row for
// each of the filter's elements, and a last one for the bias.
template <class T>
class DirectGradient final : public WeightGradient<T> {
  using WeightGradient<T>::p_;
  static constexpr Index block_pixels = 256, share_pixels = 2048, slab_bytes = 256 << 10;

 public:
  explicit DirectGradient(const Problem<T>& problem)
      : WeightGradient<T>(problem),
        sweep_(p_.window, false),
        unpooled_size_(p_.pooled ? round_up(sweep_.chunk * sweep_.target_size, lanes<T>) : 0),
        rounded_(p_.bf16 && rounding_pays(p_.filter(), p_.pixels(), p_.outputs)) {
    sweep_.passes[0].spread_taps(filter_, p_.inputs);
    cut_panels(min(panel_width<T>, round_up(p_.outputs, lanes<T>)));
    Index slabs = min(panels_, ceil_div(panels_ * panel_size_ * sizeof(T), slab_bytes));
    this->share_batch(p_.window.images, ceil_div(share_pixels, sweep_.passes[0].pixels), slabs);
    while (width_ > lanes<T> && this->starves(panels_)) cut_panels(round_up(width_ / 2, lanes<T>));
    while (slabs < panels_ && this->wants_more(slabs)) ++slabs;
    count_by(sum_rows_, p_.filter(), width_);
    const Index staged = staged_channels(p_.taps) * p_.taps * width_;
    const Index rest = max(packed_size() + unpooled_size_ + sweep_.halo_size, staged);
    this->use_slabs(slabs, ceil_div(panels_, slabs) * panel_size_, rest);
  }

 private:
  struct Panel {
    Index group, output, count;
  };

  void cut_panels(Index width) {
    width_ = width, group_panels_ = ceil_div(p_.outputs, width);
    panels_ = p_.groups * group_panels_, panel_size_ = (p_.filter() + 1) * width;
  }

  // A block of y, and perhaps a rounded band of x.
  Index packed_size() const {
    return block_pixels * width_ + rounded_ * rounding_bytes(block_pixels) / sizeof(T);
  }

  Panel panel(Index number) const {
    const Index group = number / group_panels_, first = number % group_panels_ * width_;
    return {group, group * p_.outputs + first, min(width_, p_.outputs - first)};
  }

  void sum_slab(Index slab, Range images, T* sums, RunningSums<T>& running, T* weight,
                T* bias) const override {
    const Range panels = piece(panels_, slab, this->slabs());
    const Index count = panels.end - panels.begin, outputs = p_.window.outputs;
    const Pass& pass = sweep_.passes[0];
    T *const packed = this->after(sums), *const unpooled = packed + packed_size();
    fill_zero(sums, count * panel_size_);
    const auto add_chunk = [&](Index first, Index chunk, const T* padded) {
      const Index pixels = chunk * pass.pixels, blocks = ceil_div(pixels, block_pixels);
      const T* const y = p_.pooled ? unpooled : p_.y + first * sweep_.target_size;
      const Index block = ceil_div(pixels, blocks);
      Lookahead ahead(blocks * count * filter_.size());
      ahead.want(p_.x, sweep_.next_source({first, first + chunk}, block));
      if (p_.pooled) unpool(first, chunk, unpooled, ahead);
      else if (count == panels_) ahead.want(y, {block * outputs, (block + pixels) * outputs});
      for (Index start = 0; start < pixels; start += block) {
        running.next_round();
        for (Index i = 0; i < count; ++i) {
          add_block(panel(panels.begin + i), {start, min(start + block, pixels)}, padded, y, packed,
                    sums + i * panel_size_, ahead);
        }
      }
    };
    sweep_.for_chunks(images, p_.x, unpooled + unpooled_size_, add_chunk);
    running.finish();
    for (Index i = 0; i < count; ++i) {
      unpack(panel(panels.begin + i), sums + i * panel_size_, packed, weight, bias);
    }
  }

  void unpool(Index first, Index images, T* to, Lookahead& ahead) const {
    const Index size = p_.pooling.output_size();
    max_pool_backward(p_.pooling, images, to, p_.y + first * size, p_.winner + first * size);
    const Range next{(first + images) * size, (first + 2 * images) * size};
    ahead.want(p_.y, next), ahead.want(p_.winner, next);
  }

  void add_block(Panel panel, Range pixels, const T* padded, const T* y, T* packed, T* sums,
                 Lookahead& ahead) const {
    const Index depth = pixels.end - pixels.begin, width = round_up(panel.count, lanes<T>);
    y += pixels.begin * p_.window.outputs + panel.output;
    // Rows that lie apart are worth packing only if many tiles will read them.
    Index stride = p_.window.outputs;
    if (rounded_ || panel.count != width || (stride != width && filter_.size() > 32)) {
      pack(packed, y, depth, stride, panel.count, 1);
      y = packed, stride = width;
    }
    if (p_.bias_gradient) add_rows(y, depth, width, stride, sums + filter_.size() * width_);
    const Product<T> product{padded + panel.group * p_.inputs,
                             filter_.begin(),
                             sweep_.passes[0].sources.begin() + pixels.begin,
                             y,
                             sums,
                             sum_rows_.begin(),
                             filter_.size(),
                             depth,
                             width,
                             {nullptr, true},
                             &ahead,
                             stride};
    if (!rounded_) return multiply_panel(product);
    round_panels(packed, depth, width);
    multiply_rounded(product, packed + block_pixels * width_);
  }

  static void add_rows(const T* rows, Index count, Index width, Index stride, T* sums) {
    for (Index n = 0; n < width; n += lanes<T>) {
      Vec<T> partial[4] = {};
      Index k = 0;
      for (; k + 4 <= count; k += 4) {
        SPARKDL_UNROLL
        for (int i = 0; i < 4; ++i) partial[i] += load(rows + (k + i) * stride + n);
      }
      for (; k < count; ++k) partial[0] += load(rows + k * stride + n);
      store(sums + n, load(sums + n) + ((partial[0] + partial[1]) + (partial[2] + partial[3])));
    }
  }

  void unpack(Panel panel, const T* sums, T* staged, T* weight, T* bias) const {
    const Index filter = filter_.size(), taps = p_.taps, step = staged_channels(taps);
    for (Index input = 0; input < p_.inputs; input += step) {
      const Index channels = min(step, p_.inputs - input);
      for (Index row = 0; taps > 1 && row < channels * taps; ++row) {
        const T* const from = sums + (row % taps * p_.inputs + input + row / taps) * width_;
        for (Index n = 0; n < width_; n += lanes<T>)
          store(staged + row * width_ + n, load(from + n));
      }
      transpose(weight + panel.output * filter + input * taps, filter,
                taps > 1 ? staged : sums + input * width_, width_, panel.count, channels * taps);
    }
    if (bias)
      __builtin_memcpy(bias + panel.output, sums + filter * width_, panel.count * sizeof(T));
  }

  const Sweep<T> sweep_;
  const Index unpooled_size_;
  const bool rounded_;
  Index width_, group_panels_, panels_, panel_size_;
  Table<Index> filter_, sum_rows_;
};

}  // namespace

template <class T>
Kernel* direct_weight_gradient(const Problem<T>& problem) {
  return new DirectGradient<T>(problem);
}

template Kernel* direct_weight_gradient(const Problem<float>&);
template Kernel* direct_weight_gradient(const Problem<double>&);

}  // namespace sparkdl::SPARKDL_ISA
