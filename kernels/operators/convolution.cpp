// Grouped convolution. Images are channels-last; weights are (outputs, inputs / groups, height,
// width), as in PyTorch.
#include "vector/sweep.h"
#include "vector/tile.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

struct Groups {
  Index count, inputs, outputs, taps;  // channels are those of one group

  Groups(const Arguments& arguments, const Window& window)
      : count(integer(arguments, "groups", 0, 1)),
        inputs(window.inputs / count),
        outputs(window.outputs / count),
        taps(window.taps()) {
    require(window.inputs % count == 0 && window.outputs % count == 0, "groups",
            "does not divide the channels");
  }

  Index filter() const { return checked_product(inputs, taps); }
  Index weights() const { return checked_product(count * outputs, filter()); }
};

// The halo offsets of a pass's taps, each followed through `channels` channels.
inline void spread_taps(Table<Index>& offsets, const Pass& pass, Index channels) {
  offsets.reserve(pass.taps.size() * channels);
  for (Index tap : pass.taps) {
    for (Index channel = 0; channel < channels; ++channel) offsets.append() = tap + channel;
  }
}

// Forward, x to y; or backward, y to x, which is both the input's gradient and a transposed
// convolution. Phase 0 packs the weights and phase 1 sweeps the images.
template <class T, class Direction>
class Convolution final : public Kernel {
  static constexpr bool backward = Direction::backward;

 public:
  explicit Convolution(const Arguments& arguments)
      : window_(arguments, "x", "y"),
        groups_(arguments, window_),
        weight_(dense<const T>(arguments, "weight", groups_.weights())),
        sweep_(window_, backward, arguments.threads()),
        source_(dense<const T>(arguments, backward ? "y" : "x", sweep_.images * sweep_.source_size)),
        target_(dense<T>(arguments, backward ? "x" : "y", sweep_.images * sweep_.target_size)),
        epilogue_{optional<const T>(arguments, "bias", sweep_.target_channels), false,
                  flag(arguments, "relu")},
        reads_(backward ? groups_.outputs : groups_.inputs),
        writes_(backward ? groups_.inputs : groups_.outputs) {
    depths_.reserve(sweep_.passes.size());
    for (const Pass& pass : sweep_.passes) spread_taps(depths_.append(), pass, reads_);
    items[0] = groups_.count * ceil_div(writes_, panel_width<T>);
    items[1] = sweep_.images;
    shared_bytes = groups_.count * packed_group() * sizeof(T);
    own_bytes = sweep_.halo_size * sizeof(T);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    T* const packed = static_cast<T*>(scratch.shared);
    if (phase == 0) {
      for (Index panel = range.begin; panel < range.end; ++panel) pack_panel(packed, panel);
      return;
    }
    sweep_.for_chunks(range, source_, static_cast<T*>(scratch.own),
                      [&](Index first, Index count, const T* padded) {
                        convolve(padded, count, packed, target_ + first * sweep_.target_size);
                      });
  }

 private:
  // Each group's passes lie one after another, and every tap is in one pass at most.
  Index packed_group() const { return packed_size<T>(groups_.taps * reads_, writes_); }

  void pack_panel(T* packed, Index panel) const {
    const Index panels = ceil_div(writes_, panel_width<T>);
    const Index group = panel / panels, first = panel % panels * panel_width<T>;
    const Index count = min(panel_width<T>, writes_ - first), width = round_up(count, lanes<T>);
    const Index read_stride = backward ? groups_.filter() : groups_.taps;
    const Index write_stride = backward ? groups_.taps : groups_.filter();
    const T* const weight =
        weight_ + group * groups_.outputs * groups_.filter() + first * write_stride;
    packed += group * packed_group();
    for (const Pass& pass : sweep_.passes) {
      const Index depth = pass.taps.size() * reads_;
      T* rows = packed + first * depth;
      for (Index tap : pass.tap_numbers) {
        pack(rows, weight + tap, reads_, read_stride, count, write_stride);
        rows += reads_ * width;
      }
      packed += packed_size<T>(depth, writes_);
    }
  }

  void convolve(const T* padded, Index images, const T* packed, T* target) const {
    for (Index group = 0; group < groups_.count; ++group) {
      const T* weights = packed + group * packed_group();
      for (Index i = 0; i < depths_.size(); ++i) {
        const Pass& pass = sweep_.passes[i];
        multiply<T>({padded + group * reads_, pass.sources.begin(), depths_[i].begin(), weights,
                     target + group * writes_, pass.targets.begin(), images * pass.pixels,
                     depths_[i].size(), writes_, epilogue_.from_column(group * writes_)});
        weights += packed_size<T>(depths_[i].size(), writes_);
      }
    }
  }

  const Window window_;
  const Groups groups_;
  const T* const weight_;
  const Sweep<T> sweep_;
  const T* const source_;
  T* const target_;
  const Epilogue<T> epilogue_;
  const Index reads_, writes_;  // channels of one group, in the source and in the target
  Table<Table<Index>> depths_;  // one a pass
};

