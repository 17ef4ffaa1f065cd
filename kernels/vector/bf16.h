// The product of tile.h with both factors rounded to bfloat16, and sums in float32.
//
// Two neighbours in the depth share a 32-bit word, so the tiles read the rounded factors as they do
// floats, at half the depth. AVX512-BF16 adds a word's two products in one instruction. Elsewhere
// that is emulated, slowly, for the tests.
#pragma once

#include "vector/tile.h"

namespace sparkdl::SPARKDL_ISA {

// A smaller product loses more by the rounding than it gains.
constexpr bool rounding_pays(Index rows, Index depth, Index columns) {
  return rows >= 16 && depth >= 32 && columns >= 32;
}

// Rounds what `pack` has left, in place.
void round_panels(float* packed, Index depth, Index columns);

Index rounding_bytes(Index depth);

// `b` has been through `round_panels`. `a` is rounded into `scratch`, a band of rows at a time.
void multiply_rounded(const Product<float>& product, void* scratch);

// Only float32 is rounded. These let a kernel be written once for both types.
inline void round_panels(double*, Index, Index) {}
inline void multiply_rounded(const Product<double>&, void*) {}

}  // namespace sparkdl::SPARKDL_ISA
