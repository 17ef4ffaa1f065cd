// A matrix times a vector uses each element once, so the matrix is read where it lies.
#include "vector/matvec.h"

#include "vector/transpose.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// Lanes are the depth. Rows past the last repeat it.
template <class T>
void dot_rows(T* y, const T* x, const T* matrix, Index depth, Index count, Index stride) {
  constexpr int side = lanes<T>;
  for (Index j = 0; j < count; j += side) {
    const T* rows[side];
    SPARKDL_UNROLL
    for (int r = 0; r < side; ++r) rows[r] = matrix + min(j + r, count - 1) * stride;
    Vec<T> sums[side] = {};
    for_vectors<T>(depth, [&](Index k, auto access) SPARKDL_LAMBDA {
      const Vec<T> factor = access.load(x + k);
      SPARKDL_UNROLL
      for (int r = 0; r < side; ++r) sums[r] += access.load(rows[r] + k) * factor;
    });
    const auto add = [](auto a, auto b) SPARKDL_LAMBDA { return a + b; };
    store(y + j, load(y + j) + fold_each<side / 2>(sums, add));
  }
}

// Lanes are the results.
template <int Rows, class T>
SPARKDL_INLINE void add_rows(T* y, const T* x, const T* matrix, Index stride, Index count) {
  Vec<T> factors[Rows];
  SPARKDL_UNROLL
  for (int r = 0; r < Rows; ++r) factors[r] = splat(x[r]);
  for_vectors<T>(count, [&](Index j, auto access) SPARKDL_LAMBDA {
    Vec<T> sum = factors[0] * access.load(matrix + j);
    SPARKDL_UNROLL
    for (int r = 1; r < Rows; ++r) sum += factors[r] * access.load(matrix + r * stride + j);
    store(y + j, load(y + j) + sum);
  });
}

}  // namespace

template <class T>
void multiply_vector(T* y, const T* x, const T* matrix, Index depth, Index depth_stride,
                     Index count, Index stride, bool add) {
  if (!add) fill_zero(y, round_up(count, lanes<T>));
  if (depth_stride == 1) return dot_rows(y, x, matrix, depth, count, stride);
  Index k = 0;
  for (; k + 8 <= depth; k += 8)
    add_rows<8>(y, x + k, matrix + k * depth_stride, depth_stride, count);
  for (; k < depth; ++k) add_rows<1>(y, x + k, matrix + k * depth_stride, depth_stride, count);
}

template void multiply_vector(float*, const float*, const float*, Index, Index, Index, Index, bool);
template void multiply_vector(double*, const double*, const double*, Index, Index, Index, Index,
                              bool);

}  // namespace sparkdl::SPARKDL_ISA
