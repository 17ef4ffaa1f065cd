#pragma once

#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

// y[j] = sum over k of x[k] * matrix[k * depth_stride + j * stride], where one stride is 1.
// With `add` it is added to what y holds. y has room for whole vectors.
template <class T>
void multiply_vector(T* y, const T* x, const T* matrix, Index depth, Index depth_stride,
                     Index count, Index stride, bool add);

}  // namespace sparkdl::SPARKDL_ISA
