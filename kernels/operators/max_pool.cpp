// Max pooling of channels-last images. `winner` has the output's shape and holds the number of the
// tap that gave each maximum: the first, on a tie.
#include "vector/window.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

inline Window pooling_window(const Arguments& arguments) {
  const Window window(arguments, "x", "y");
  require(window.inputs == window.outputs, "y", "has the wrong number of channels");
  require(window.taps() <= 1 << 24, "size", "has more taps than a float32 can number");
  return window;
}

// The commonest pooling, whose windows need no clipping.
inline bool halves(const Axis& axis) {
  return axis.taps == 2 && axis.stride == 2 && axis.dilation == 1 && axis.padding == 0 &&
         2 * axis.output <= axis.input;
}

// Calls `body(output offset, taps)` for each output pixel of an image, where `taps(visit)` calls
// `visit(input offset, tap number)` for the taps inside the image.
template <class Body>
SPARKDL_INLINE void for_windows(const Window window, Body body) {
  const Axis height = window.height, width = window.width;
  const Index channels = window.inputs;
  if (halves(height) && halves(width)) {
    const Index pitch = width.input * channels;
    for (Index i = 0; i < height.output; ++i) {
      for (Index j = 0; j < width.output; ++j) {
        const Index corner = 2 * (i * pitch + j * channels);
        body((i * width.output + j) * channels, [&](auto visit) SPARKDL_LAMBDA {
          visit(corner, 0), visit(corner + channels, 1);
          visit(corner + pitch, 2), visit(corner + pitch + channels, 3);
        });
      }
    }
    return;
  }
  for (Index i = 0; i < height.output; ++i) {
    const Range rows = height.inside(i);
    for (Index j = 0; j < width.output; ++j) {
      const Range columns = width.inside(j);
      body((i * width.output + j) * channels, [&](auto visit) SPARKDL_LAMBDA {
        for (Index r = rows.begin; r < rows.end; ++r) {
          const Index row = height.input_of(i, r) * width.input;
          for (Index c = columns.begin; c < columns.end; ++c) {
            visit((row + width.input_of(j, c)) * channels, r * width.taps + c);
          }
        }
      });
    }
  }
}

template <class T>
class MaxPool final : public Kernel {
 public:
  explicit MaxPool(const Arguments& arguments)
      : window_(pooling_window(arguments)),
        x_(dense<const T>(arguments, "x", window_.images * window_.input_size())),
        y_(dense<T>(arguments, "y", window_.images * window_.output_size())),
        winner_(optional<T>(arguments, "winner", window_.images * window_.output_size())),
        relu_(flag(arguments, "relu")) {
    items[0] = window_.images;
  }

  void run(int, Range images, Scratch) const override {
    // A relu after the pooling is one more candidate, zero, to which no gradient flows.
    const Vec<T> least = splat<T>(relu_ ? 0 : -__builtin_inf());
    const Index channels = window_.inputs;
    for (Index image = images.begin; image < images.end; ++image) {
      const T* const x = x_ + image * window_.input_size();
      T* const y = y_ + image * window_.output_size();
      T* const winners = winner_ ? winner_ + image * window_.output_size() : nullptr;
      for_windows(window_, [&](Index pixel, auto taps) SPARKDL_LAMBDA {
        for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
          Vec<T> best = least, winner = splat<T>(-1);
          taps([&](Index offset, Index tap) SPARKDL_LAMBDA {
            const Vec<T> candidate = access.load(x + offset + c);
            const auto wins = (candidate > best) | (candidate != candidate);
            best = wins ? candidate : best;
            winner = wins ? splat<T>(tap) : winner;
          });
          access.store(y + pixel + c, best);
          if (winners) access.store(winners + pixel + c, winner);
        });
      });
    }
  }

 private:
  const Window window_;
  const T* const x_;
  T *const y_, *const winner_;
  const bool relu_;
};

// Reads the output's gradient from `y` and writes the input's to `x`.
template <class T>
class MaxPoolBackward final : public Kernel {
 public:
  explicit MaxPoolBackward(const Arguments& arguments)
      : window_(pooling_window(arguments)),
        x_(dense<T>(arguments, "x", window_.images * window_.input_size())),
        y_(dense<const T>(arguments, "y", window_.images * window_.output_size())),
        winner_(dense<const T>(arguments, "winner", window_.images * window_.output_size())) {
    items[0] = window_.images;
  }

  void run(int, Range images, Scratch) const override {
    const bool overlapping = overlaps(window_.height) || overlaps(window_.width);
    const bool covering = covers(window_.height) && covers(window_.width);
    const Index channels = window_.inputs;
    for (Index image = images.begin; image < images.end; ++image) {
      T* const x = x_ + image * window_.input_size();
      const T* const y = y_ + image * window_.output_size();
      const T* const winners = winner_ + image * window_.output_size();
      if (!covering) fill_zero(x, window_.input_size());
      for_windows(window_, [&](Index pixel, auto taps) SPARKDL_LAMBDA {
        for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
          const Vec<T> gradient = access.load(y + pixel + c);
          const Vec<T> winner = access.load(winners + pixel + c);
          taps([&](Index offset, Index tap) SPARKDL_LAMBDA {
            Vec<T> share = winner == static_cast<T>(tap) ? gradient : Vec<T>{};
            if (overlapping) share += access.load(x + offset + c);
            access.store(x + offset + c, share);
          });
        });
      });
    }
  }

 private:
  static bool overlaps(const Axis& axis) { return (axis.taps - 1) * axis.dilation >= axis.stride; }

  // Whether every input lies in exactly one window.
  static bool covers(const Axis& axis) {
    return axis.dilation == 1 && axis.taps == axis.stride &&
           axis.input_of(axis.output, 0) >= axis.input;
  }

  const Window window_;
  T* const x_;
  const T *const y_, *const winner_;
};

}  // namespace

extern const Entry max_pool_kernels[] = {
    entry<MaxPool>("max_pool"),
    entry<MaxPoolBackward>("max_pool_backward"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
