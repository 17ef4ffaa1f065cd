// Squares of a vector's width are turned in registers, and what is left in smaller squares.
#include "vector/transpose.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

template <int Run, int Side, class V>
SPARKDL_INLINE void turn(V (&square)[Side]) {
  SPARKDL_UNROLL
  for (int i = 0; i < Side; ++i) {
    if (!(i & Run)) swap_runs<Run>(square[i], square[i | Run], Count<Side>{});
  }
  if constexpr (Run > 1) turn<Run / 2>(square);
}

template <int Side, class T>
SPARKDL_INLINE void move_square(T* to, Index to_stride, const T* from, Index from_stride) {
  typename VectorOf<T, Side * sizeof(T)>::type square[Side];
  SPARKDL_UNROLL
  for (int i = 0; i < Side; ++i, from = opaque(from + from_stride)) {
    __builtin_memcpy(&square[i], from, sizeof square[i]);
  }
  turn<Side / 2>(square);
  SPARKDL_UNROLL
  for (int i = 0; i < Side; ++i, to = opaque(to + to_stride)) {
    __builtin_memcpy(to, &square[i], sizeof square[i]);
  }
}

template <int Side, class T>
void by_squares(T* to, Index to_stride, const T* from, Index from_stride, Index rows,
                Index columns) {
  constexpr Index band = 64;  // rows whose cache lines stay open while the columns go by
  const Index tall = rows / Side * Side, wide = columns / Side * Side;
  for (Index first = 0; first < tall; first += band) {
    const Index last = min(first + band, tall);
    for (Index c = 0; c < wide; c += Side) {
      for (Index r = first; r < last; r += Side) {
        T* const target = to + r * to_stride + c;
        const T* const source = from + c * from_stride + r;
        if constexpr (Side == 1) *target = *source;
        else move_square<Side>(target, to_stride, source, from_stride);
      }
    }
  }
  if constexpr (Side > 1) {
    constexpr int smaller = Side > 4 ? Side / 2 : 1;
    if (wide < columns) {
      by_squares<smaller>(to + wide, to_stride, from + wide * from_stride, from_stride, tall,
                          columns - wide);
    }
    if (tall < rows) {
      by_squares<smaller>(to + tall * to_stride, to_stride, from + tall, from_stride, rows - tall,
                          columns);
    }
  }
}

}  // namespace

template <class T>
void transpose(T* to, Index to_stride, const T* from, Index from_stride, Index rows,
               Index columns) {
  if (rows == 1 && from_stride == 1) return void(__builtin_memcpy(to, from, columns * sizeof(T)));
  by_squares<lanes<T>>(to, to_stride, from, from_stride, rows, columns);
}

template void transpose(float*, Index, const float*, Index, Index, Index);
template void transpose(double*, Index, const double*, Index, Index, Index);

}  // namespace sparkdl::SPARKDL_ISA
