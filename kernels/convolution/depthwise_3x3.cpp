// Depthwise convolution by a 3 x 3 window of stride 1 or 2. One vector of channels keeps its nine
// weights in registers and slides along a row, reading the images where they lie.
#include "convolution/depthwise.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

using V = Vec<float>;

// Some rows of an image, of which any may be outside it, as are columns past either end.
template <int Count>
struct Rows {
  const float* start[Count];
  Index width, channels;

  // Rows `first`, `first + step`... of the image. `zeros` stands in for those outside.
  SPARKDL_INLINE Rows(const float* image, Index height, Index row_width, Index row_channels,
                      Index first, Index step, const float* zeros)
      : width(row_width), channels(row_channels) {
    SPARKDL_UNROLL
    for (int i = 0; i < Count; ++i, first += step) {
      start[i] = within(first, height) ? image + first * width * channels : zeros;
    }
  }

  // Calls `body(row, value)` down column x, if there is one.
  template <class Access, class Body>
  SPARKDL_INLINE void column(Index x, Index c, Access access, Body body) const {
    if (!within(x, width)) return;
    const Index offset = opaque(x * channels + c);
    SPARKDL_UNROLL
    for (int i = 0; i < Count; ++i) body(i, access.load(start[i] + offset));
  }
};

// A vector of channels steps through a row too sparsely for the hardware to see what comes next. So
// each step asks for a little more of the following rows, in the order in which they lie.
template <int Vectors>
SPARKDL_INLINE void look_ahead(const float*& at) {
  SPARKDL_UNROLL
  for (Index i = 0; i < Vectors * lanes<float>; i += 16) __builtin_prefetch(at + i, 0, 2);
  at += Vectors * lanes<float>;
}

// Phase 0 turns the weights into one row of channels a tap, and phase 1 takes the target's rows.
template <int Stride>
class Slide final : public Kernel {
 public:
  explicit Slide(const Problem<float>& problem) : p_(problem), channels_(p_.groups) {
    const Window& w = p_.window;
    items[0] = 1;
    items[1] = w.images * (p_.backward() ? w.height.input : w.height.output);
    shared_bytes = (9 + max(w.width.input, w.width.output)) * channels_ * sizeof(float);
  }

  void run(int phase, Range rows, Scratch scratch) const override {
    float* const weights = static_cast<float*>(scratch.shared);
    float* const zeros = weights + 9 * channels_;
    if (phase == 0) {
      fill_zero(weights, shared_bytes / sizeof(float));
      return transpose(weights, channels_, p_.weight, 9, 9, channels_);
    }
    for (Index row = rows.begin; row < rows.end; ++row) {
      // Most have no epilogue, as a batch norm follows, and AVX2 has no registers to spare for one.
      if (p_.epilogue.does_nothing()) take_row(row, weights, zeros, {});
      else take_row(row, weights, zeros, p_.epilogue);
    }
  }

 private:
  SPARKDL_INLINE void take_row(Index row, const float* weights, const float* zeros,
                               const Epilogue<float> epilogue) const {
    if (Stride == 2 && p_.backward()) spread_row(row, weights, zeros, epilogue);
    else gather_row(row, weights, zeros, epilogue);
  }

  // Backward with no stride is forward with the taps reversed.
  Axis seen(const Axis& axis) const {
    return p_.backward() ? Axis{axis.output, axis.input, 3, 1, 1, 2 - axis.padding} : axis;
  }

