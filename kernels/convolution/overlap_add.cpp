// Backward into few channels, which would leave most lanes of the direct method empty.
//
// Here lanes are a whole window: one product gives what each pixel of y adds to every tap and
// channel, and these patches are then added into x where they overlap.
#include "convolution/problem.h"
#include "vector/tile.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

constexpr Index piece_width = 4;  // patches are added in short vectors, since their rows are short
using Piece = VectorOf<float, piece_width * sizeof(float)>::type;

Index patch_row(const Problem<float>& p) {
  return round_up(p.window.width.taps * p.inputs, piece_width);
}

Index patch_size(const Problem<float>& p) {
  return round_up(p.window.height.taps * patch_row(p), lanes<float>);
}

// The padded image's size along an axis.
Index extent(const Axis& axis) {
  return axis.padding + max(axis.input, axis.input_of(axis.output - 1, axis.taps - 1) + 1);
}

// Phase 0 packs the weights. Phase 1 sums each image on a canvas that includes its padding.
class OverlapAdd final : public Kernel {
 public:
  explicit OverlapAdd(const Problem<float>& problem)
      : p_(problem),
        patch_(patch_size(p_)),
        pitch_(round_up(checked_product(extent(p_.window.width), p_.inputs) + piece_width,
                        lanes<float>)),
        canvas_size_(checked_product(extent(p_.window.height), pitch_)),
        band_(min(p_.window.height.output, max(8, 4096 / patch_ / p_.window.width.output))) {
    const Index pixels = band_ * p_.window.width.output;
    count_by(y_rows_, pixels, p_.outputs);
    count_by(patch_rows_, pixels, patch_);
    count_by(depth_, p_.outputs, 1);
    items[0] = 1, items[1] = p_.window.images;
    shared_bytes = (checked_product(2 * p_.outputs, patch_) + pitch_) * sizeof(float);
    own_bytes = (canvas_size_ + checked_product(pixels, patch_)) * sizeof(float);
  }

  void run(int phase, Range images, Scratch scratch) const override {
    float* const blank = static_cast<float*>(scratch.shared);
    float* const packed = blank + pitch_;
    if (phase == 0) return prepare(blank, packed);
    float *const canvas = static_cast<float*>(scratch.own), *const patches = canvas + canvas_size_;
    const Index height = p_.window.height.output, width = p_.window.width.output;
    for (Index image = images.begin; image < images.end; ++image) {
      for (Index row = 0; row < canvas_size_; row += pitch_) {
        for (Index i = 0; i < pitch_; i += lanes<float>) store(canvas + row + i, load(blank + i));
      }
      for (Index row = 0; row < height; row += band_) {
        const Index rows = min(band_, height - row);
        multiply<float>({p_.y + (image * height + row) * width * p_.outputs,
                         y_rows_.begin(),
                         depth_.begin(),
                         packed,
                         patches,
                         patch_rows_.begin(),
                         rows * width,
                         p_.outputs,
                         patch_,
                         {}});
        add_patches(patches, rows, canvas + row * p_.window.height.stride * pitch_);
      }
      crop(canvas, p_.x + image * p_.window.input_size());
    }
  }

 private:
  // `blank` is a row of the canvas before any patch: the bias, pixel after pixel.
  void prepare(float* blank, float* packed) const {
    const float* const bias = p_.epilogue.bias;
    for (Index i = 0; i < pitch_; ++i) blank[i] = bias ? bias[i % p_.inputs] : 0;
    float* const matrix = packed + p_.outputs * patch_;
    const Index across = p_.window.width.taps;
    fill_zero(matrix, p_.outputs * patch_);
    for (Index output = 0; output < p_.outputs; ++output) {
      for (Index row = 0; row < p_.window.height.taps; ++row) {
        transpose(matrix + output * patch_ + row * patch_row(p_), p_.inputs,
                  p_.weight + output * p_.filter() + row * across, p_.taps, across, p_.inputs);
      }
    }
    pack(packed, matrix, p_.outputs, patch_, patch_, 1);
  }

  // Column by column, so that a load seldom overlaps a store that is still on its way.
  void add_patches(const float* patches, Index rows, float* canvas) const {
    const Axis height = p_.window.height, width = p_.window.width;
    const Index length = patch_row(p_), from_step = width.output * patch_;
    const Index to_step = height.stride * pitch_;
    for (Index j = 0; j < width.output; ++j) {
      for (Index tap = 0; tap < height.taps; ++tap) {
        const float* const patch = patches + j * patch_ + tap * length;
        float* const start = canvas + tap * height.dilation * pitch_ + j * width.stride * p_.inputs;
        for (Index n = 0; n < length; n += piece_width) {
          _Pragma("GCC unroll 2")
          for (Index i = 0; i < rows; ++i) {
            Piece sum, term;
            __builtin_memcpy(&sum, start + i * to_step + n, sizeof sum);
            __builtin_memcpy(&term, patch + i * from_step + n, sizeof term);
            sum += term;
            __builtin_memcpy(start + i * to_step + n, &sum, sizeof sum);
          }
        }
      }
    }
  }

  void crop(const float* canvas, float* x) const {
    const Axis height = p_.window.height, width = p_.window.width;
    const Index length = width.input * p_.inputs;
    Epilogue<float> epilogue = p_.epilogue;
    epilogue.bias = nullptr;
    canvas += height.padding * pitch_ + width.padding * p_.inputs;
    for (Index row = 0; row < height.input; ++row, canvas += pitch_, x += length) {
      for_vectors<float>(length, [&](Index i, auto access) SPARKDL_LAMBDA {
        epilogue.finish(access.load(canvas + i), x, i, access);
      });
    }
  }

  const Problem<float> p_;
  const Index patch_, pitch_, canvas_size_;
  const Index band_;  // rows of y at a time
  Table<Index> y_rows_, patch_rows_, depth_;
};

}  // namespace

Kernel* overlap_add(const Problem<float>& p) {
  if (!p.backward() || p.groups != 1 || p.window.width.dilation != 1) return nullptr;
  const Axis &height = p.window.height, &width = p.window.width;
  const double patch = patch_size(p);
  const double cost =
      (patch / lanes<float> * p.outputs + 2 * patch / piece_width) * height.output * width.output;
  // The direct method also multiplies the zeros around y, so its work follows the pixels of x.
  const double direct = 1.0 * height.input * width.input / height.stride / width.stride * p.taps *
                        p.outputs * ceil_div(p.inputs, lanes<float>);
  return cost < 0.8 * direct ? new OverlapAdd(p) : nullptr;
}

}  // namespace sparkdl::SPARKDL_ISA
