#pragma once

#include "vector/simd.h"

#if defined(__clang__)
#define SPARKDL_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SPARKDL_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, decltype(a < b){__VA_ARGS__})
#endif

namespace sparkdl::SPARKDL_ISA {

// Count<3> derives from Count<0, 0, 1, 2>.
template <int Left, int... Lane>
struct Count : Count<Left - 1, Left - 1, Lane...> {};
template <int... Lane>
struct Count<0, Lane...> {};

// Swaps the odd runs of `Run` lanes in `a` with the even ones in `b`.
template <int Run, class V, int... Lane>
SPARKDL_INLINE void swap_runs(V& a, V& b, Count<0, Lane...>) {
  constexpr int side = sizeof...(Lane);
  const V low = SPARKDL_SHUFFLE(a, b, (Lane & Run ? side + Lane - Run : Lane)...);
  b = SPARKDL_SHUFFLE(a, b, (Lane & Run ? side + Lane : Lane + Run)...);
  a = low;
}

// Of `2 * Run` vectors, as many as each has lanes: lane i of the result combines those of vector i.
template <int Run, class V, class Combine>
SPARKDL_INLINE V fold_each(const V* vectors, Combine combine) {
  if constexpr (Run == 0) {
    return *vectors;
  } else {
    V a = fold_each<Run / 2>(vectors, combine), b = fold_each<Run / 2>(vectors + Run, combine);
    swap_runs<Run>(a, b, Count<sizeof a / sizeof a[0]>{});
    return combine(a, b);
  }
}

// to[r * to_stride + c] = from[c * from_stride + r]
template <class T>
void transpose(T* to, Index to_stride, const T* from, Index from_stride, Index rows, Index columns);

}  // namespace sparkdl::SPARKDL_ISA