  SPARKDL_INLINE void gather_row(Index row, const float* weights, const float* zeros,
                                 const Epilogue<float> epilogue) const {
    const Axis height = seen(p_.window.height), width = seen(p_.window.width);
    const Index channels = channels_, pitch = width.input * channels;
    const Index top = height.input_of(row % height.output, 0), left = -width.padding;
    const float* const image = p_.source() + row / height.output * height.input * pitch;
    const Rows<3> rows(image, height.input, width.input, channels, top, 1, zeros);
    float* const target = p_.target() + row * width.output * channels;
    const float *next_source = image + (top + 3) * pitch,
                *next_target = target + width.output * channels;
    for_vectors<float>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
      V w[3][3];
      SPARKDL_UNROLL
      for (int tap = 0; tap < 9; ++tap) {
        w[tap / 3][tap % 3] = access.load(weights + (p_.backward() ? 8 - tap : tap) * channels + c);
      }
      V sum{}, next{};  // this result and the one after it, so far
      rows.column(left, c, access, [&](int i, V v) SPARKDL_LAMBDA { sum += v * w[i][0]; });
      if constexpr (Stride == 1) {
        rows.column(left + 1, c, access,
                    [&](int i, V v) SPARKDL_LAMBDA { sum += v * w[i][1], next += v * w[i][0]; });
      }
      for (Index j = 0, x = left + 2; j < width.output; ++j, x += Stride) {
        V fresh{};
        if constexpr (Stride == 2) {
          rows.column(x - 1, c, access, [&](int i, V v) SPARKDL_LAMBDA { sum += v * w[i][1]; });
        }
        rows.column(x, c, access, [&](int i, V v) SPARKDL_LAMBDA {
          sum += v * w[i][2], fresh += v * w[i][0];
          if constexpr (Stride == 1) next += v * w[i][1];
        });
        epilogue.finish(sum, target + j * channels, c, access);
        sum = Stride == 1 ? next : fresh, next = fresh;
        look_ahead<Stride * Stride>(next_source), look_ahead<1>(next_target);
      }
    });
  }

  // Counted from the padding's start, an even row or column meets taps 0 and 2, and an odd one
  // tap 1.
  SPARKDL_INLINE void spread_row(Index row, const float* weights, const float* zeros,
                                 const Epilogue<float> epilogue) const {
    const Axis height = p_.window.height, width = p_.window.width;
    const Index channels = channels_, padded = row % height.input + height.padding;
    const bool odd = padded % 2;
    const Rows<2> rows(p_.y + row / height.input * p_.window.output_size(), height.output,
                       width.output, channels, padded / 2, odd ? height.output : -1, zeros);
    float* const target = p_.x + row * width.input * channels;
    const float* next_target = target + width.input * channels;
    for_vectors<float>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
      V w[2][3], carried{};
      SPARKDL_UNROLL
      for (int tap = 0; tap < 3; ++tap) {
        w[0][tap] = access.load(weights + (3 * odd + tap) * channels + c);
        w[1][tap] = access.load(weights + (6 + tap) * channels + c);
      }
      Index j = width.padding / 2;
      rows.column(j - 1, c, access, [&](int i, V v) SPARKDL_LAMBDA { carried += v * w[i][2]; });
      for (Index x = 2 * j - width.padding; x < width.input; x += 2, ++j) {
        V even = carried, between{};
        carried = V{};
        rows.column(j, c, access, [&](int i, V v) SPARKDL_LAMBDA {
          even += v * w[i][0], between += v * w[i][1], carried += v * w[i][2];
        });
        if (x >= 0) epilogue.finish(even, target + x * channels, c, access);
        if (x + 1 < width.input) epilogue.finish(between, target + (x + 1) * channels, c, access);
        look_ahead<2>(next_target);
      }
    });
  }

  const Problem<float> p_;
  const Index channels_;
};

template <int Stride>
class SlideGradient final : public DepthwiseGradient<float> {
 public:
  explicit SlideGradient(const Problem<float>& problem) : DepthwiseGradient(problem) {
    divide(p_.window.width.input * p_.groups);
  }

 private:
  void add_images(Range images, Range own, float* sums, RunningSums<float>& running,
                  float* zeros) const override {
    const Axis height = p_.window.height, width = p_.window.width;
    const Index channels = p_.groups, pitch = width.input * channels;
    fill_zero(zeros, pitch);
    for (Index row = images.begin * height.output; row < images.end * height.output; ++row) {
      const Index top = height.input_of(row % height.output, 0);
      const float* const image = p_.x + row / height.output * height.input * pitch;
      const Rows<3> rows(image, height.input, width.input, channels, top, 1, zeros);
      const float* const y = p_.y + row * width.output * channels;
      const float *next_x = image + (top + 3) * pitch, *next_y = y + width.output * channels;
      for (Index first = 0; first < width.output; first += short_sum) {
        const Index end = min(first + short_sum, width.output);
        running.next_round();
        for_vectors<float>(own, [&](Index c, auto access) SPARKDL_LAMBDA {
          V products[10] = {};  // the last is the bias's
          for (Index j = first, x = first * Stride - width.padding; j < end; ++j, x += Stride) {
            const V gradient = access.load(y + j * channels + c);
            products[9] += gradient;
            SPARKDL_UNROLL
            for (int tap = 0; tap < 3; ++tap) {
              rows.column(x + tap, c, access, [&](int i, V v) SPARKDL_LAMBDA {
                products[3 * i + tap] += v * gradient;
              });
            }
            look_ahead<Stride * Stride>(next_x), look_ahead<1>(next_y);
          }
          float* to = sums + c;
          SPARKDL_UNROLL
          for (int tap = 0; tap < 10; ++tap, to = opaque(to + channels)) {
            access.store(to, access.load(to) + products[tap]);
          }
        });
      }
    }
  }
};

template <int Stride>
Kernel* slide(const Problem<float>& p) {
  if (p.direction == Direction::weight) return new SlideGradient<Stride>(p);
  return new Slide<Stride>(p);
}

}  // namespace

Kernel* depthwise_3x3(const Problem<float>& p) {
  return p.is_square(3, 1) ? slide<1>(p) : p.is_square(3, 2) ? slide<2>(p) : nullptr;
}

}  // namespace sparkdl::SPARKDL_ISA
