// The register tile behind products of unsigned bytes `a` and signed bytes `b`, summed in int32.
//
// `b` is packed in one way for every instruction set: as (columns / 16, depth / 4, 16, 4). Without
// VNNI, x86 adds two neighbouring products in 16 bits, which saturate. So the sum of `b` at depths
// 2 i and 2 i + 1 must lie within -128 to 128, and then every path gives the exact sums.
#pragma once

#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

constexpr Index group_columns = 16, quad = 4;
constexpr Index deepest_int8 = 1 << 16;  // 255 * 128 times this fits in int32

constexpr Index int8_tile_columns = 64;
constexpr Index int8_tile_rows = SPARKDL_REGISTERS == 32 ? 6 : 4;

struct Int8Tile {
  const std::uint8_t* a;
  Index a_pitch;
  const std::int8_t* b;  // the first of the groups
  Index rows, quads, groups;
  std::int32_t* sums;  // in rows of `int8_tile_columns`
};

using Int8Multiply = void (*)(const Int8Tile&);

// The fastest that this processor runs, or without `vnni` the one for processors that lack it.
Int8Multiply int8_multiply(bool vnni);

}  // namespace sparkdl::SPARKDL_ISA
