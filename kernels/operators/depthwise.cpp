// Convolution with one filter a channel. Lanes are channels, so no lane multiplies a zero.
// The arguments are those of convolution.cpp, with weights of shape (channels, 1, height, width).
#include "vector/sweep.h"
#include "vector/tile.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

inline Index weights_of(const Window& window) {
  require(window.inputs == window.outputs, "y", "has the wrong number of channels");
  return checked_product(window.inputs, window.taps());
}

// Phase 0 turns the weights into one row of channels a tap, and phase 1 sweeps the images.
template <class T, class Direction>
class Depthwise final : public Kernel {
  static constexpr bool backward = Direction::backward;

 public:
  explicit Depthwise(const Arguments& arguments)
      : window_(arguments, "x", "y"),
        weight_(dense<const T>(arguments, "weight", weights_of(window_))),
        sweep_(window_, backward, arguments.threads()),
        source_(dense<const T>(arguments, backward ? "y" : "x", sweep_.images * sweep_.source_size)),
        target_(dense<T>(arguments, backward ? "x" : "y", sweep_.images * sweep_.target_size)),
        epilogue_{optional<const T>(arguments, "bias", window_.inputs), false,
                  flag(arguments, "relu")} {
    items[0] = 1;
    items[1] = sweep_.images;
    shared_bytes = weights_of(window_) * sizeof(T);
    own_bytes = sweep_.halo_size * sizeof(T);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    T* const weights = static_cast<T*>(scratch.shared);
    const Index channels = window_.inputs, taps = window_.taps();
    if (phase == 0) return transpose(weights, channels, weight_, taps, taps, channels);
    const auto convolve = [&](Index first, Index count, const T* padded) {
      for (const Pass& pass : sweep_.passes) {
        const Index pixels = count * pass.pixels;
        for (Index pixel = 0; pixel < pixels; pixel += tile_pixels) {
          convolve_tile(pass, {pixel, pixels}, padded, weights, target_ + first * sweep_.target_size);
        }
      }
    };
    sweep_.for_chunks(range, source_, static_cast<T*>(scratch.own), convolve);
  }

 private:
  static constexpr int tile_pixels = 8;

  // The first `tile_pixels` of `pixels`. Any past the last repeat it, and write the same again.
  SPARKDL_INLINE void convolve_tile(const Pass& pass, Range pixels, const T* padded,
                                    const T* weights, T* target) const {
    const Index channels = window_.inputs, taps = pass.taps.size();
    const Index *const offsets = pass.taps.begin(), *const numbers = pass.tap_numbers.begin();
    const Epilogue<T> epilogue = epilogue_;
    const T* from[tile_pixels];
    T* to[tile_pixels];
    SPARKDL_UNROLL
    for (int p = 0; p < tile_pixels; ++p) {
      const Index pixel = min(pixels.begin + p, pixels.end - 1);
      from[p] = padded + pass.sources[pixel];
      to[p] = target + pass.targets[pixel];
      asm("" : "+r"(from[p]));  // as in `tile`
    }
    for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
      Vec<T> sums[tile_pixels] = {};
      for (Index t = 0; t < taps; ++t) {
        const Vec<T> weight = access.load(weights + numbers[t] * channels + c);
        const Index offset = offsets[t] + c;
        SPARKDL_UNROLL
        for (int p = 0; p < tile_pixels; ++p) sums[p] += access.load(from[p] + offset) * weight;
      }
      SPARKDL_UNROLL
      for (int p = 0; p < tile_pixels; ++p) epilogue.finish(sums[p], to[p], c, access);
    });
  }

  const Window window_;
  const T* const weight_;
  const Sweep<T> sweep_;
  const T* const source_;
  T* const target_;
  const Epilogue<T> epilogue_;
};