// The gradients of the weight and the bias, summed over the batch: the forward product with its
// two tables swapped, so that the sum runs over pixels. In phase 0 each thread sums its share of
// the images; phase 1 adds the shares in order and puts them in the weight's layout.
template <class T>
class WeightGradient final : public Kernel {
 public:
  explicit WeightGradient(const Arguments& arguments)
      : window_(arguments, "x", "y"),
        groups_(arguments, window_),
        weight_(dense<T>(arguments, "weight", groups_.weights())),
        bias_(optional<T>(arguments, "bias", window_.outputs)),
        sweep_(window_, false, arguments.threads()),
        x_(dense<const T>(arguments, "x", window_.images * window_.input_size())),
        y_(dense<const T>(arguments, "y", window_.images * window_.output_size())),
        row_(round_up(groups_.outputs, lanes<T>)),
        group_size_((groups_.filter() + 1) * row_),
        share_size_(groups_.count * group_size_) {
    spread_taps(filter_, sweep_.passes[0], groups_.inputs);
    count_by(sum_rows_, groups_.filter(), row_);
    items[0] = min(arguments.threads(), window_.images);
    items[1] = groups_.count * row_ / lanes<T>;
    shared_bytes = checked_product(items[0], share_size_) * sizeof(T);
    own_bytes = (block_pixels * row_ + sweep_.halo_size) * sizeof(T);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    T* const shares = static_cast<T*>(scratch.shared);
    for (Index i = range.begin; i < range.end; ++i) {
      if (phase == 0) sum_share(i, shares + i * share_size_, static_cast<T*>(scratch.own));
      else unpack(shares, i * lanes<T> / row_, i * lanes<T> % row_);
    }
  }

 private:
  static constexpr Index block_pixels = 224;

  // A group's sums are one row for each of the filter's elements, and a last one for the bias.
  void sum_share(Index share, T* sums, T* packed) const {
    const Pass& pass = sweep_.passes[0];
    fill_zero(sums, share_size_);
    const auto add_chunk = [&](Index first, Index count, const T* padded) {
      const Index pixels = count * pass.pixels, blocks = ceil_div(pixels, block_pixels);
      for (Index block = 0; block < blocks; ++block) {
        const auto [begin, end] = piece(pixels, block, blocks);
        const T* const y = y_ + first * window_.output_size() + begin * window_.outputs;
        for (Index group = 0; group < groups_.count; ++group) {
          T* const out = sums + group * group_size_;
          pack(packed, y + group * groups_.outputs, end - begin, window_.outputs, groups_.outputs, 1);
          multiply<T>({padded + group * groups_.inputs, filter_.begin(),
                       pass.sources.begin() + begin, packed, out, sum_rows_.begin(), filter_.size(),
                       end - begin, row_, {nullptr, true, false}});
          if (bias_) add_columns(packed, end - begin, out + filter_.size() * row_);
        }
      }
    };
    sweep_.for_chunks(piece(window_.images, share, items[0]), x_, packed + block_pixels * row_,
                      add_chunk);
  }

  void add_columns(const T* packed, Index depth, T* sums) const {
    for_panels<T>(row_, [&](Index first, Index, Index width) SPARKDL_LAMBDA {
      for (Index n = 0; n < width; n += lanes<T>) {
        const T* const column = packed + first * depth + n;
        Vec<T> partial[4] = {};
        Index k = 0;
        for (; k + 4 <= depth; k += 4) {
          SPARKDL_UNROLL
          for (int i = 0; i < 4; ++i) partial[i] += load(column + (k + i) * width);
        }
        for (; k < depth; ++k) partial[0] += load(column + k * width);
        const Vec<T> sum = (partial[0] + partial[1]) + (partial[2] + partial[3]);
        store(sums + first + n, load(sums + first + n) + sum);
      }
    });
  }

  // Writes one vector's worth of a group's output channels.
  void unpack(const T* shares, Index group, Index first) const {
    const Index count = min(lanes<T>, groups_.outputs - first), filter = filter_.size();
    const Index output = group * groups_.outputs + first;
    const auto scatter = [&](Index row, T* to, Index stride) {
      const T* const from = shares + group * group_size_ + row * row_ + first;
      Vec<T> sum = load(from);
      for (Index share = 1; share < items[0]; ++share) sum += load(from + share * share_size_);
      for (Index n = 0; n < count; ++n) to[n * stride] = sum[n];
    };
    for (Index input = 0; input < groups_.inputs; ++input) {
      for (Index tap = 0; tap < groups_.taps; ++tap) {
        scatter(tap * groups_.inputs + input,
                weight_ + output * filter + input * groups_.taps + tap, filter);
      }
    }
    if (bias_) scatter(filter, bias_ + output, 1);
  }

  const Window window_;
  const Groups groups_;
  T *const weight_, *const bias_;
  const Sweep<T> sweep_;
  const T *const x_, *const y_;
  const Index row_, group_size_, share_size_;
  Table<Index> filter_, sum_rows_;
};

}  // namespace

extern const Entry convolution_kernels[] = {
    entry<Convolution, Forward>("conv_forward"),
    entry<Convolution, Backward>("conv_backward"),
    entry<WeightGradient>("conv_weight_gradient"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
