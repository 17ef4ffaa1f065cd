#pragma once

#include "vector/simd.h"

#if defined(__clang__)
#define SPARKDL_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SPARKDL_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, decltype(a < b){__VA_ARGS__})
#endif

namespace sparkdl::SPARKDL_ISA {

// to[r * to_stride + c] = from[c * from_stride + r], in blocks of four by four.
template <class T>
void transpose(T* to, Index to_stride, const T* from, Index from_stride, Index rows,
               Index columns) {
  using Four = typename VectorOf<T, 4 * sizeof(T)>::type;
  if (rows == 1 && from_stride == 1) return void(__builtin_memcpy(to, from, columns * sizeof(T)));
  constexpr Index band = 64;  // rows whose cache lines stay open while the columns go by
  for (Index first = 0; first < rows; first += band) {
    const Index last = min(first + band, rows);
    Index c = 0;
    for (; c + 4 <= columns; c += 4) {
      Index r = first;
      for (; r + 4 <= last; r += 4) {
        Four in[4];
        SPARKDL_UNROLL
        for (int i = 0; i < 4; ++i) {
          __builtin_memcpy(&in[i], from + (c + i) * from_stride + r, sizeof(Four));
        }
        const Four low01 = SPARKDL_SHUFFLE(in[0], in[1], 0, 4, 1, 5);
        const Four low23 = SPARKDL_SHUFFLE(in[2], in[3], 0, 4, 1, 5);
        const Four high01 = SPARKDL_SHUFFLE(in[0], in[1], 2, 6, 3, 7);
        const Four high23 = SPARKDL_SHUFFLE(in[2], in[3], 2, 6, 3, 7);
        const Four out[4] = {
            SPARKDL_SHUFFLE(low01, low23, 0, 1, 4, 5), SPARKDL_SHUFFLE(low01, low23, 2, 3, 6, 7),
            SPARKDL_SHUFFLE(high01, high23, 0, 1, 4, 5), SPARKDL_SHUFFLE(high01, high23, 2, 3, 6, 7)};
        SPARKDL_UNROLL
        for (int i = 0; i < 4; ++i) {
          __builtin_memcpy(to + (r + i) * to_stride + c, &out[i], sizeof(Four));
        }
      }
      for (; r < last; ++r) {
        for (int i = 0; i < 4; ++i) to[r * to_stride + c + i] = from[(c + i) * from_stride + r];
      }
    }
    for (; c < columns; ++c) {
      for (Index r = first; r < last; ++r) to[r * to_stride + c] = from[c * from_stride + r];
    }
  }
}

}  // namespace sparkdl::SPARKDL_ISA
