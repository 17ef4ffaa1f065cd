// A convolution in either direction, as tables of offsets.
//
// A sweep reads source images and writes target images: input to output going forward, output to
// input going backward. A few source images at a time are copied into a halo of zeros, after which
// target pixel p is a weighted sum of halo[sources[p] + taps[t]] with no test for the border.
//
// Going backward under a stride, target pixels differ in which taps reach them. Those that share
// their taps form one pass, so nothing is multiplied by a zero that the stride put there.
#pragma once

#include "vector/window.h"

namespace sparkdl::SPARKDL_ISA {

// One axis of a sweep.
struct Line {
  Axis axis;
  bool backward;

  Index source() const { return backward ? axis.output : axis.input; }
  Index target() const { return backward ? axis.input : axis.output; }
  Index source_step() const { return backward ? 1 : axis.stride; }
  Index target_step() const { return backward ? axis.stride : 1; }
  Index passes() const { return min(target_step(), target()); }
  Index pixels(Index pass) const { return ceil_div(target() - pass, target_step()); }

  // The halo's size, and where the source starts in it.
  Index lead() const {
    if (!backward) return axis.padding;
    return max(0, -floor_div(axis.padding - (axis.taps - 1) * axis.dilation, axis.stride));
  }
  Index extent() const {
    const Index last = backward ? (axis.input - 1 + axis.padding) / axis.stride
                                : axis.input_of(axis.output - 1, axis.taps - 1);
    return lead() + max(last + 1, source());
  }

  // Where in the halo the pass's first pixel meets `tap`, or -1 if the tap is not in the pass.
  Index meets(Index pass, Index tap) const {
    if (!backward) return tap * axis.dilation;
    const Index distance = pass + axis.padding - tap * axis.dilation;
    return distance % axis.stride ? -1 : distance / axis.stride + lead();
  }
};

struct Pass {
  Table<Index> sources, targets;  // of each pixel in a chunk, image by image
  Table<Index> taps;              // offsets in the halo
  Table<Index> tap_numbers;       // positions in the filter
  Index pixels;                   // of one image

  // The taps' offsets, each followed through `channels` channels.
  void spread_taps(Table<Index>& offsets, Index channels) const {
    offsets.reserve(taps.size() * channels);
    for (Index tap : taps) {
      for (Index channel = 0; channel < channels; ++channel) offsets.append() = tap + channel;
    }
  }
};

template <class T>
class Sweep {
 public:
  // A chunk is one of `parts` even parts of the batch at most.
  Sweep(const Window& window, bool backward, Index parts = 1)
      : images(window.images),
        source_channels(backward ? window.outputs : window.inputs),
        target_channels(backward ? window.inputs : window.outputs),
        source_size(backward ? window.output_size() : window.input_size()),
        target_size(backward ? window.input_size() : window.output_size()),
        y_{window.height, backward},
        x_{window.width, backward},
        halo_row_(checked_product(x_.extent(), source_channels)),
        halo_image_(checked_product(y_.extent(), halo_row_)) {
    constexpr Index cached_bytes = 96 << 10, enough_pixels = 192;
    const Index fitting = cached_bytes / sizeof(T) / max(halo_image_, target_size);
    const Index needed = ceil_div(enough_pixels, y_.pixels(0) * x_.pixels(0));
    chunk = min(max(fitting, needed), ceil_div(images, parts));
    halo_size = halo_image_ == source_size ? 0 : checked_product(chunk, halo_image_);
    passes.reserve(y_.passes() * x_.passes());
    for (Index py = 0; py < y_.passes(); ++py) {
      for (Index px = 0; px < x_.passes(); ++px) plan(passes.append(), py, px);
    }
  }

  // Calls `body(first, count, padded)` for each chunk of the images in `range`.
  template <class Body>
  SPARKDL_INLINE void for_chunks(Range range, const T* source, T* halo, Body body) const {
    fill_zero(halo, min(halo_size, (range.end - range.begin) * halo_image_));
    for (Index first = range.begin; first < range.end; first += chunk) {
      const Index count = min(chunk, range.end - first);
      const T* const start = source + first * source_size;
      if (halo_size) surround(start, count, halo);
      body(first, count, halo_size ? halo : start);
    }
  }

  // What to prefetch while a chunk is at work. A source that is read in place is needed `pixels`
  // ahead; one that is copied is needed a chunk ahead, if the cache holds that much.
  Range next_source(Range some, Index pixels) const {
    const Index lead = halo_size ? chunk * source_size : pixels * source_size / passes[0].pixels;
    return ahead_by(passes.size() > 1 ? chunk * source_size : lead, some, source_size);
  }

  Range next_target(Range some, Index pixels) const {
    return ahead_by(passes.size() > 1 ? chunk * target_size : pixels * target_channels, some, target_size);
  }

  const Index images, source_channels, target_channels, source_size, target_size;
  Index chunk;      // images at a time
  Index halo_size;  // elements of scratch; none when the source needs no padding
  Table<Pass> passes;

 private:
  static Range ahead_by(Index lead, Range some, Index size) {
    if (lead * sizeof(T) > 384 << 10) return {};
    return {some.begin * size + lead, some.end * size + lead};
  }

  void plan(Pass& pass, Index py, Index px) const {
    const Index rows = y_.pixels(py), columns = x_.pixels(px);
    pass.pixels = rows * columns;
    pass.sources.reserve(chunk * pass.pixels);
    pass.targets.reserve(chunk * pass.pixels);
    for (Index image = 0; image < chunk; ++image) {
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < columns; ++j) {
          const Index y = py + i * y_.target_step(), x = px + j * x_.target_step();
          pass.targets.append() = image * target_size + (y * x_.target() + x) * target_channels;
          pass.sources.append() = image * halo_image_ + i * y_.source_step() * halo_row_ +
                                  j * x_.source_step() * source_channels;
        }
      }
    }
    Index taps = 0;
    for_taps(py, px, [&](Index, Index) { ++taps; });
    pass.taps.reserve(taps);
    pass.tap_numbers.reserve(taps);
    for_taps(py, px, [&](Index number, Index offset) {
      pass.tap_numbers.append() = number;
      pass.taps.append() = offset;
    });
  }

  template <class Body>
  void for_taps(Index py, Index px, Body body) const {
    for (Index ty = 0; ty < y_.axis.taps; ++ty) {
      const Index y = y_.meets(py, ty);
      for (Index tx = 0; y >= 0 && tx < x_.axis.taps; ++tx) {
        const Index x = x_.meets(px, tx);
        if (x >= 0) body(ty * x_.axis.taps + tx, y * halo_row_ + x * source_channels);
      }
    }
  }

  void surround(const T* source, Index count, T* halo) const {
    const Index row = x_.source() * source_channels, rows = y_.source();
    halo += y_.lead() * halo_row_ + x_.lead() * source_channels;
    for (Index image = 0; image < count; ++image, halo += halo_image_) {
      for (Index y = 0; y < rows; ++y, source += row) {
        __builtin_memcpy(halo + y * halo_row_, source, row * sizeof(T));
      }
    }
  }

  const Line y_, x_;
  const Index halo_row_, halo_image_;
};

}  // namespace sparkdl::SPARKDL_ISA