// In phase 0 each thread sums its share of the images into one row of channels a tap, and a last
// row for the bias. Phase 1 adds the shares in order.
template <class T>
class DepthwiseWeightGradient final : public Kernel {
 public:
  explicit DepthwiseWeightGradient(const Arguments& arguments)
      : window_(arguments, "x", "y"),
        weight_(dense<T>(arguments, "weight", weights_of(window_))),
        bias_(optional<T>(arguments, "bias", window_.inputs)),
        sweep_(window_, false, arguments.threads()),
        x_(dense<const T>(arguments, "x", window_.images * window_.input_size())),
        y_(dense<const T>(arguments, "y", window_.images * window_.output_size())),
        share_size_(weights_of(window_) + window_.inputs) {
    items[0] = min(arguments.threads(), window_.images);
    items[1] = window_.inputs;
    shared_bytes = checked_product(items[0], share_size_) * sizeof(T);
    own_bytes = sweep_.halo_size * sizeof(T);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    T* const shares = static_cast<T*>(scratch.shared);
    for (Index i = range.begin; i < range.end; ++i) {
      if (phase == 0) sum_share(i, shares + i * share_size_, static_cast<T*>(scratch.own));
      else unpack(shares, i);
    }
  }

 private:
  static constexpr int tile_taps = 9;
  static constexpr Index block_pixels = 64;

  void sum_share(Index share, T* sums, T* halo) const {
    const Pass& pass = sweep_.passes[0];
    fill_zero(sums, share_size_);
    const auto add_chunk = [&](Index first, Index count, const T* padded) {
      const Index pixels = count * pass.pixels;
      for (Index pixel = 0; pixel < pixels; pixel += block_pixels) {
        for (Index tap = 0; tap < pass.taps.size(); tap += tile_taps) {
          add_tile({pixel, min(pixel + block_pixels, pixels)}, tap, padded,
                   y_ + first * window_.output_size(), sums);
        }
      }
    };
    sweep_.for_chunks(piece(window_.images, share, items[0]), x_, halo, add_chunk);
  }

  SPARKDL_INLINE void add_tile(Range pixels, Index first_tap, const T* padded, const T* y,
                               T* sums) const {
    const Pass& pass = sweep_.passes[0];
    const Index channels = window_.inputs, taps = pass.taps.size();
    const Index* const sources = pass.sources.begin();
    const T* from[tile_taps];
    SPARKDL_UNROLL
    for (int t = 0; t < tile_taps; ++t) {
      from[t] = padded + pass.taps[min(first_tap + t, taps - 1)];
      asm("" : "+r"(from[t]));  // as in `tile`
    }
    for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
      Vec<T> products[tile_taps] = {}, total{};
      for (Index pixel = pixels.begin; pixel < pixels.end; ++pixel) {
        const Vec<T> gradient = access.load(y + pixel * channels + c);
        const Index offset = sources[pixel] + c;
        total += gradient;
        SPARKDL_UNROLL
        for (int t = 0; t < tile_taps; ++t) products[t] += access.load(from[t] + offset) * gradient;
      }
      constexpr Epilogue<T> add{nullptr, true, false};
      SPARKDL_UNROLL
      for (int t = 0; t < tile_taps; ++t) {
        if (first_tap + t < taps) add.finish(products[t], sums + (first_tap + t) * channels, c, access);
      }
      if (first_tap == 0) add.finish(total, sums + taps * channels, c, access);
    });
  }

  void unpack(const T* shares, Index channel) const {
    const Index taps = window_.taps();
    for (Index row = 0; row <= taps; ++row) {
      T sum = 0;
      for (Index share = 0; share < items[0]; ++share) {
        sum += shares[share * share_size_ + row * window_.inputs + channel];
      }
      if (row < taps) weight_[channel * taps + row] = sum;
      else if (bias_) bias_[channel] = sum;
    }
  }

  const Window window_;
  T *const weight_, *const bias_;
  const Sweep<T> sweep_;
  const T *const x_, *const y_;
  const Index share_size_;
};

}  // namespace

extern const Entry depthwise_kernels[] = {
    entry<Depthwise, Forward>("depthwise_forward"),
    entry<Depthwise, Backward>("depthwise_backward"),
    entry<DepthwiseWeightGradient>("depthwise_weight_gradient"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
