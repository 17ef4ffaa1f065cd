// The plain sum, as a matrix product whose rows are pixels and whose depth is the window.
#include "convolution/filters.h"
#include "vector/bf16.h"
#include "vector/pooling.h"
#include "vector/sweep.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// Phase 0 packs the weights and phase 1 sweeps the images.
template <class T>
class Direct final : public Kernel {
 public:
  explicit Direct(const Problem<T>& problem)
      : p_(problem),
        sweep_(p_.window, p_.backward(), p_.threads),
        unpooled_size_(p_.pooled ? round_up(sweep_.chunk * sweep_.target_size, lanes<T>) : 0),
        rounded_(p_.bf16 &&
                 rounding_pays(p_.pixels(), p_.taps * p_.reads(), p_.writes())),
        band_size_(rounded_ ? rounding_bytes(p_.taps * p_.reads()) / sizeof(T) : 0) {
    depths_.reserve(sweep_.passes.size());
    for (const Pass& pass : sweep_.passes) pass.spread_taps(depths_.append(), p_.reads());
    items[0] = p_.groups * ceil_div(p_.writes(), panel_width<T>);
    items[1] = sweep_.images, grain[1] = sweep_.chunk;
    shared_bytes = p_.groups * packed_group() * sizeof(T);
    const Index staged = staged_channels(p_.taps) * p_.taps * panel_width<T>;
    own_bytes = max(band_size_ + unpooled_size_ + sweep_.halo_size, staged) * sizeof(T);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    T* const packed = static_cast<T*>(scratch.shared);
    if (phase == 0) {
      for (Index panel = range.begin; panel < range.end; ++panel) {
        pack_panel(packed, panel, static_cast<T*>(scratch.own));
      }
      return;
    }
    T *const band = static_cast<T*>(scratch.own), *const own = band + band_size_;
    const auto take_chunk = [&](Index first, Index count, const T* padded) {
      if (p_.pooled) convolve_and_pool(padded, {first, first + count}, packed, own, band);
      else convolve(padded, {first, first + count}, packed, band);
    };
    sweep_.for_chunks(range, p_.source(), own + unpooled_size_, take_chunk);
  }

 private:
  // Each group's passes lie one after another, and every tap is in one pass at most.
  Index packed_group() const { return packed_size<T>(p_.taps * p_.reads(), p_.writes()); }

  void pack_panel(T* packed, Index panel, T* staged) const {
    const Index reads = p_.reads(), writes = p_.writes();
    const Index panels = ceil_div(writes, panel_width<T>);
    const Index group = panel / panels, first = panel % panels * panel_width<T>;
    const Index count = min(panel_width<T>, writes - first), width = round_up(count, lanes<T>);
    packed += group * packed_group();
    for_filters(p_, group, {0, reads}, {first, first + count}, staged, width,
                [&](Index read, const T* rows) SPARKDL_LAMBDA {
                  T* start = packed;
                  for (const Pass& pass : sweep_.passes) {
                    const Index depth = pass.taps.size() * reads;
                    T* to = start + first * depth + read * width;
                    for (Index tap : pass.tap_numbers) {
                      for (Index n = 0; n < width; n += lanes<T>)
                        store(to + n, load(rows + tap * width + n));
                      to += reads * width;
                    }
                    start += packed_size<T>(depth, writes);
                  }
                });
    for (const Pass& pass : sweep_.passes) {
      const Index depth = pass.taps.size() * reads;
      if (rounded_) round_panels(packed + first * depth, depth, count);
      packed += packed_size<T>(depth, writes);
    }
  }

  Lookahead lookahead(Range some) const {
    Lookahead ahead((some.end - some.begin) * sweep_.target_size / sweep_.target_channels *
                    items[0]);
    if (p_.groups == 1) ahead.want(p_.source(), sweep_.next_source(some, band_rows));
    return ahead;
  }

  void convolve(const T* padded, Range some, const T* packed, T* band) const {
    Lookahead ahead = lookahead(some);
    if (p_.groups == 1) {
      const Range next = sweep_.next_target(some, band_rows);
      ahead.want(p_.target(), next);
      p_.epilogue.also_reads(p_.target(), [&](const T* other) { ahead.want(other, next); });
    }
    multiply_chunk(padded, some.end - some.begin, packed,
                   p_.target() + some.begin * sweep_.target_size, p_.epilogue, ahead, band);
  }

  void convolve_and_pool(const T* padded, Range some, const T* packed, T* unpooled,
                         T* band) const {
    const Index images = some.end - some.begin, size = p_.pooling.output_size();
    const Range written{some.begin * size, some.end * size};
    Lookahead ahead = lookahead(some);
    ahead.want(p_.y, written);
    if (p_.winner) ahead.want(p_.winner, written);
    multiply_chunk(padded, images, packed, unpooled, {p_.epilogue.bias}, ahead, band);
    max_pool(p_.pooling, images, unpooled, p_.y + written.begin,
             p_.winner ? p_.winner + written.begin : nullptr, p_.epilogue.relu);
  }

  void multiply_chunk(const T* padded, Index images, const T* packed, T* target,
                      const Epilogue<T>& epilogue, Lookahead& ahead, T* band) const {
    const Index reads = p_.reads(), writes = p_.writes();
    for (Index group = 0; group < p_.groups; ++group) {
      const T* weights = packed + group * packed_group();
      for (Index i = 0; i < depths_.size(); ++i) {
        const Pass& pass = sweep_.passes[i];
        const Product<T> product{padded + group * reads, pass.sources.begin(), depths_[i].begin(),
                                 weights, target + group * writes, pass.targets.begin(),
                                 images * pass.pixels, depths_[i].size(), writes,
                                 epilogue.from_column(group * writes), &ahead};
        if (rounded_) multiply_rounded(product, band);
        else multiply(product);
        weights += packed_size<T>(depths_[i].size(), writes);
      }
    }
  }

  const Problem<T> p_;
  const Sweep<T> sweep_;
  const Index unpooled_size_;
  const bool rounded_;
  const Index band_size_;
  Table<Table<Index>> depths_;  // one a pass
};

}  // namespace

template <class T>
Kernel* direct(const Problem<T>& problem) {
  return new Direct<T>(problem);
}

template Kernel* direct(const Problem<float>&);
template Kernel* direct(const Problem<double>&);

}  // namespace sparkdl::SPARKDL_ISA
