// The geometry of a window that slides over channels-last images.
#pragma once

#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {

// Output o and tap t meet input o * stride + t * dilation - padding. Whatever lies outside the
// input is padding, so the output's size says how much of it there is on the far side.
struct Axis {
  Index input, output, taps, stride, dilation, padding;

  Index input_of(Index o, Index tap) const { return o * stride + tap * dilation - padding; }

  // The taps of output `o` that fall inside the input.
  Range inside(Index o) const {
    const Index start = input_of(o, 0);
    if (start >= 0 && input_of(o, taps - 1) < input) return {0, taps};
    return {max(0, -floor_div(start, dilation)),
            min(taps, floor_div(input - 1 - start, dilation) + 1)};
  }
};

struct Window {
  Index images, inputs, outputs;  // the last two are channels
  Axis height, width;

  // `x` and `y` name the (images, height, width, channels) arrays on either side of the window.
  Window(const Arguments& arguments, const char* x, const char* y) {
    const Index* in = shape_of(arguments, x, 4);
    const Index* out = shape_of(arguments, y, 4);
    require(in[0] == out[0], y, "has the wrong number of images");
    const auto axis = [&](int i) {
      return Axis{in[i + 1],
                  out[i + 1],
                  integer(arguments, "size", i, 1),
                  integer(arguments, "stride", i, 1),
                  integer(arguments, "dilation", i, 1),
                  integer(arguments, "padding", i, 0)};
    };
    images = in[0], inputs = in[3], outputs = out[3], height = axis(0), width = axis(1);
  }

  Index taps() const { return checked_product(height.taps, width.taps); }
  Index input_size() const { return height.input * width.input * inputs; }
  Index output_size() const { return height.output * width.output * outputs; }
};

}  // namespace sparkdl::SPARKDL_ISA
