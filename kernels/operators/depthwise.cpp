// Convolution with one filter a channel. Lanes are channels, so no lane multiplies a zero.
// The arguments are those of convolution/problem.h, with one group a channel.
#include "convolution/depthwise.h"

#include "vector/sweep.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// Phase 0 turns the weights into one row of channels a tap, and phase 1 sweeps the images.
template <class T>
class Depthwise final : public Kernel {
 public:
  explicit Depthwise(const Problem<T>& problem)
      : p_(problem), sweep_(p_.window, p_.backward(), p_.threads) {
    items[0] = 1;
    items[1] = sweep_.images, grain[1] = sweep_.chunk;
    shared_bytes = p_.groups * p_.taps * sizeof(T);
    own_bytes = sweep_.halo_size * sizeof(T);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    T* const weights = static_cast<T*>(scratch.shared);
    const Index channels = p_.groups, taps = p_.taps;
    if (phase == 0) return transpose(weights, channels, p_.weight, taps, taps, channels);
    const auto convolve = [&](Index first, Index count, const T* padded) {
      for (const Pass& pass : sweep_.passes) {
        const Index pixels = count * pass.pixels;
        for (Index pixel = 0; pixel < pixels; pixel += tile_pixels) {
          convolve_tile(pass, {pixel, pixels}, padded, weights,
                        p_.target() + first * sweep_.target_size);
        }
      }
    };
    sweep_.for_chunks(range, p_.source(), static_cast<T*>(scratch.own), convolve);
  }

 private:
  static constexpr int tile_pixels = 8;

  // The first `tile_pixels` of `pixels`. Any past the last repeat it, and write the same again.
  SPARKDL_INLINE void convolve_tile(const Pass& pass, Range pixels, const T* padded,
                                    const T* weights, T* target) const {
    const Index channels = p_.groups, taps = pass.taps.size();
    const Index *const offsets = pass.taps.begin(), *const numbers = pass.tap_numbers.begin();
    const Epilogue<T> epilogue = p_.epilogue;
    const T* from[tile_pixels];
    T* to[tile_pixels];
    SPARKDL_UNROLL
    for (int p = 0; p < tile_pixels; ++p) {
      const Index pixel = min(pixels.begin + p, pixels.end - 1);
      from[p] = opaque(padded + pass.sources[pixel]);
      to[p] = target + pass.targets[pixel];
    }
    for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
      Vec<T> sums[tile_pixels][1] = {};
      for (Index t = 0; t < taps; ++t) {
        const Vec<T> weight = access.load(weights + numbers[t] * channels + c);
        const Index offset = offsets[t] + c;
        SPARKDL_UNROLL
        for (int p = 0; p < tile_pixels; ++p) sums[p][0] += access.load(from[p] + offset) * weight;
      }
      epilogue.finish(sums, to, c, access);
    });
  }

  const Problem<T> p_;
  const Sweep<T> sweep_;
};

template <class T>
class SweptGradient final : public DepthwiseGradient<T> {
  using DepthwiseGradient<T>::p_;

 public:
  explicit SweptGradient(const Problem<T>& problem)
      : DepthwiseGradient<T>(problem), sweep_(p_.window, false) {
    this->divide(sweep_.halo_size);
  }

 private:
  static constexpr int tile_taps = 9;
  static constexpr Index block_pixels = 64;

  void add_images(Range images, Range own, T* sums, RunningSums<T>& running,
                  T* halo) const override {
    const Pass& pass = sweep_.passes[0];
    const auto add_chunk = [&](Index first, Index count, const T* padded) {
      const Index pixels = count * pass.pixels;
      for (Index pixel = 0; pixel < pixels; pixel += block_pixels) {
        running.next_round();
        for (Index tap = 0; tap < pass.taps.size(); tap += tile_taps) {
          add_tile({pixel, min(pixel + block_pixels, pixels)}, own, tap, padded,
                   p_.y + first * p_.window.output_size(), sums);
        }
      }
    };
    sweep_.for_chunks(images, p_.x, halo, add_chunk);
  }

  SPARKDL_INLINE void add_tile(Range pixels, Range own, Index first_tap, const T* padded,
                               const T* y, T* sums) const {
    const Pass& pass = sweep_.passes[0];
    const Index channels = p_.groups, taps = pass.taps.size();
    const Index* const sources = pass.sources.begin();
    const T* from[tile_taps];
    SPARKDL_UNROLL
    for (int t = 0; t < tile_taps; ++t) {
      from[t] = opaque(padded + pass.taps[min(first_tap + t, taps - 1)]);
    }
    for_vectors<T>(own, [&](Index c, auto access) SPARKDL_LAMBDA {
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
        if (first_tap + t < taps)
          add.finish(products[t], sums + (first_tap + t) * channels, c, access);
      }
      if (first_tap == 0) add.finish(total, sums + taps * channels, c, access);
    });
  }

  const Sweep<T> sweep_;
};

template <class T, Direction direction>
Kernel* choose(const Arguments& arguments) {
  const Problem<T> problem(arguments, direction, shape_of(arguments, "x", 4)[3]);
  require(problem.outputs == 1, "y", "has the wrong number of channels");
  require(!problem.pooled, "pooled", "is not for this kernel");
  if constexpr (sizeof(T) == 4) {
    if (Kernel* kernel = depthwise_3x3(problem)) return kernel;
  }
  if (direction == Direction::weight) return new SweptGradient<T>(problem);
  return new Depthwise<T>(problem);
}

template <Direction direction>
constexpr Entry depthwise(const char* name) {
  return {name, choose<float, direction>, choose<double, direction>};
}

}  // namespace

extern const Entry depthwise_kernels[] = {
    depthwise<Direction::forward>("depthwise_forward"),
    depthwise<Direction::backward>("depthwise_backward"),
    depthwise<Direction::weight>("depthwise_weight_gradient"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
