// The gradients of the weight and the bias, summed over the batch: the forward product with its
// two tables swapped, so that the sum runs over pixels. In phase 0 each thread sums its share of
// the images; phase 1 adds the shares in order and puts them in the weight's layout.
#include "convolution/filters.h"
#include "vector/sweep.h"
#include "vector/tile.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

template <class T>
class WeightGradient final : public Kernel {
 public:
  explicit WeightGradient(const Problem<T>& problem)
      : p_(problem),
        sweep_(p_.window, false, p_.threads),
        row_(round_up(p_.outputs, lanes<T>)),
        group_size_((p_.filter() + 1) * row_),
        share_size_(p_.groups * group_size_) {
    sweep_.passes[0].spread_taps(filter_, p_.inputs);
    count_by(sum_rows_, p_.filter(), row_);
    items[0] = min(p_.threads, p_.window.images);
    items[1] = p_.groups * row_ / lanes<T>;
    shared_bytes = checked_product(items[0], share_size_) * sizeof(T);
    const Index staged = staged_channels(p_.taps) * p_.taps * lanes<T>;
    own_bytes = max(block_pixels * row_ + sweep_.halo_size, staged) * sizeof(T);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    T* const shares = static_cast<T*>(scratch.shared);
    for (Index i = range.begin; i < range.end; ++i) {
      if (phase == 0) sum_share(i, shares + i * share_size_, static_cast<T*>(scratch.own));
      else unpack(shares, i * lanes<T> / row_, i * lanes<T> % row_, static_cast<T*>(scratch.own));
    }
  }

 private:
  static constexpr Index block_pixels = 224;

  // A group's sums are one row for each of the filter's elements, and a last one for the bias.
  void sum_share(Index share, T* sums, T* packed) const {
    const Pass& pass = sweep_.passes[0];
    fill_zero(sums, share_size_);
    const bool in_place = p_.window.outputs == row_ && p_.groups == 1 && row_ <= panel_width<T>;
    const auto add_chunk = [&](Index first, Index count, const T* padded) {
      const Index pixels = count * pass.pixels, blocks = ceil_div(pixels, block_pixels);
      for (Index block = 0; block < blocks; ++block) {
        const auto [begin, end] = piece(pixels, block, blocks);
        const T* const y = p_.y + first * p_.window.output_size() + begin * p_.window.outputs;
        for (Index group = 0; group < p_.groups; ++group) {
          T* const out = sums + group * group_size_;
          if (!in_place) pack(packed, y + group * p_.outputs, end - begin, p_.window.outputs, p_.outputs, 1);
          const T* const panels = in_place ? y : packed;
          multiply<T>({padded + group * p_.inputs, filter_.begin(),
                       pass.sources.begin() + begin, panels, out, sum_rows_.begin(), filter_.size(),
                       end - begin, row_, {nullptr, true, false}});
          if (p_.bias_gradient) add_columns(panels, end - begin, out + filter_.size() * row_);
        }
      }
    };
    sweep_.for_chunks(piece(p_.window.images, share, items[0]), p_.x, packed + block_pixels * row_,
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
  void unpack(const T* shares, Index group, Index first, T* staged) const {
    const Index count = min(lanes<T>, p_.outputs - first), filter = filter_.size();
    const Index output = group * p_.outputs + first, taps = p_.taps, step = staged_channels(taps);
    const auto total = [&](Index row) SPARKDL_LAMBDA {
      const T* const from = shares + group * group_size_ + row * row_ + first;
      Vec<T> sum = load(from);
      for (Index share = 1; share < items[0]; ++share) sum += load(from + share * share_size_);
      return sum;
    };
    for (Index input = 0; input < p_.inputs; input += step) {
      const Index channels = min(step, p_.inputs - input);
      for (Index i = 0; i < channels; ++i) {
        for (Index tap = 0; tap < taps; ++tap) {
          store(staged + (i * taps + tap) * lanes<T>, total(tap * p_.inputs + input + i));
        }
      }
      transpose(p_.weight + output * filter + input * taps, filter, staged, lanes<T>, count,
                channels * taps);
    }
    if (p_.bias_gradient) Partial<T>{count}.store(p_.bias_gradient + output, total(filter));
  }

  const Problem<T> p_;
  const Sweep<T> sweep_;
  const Index row_, group_size_, share_size_;
  Table<Index> filter_, sum_rows_;
};

}  // namespace

template <class T>
Kernel* direct_weight_gradient(const Problem<T>& problem) {
  return new WeightGradient<T>(problem);
}

template Kernel* direct_weight_gradient(const Problem<float>&);
template Kernel* direct_weight_gradient(const Problem<double>&);

}  // namespace sparkdl::SPARKDL_ISA
