// Batch normalisation of x, a (rows, channels) matrix. `stats` is (2, channels): the mean and the
// reciprocal standard deviation that forward used, kept for backward.
//
// Forward may go on to add `addend`, apply a `relu` and cap the result at `ceiling`.
//
// Sums run over blocks of rows in the model's type, and from block to block in float64.
#pragma once

#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {

constexpr Index block_rows = 128;
constexpr int group_rows = 4;  // summed in registers

// How far ahead of a load memory is asked for. The hardware's own guesses stop at each page's end.
constexpr Index prefetch_bytes = 4096;

template <class T, class Access>
SPARKDL_INLINE Vec<T> stream(const T* from, Access access) {
  __builtin_prefetch(reinterpret_cast<const char*>(from) + prefetch_bytes, 0, 2);
  return access.load(from);
}

// The activation at the end. A bound that is not wanted is NaN, which no value is beyond.
template <class T>
struct Bounds {
  T floor, ceiling;

  SPARKDL_INLINE Vec<T> apply(Vec<T> v) const {
    v = v < floor ? splat(floor) : v;
    return v > ceiling ? splat(ceiling) : v;
  }

  SPARKDL_INLINE Vec<T> gradient(Vec<T> v, Vec<T> dy) const {
    return ((v <= floor) | (v >= ceiling)) ? Vec<T>{} : dy;
  }
};

// Both directions have three phases: two sums a channel for each share of the rows, then each
// channel's coefficients, then a pass that applies them. The shares depend on the rows alone.
template <class T>
class ThreePhases : public Kernel {
 protected:
  explicit ThreePhases(const Arguments& arguments)
      : rows_(shape_of(arguments, "x", 2)[0]),
        channels_(shape_of(arguments, "x", 2)[1]),
        x_(dense<const T>(arguments, "x", rows_ * channels_)),
        weight_(optional<const T>(arguments, "weight", channels_)),
        bounds_{T(flag(arguments, "relu") ? 0 : __builtin_nan("")),
                T(number_or(arguments, "ceiling", __builtin_nan("")))} {
    // Phase 1 adds the shares on one thread, so past eight of them each has eight blocks or more.
    items[0] = min(blocks(), 8 * min(max(blocks() / 64, 1), 8)), items[1] = 1, items[2] = rows_;
    grain[2] = ceil_div(4 * flat_block, channels_);
    shared_bytes = (2 * items[0] + 2) * channels_ * sizeof(double);
    own_bytes = 3 * round_up(channels_, lanes<T>) * sizeof(T);
  }

  Index blocks() const { return ceil_div(rows_, block_rows); }

  T scale(Index channel, T reciprocal) const {
    return weight_ ? weight_[channel] * reciprocal : reciprocal;
  }

  T* coefficients(Scratch scratch) const { return static_cast<T*>(scratch.shared); }

  double* sums(Scratch scratch, Index share) const {
    return static_cast<double*>(scratch.shared) + (2 + 2 * share) * channels_;
  }

  double total(Scratch scratch, int which, Index channel) const {
    double sum = 0;
    for (Index share = 0; share < items[0]; ++share) {
      sum += sums(scratch, share)[which * channels_ + channel];
    }
    return sum;
  }

  // `terms(block's offset, offset, channel, access, first, second)` adds a row to two sums;
  // `merge(block, channel, first, second)` then adjusts a block's sums before they are kept.
  template <class Terms, class Merge>
  SPARKDL_INLINE void sum_shares(Range shares, Scratch scratch, Terms terms, Merge merge) const {
    const Index channels = channels_;
    T* const firsts = static_cast<T*>(scratch.own);
    T* const seconds = firsts + round_up(channels, lanes<T>);
    for (Index share = shares.begin; share < shares.end; ++share) {
      const Range own = piece(blocks(), share, items[0]);
      double* const kept = sums(scratch, share);
      fill_zero(kept, 2 * channels);
      for (Index row = own.begin * block_rows; row < own.end * block_rows; row += block_rows) {
        const Range block{row, min(row + block_rows, rows_)};
        const auto add_rows = [&](Index start, int count) SPARKDL_LAMBDA {
          for_vectors<T>(channels, [&](Index c, auto access) SPARKDL_LAMBDA {
            Vec<T> first{}, second{};
            SPARKDL_UNROLL
            for (int r = 0; r < count; ++r) {
              terms(row * channels, opaque((start + r) * channels + c), c, access, first, second);
            }
            store(firsts + c, load(firsts + c) + first);
            store(seconds + c, load(seconds + c) + second);
          });
        };
        fill_zero(firsts, 2 * (seconds - firsts));
        Index r = block.begin;
        for (; r + group_rows <= block.end; r += group_rows) add_rows(r, group_rows);
        for (; r < block.end; ++r) add_rows(r, 1);
        for (Index c = 0; c < channels; ++c) {
          double first = firsts[c], second = seconds[c];
          merge(block, c, first, second);
          kept[c] += first, kept[channels + c] += second;
        }
      }
    }
  }

  const Index rows_, channels_;
  const T *const x_, *const weight_;
  const Bounds<T> bounds_;
};

}  // namespace sparkdl::SPARKDL_ISA
