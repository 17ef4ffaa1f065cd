// The two steps of a reduction: within a block, and from block to block in float64.
#pragma once

#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

enum class Reduction { store, sum, max, min };

// out[i][k] = the reduction over j of from[i][j][k], for a shape of (outer, count, inner).
template <class T>
void reduce_block(Reduction reduction, T* out, const T* from, Index outer, Index count,
                  Index inner);

// Takes `values` into `totals`, which with `first` hold nothing yet.
template <class T>
void accumulate(Reduction reduction, double* totals, const T* values, Index count, bool first);

}  // namespace sparkdl::SPARKDL_ISA
