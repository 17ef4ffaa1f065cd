#include "vector/tile.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// Rows `first` to `first + Rows` of one panel. Rows past the last repeat it.
template <class T, bool Pairs, int Rows, int Vectors>
SPARKDL_INLINE void tile(const Product<T>& p, Index first) {
  // `tiles` leaves no tile of five or six rows short.
  const auto height = [&]() SPARKDL_LAMBDA {
    return Rows == 5 || Rows == 6 ? Rows : min(Rows, p.rows - first);
  };
  Index count = height();
  if (p.ahead) p.ahead->advance(count);
  const T* a[Rows];
  Vec<T> sums[Rows][Vectors];
  SPARKDL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    a[r] = opaque(p.a + p.a_rows[first + min(r, count - 1)]);
    SPARKDL_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[r][v] = Vec<T>{};
  }

  const T* b = p.b;
  const Index b_stride = p.b_stride ? p.b_stride : Vectors * lanes<T>;
  const Index* const end = p.a_depth + p.depth;
  _Pragma("GCC unroll 2")
  for (const Index* k = p.a_depth; k != end; ++k, b += b_stride) {
    const Index offset = *k;
    Vec<T> row[Vectors];
    SPARKDL_UNROLL
    for (int v = 0; v < Vectors; ++v) row[v] = load(b + v * lanes<T>);
    SPARKDL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec<T> element = splat(a[r][offset]);
      SPARKDL_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        // Not the intrinsic, whose flag would let the compiler use the extension anywhere.
        if constexpr (Pairs) asm("vdpbf16ps %2, %1, %0" : "+v"(sums[r][v]) : "v"(element), "v"(row[v]));
        else sums[r][v] += element * row[v];
      }
    }
  }

  // The rows' numbers are worked out again. Kept, they would push addresses out of the registers.
  first = opaque(first), count = height();
  T* c[Rows];
  SPARKDL_UNROLL
  for (int r = 0; r < Rows; ++r) c[r] = p.c + p.c_rows[first + min(r, count - 1)];
  const Epilogue<T>& epilogue = p.epilogue;
  const Index tail = p.columns - (Vectors - 1) * lanes<T>;
  if (tail == lanes<T>) epilogue.finish(sums, c, 0, Whole<T>{});
  else epilogue.finish(sums, c, 0, Partial<T>{tail});
}

template <class T, bool Pairs, int Vectors>
__attribute__((noinline)) void tiles(const Product<T>& p) {
  if constexpr (Vectors > 1) {
    if (p.columns <= (Vectors - 1) * lanes<T>) return tiles<T, Pairs, Vectors - 1>(p);
  }
  constexpr int tall = tile_rows(Vectors);
  for (Index first = 0, left; (left = p.rows - first) > 0;) {
    // The last rows are cut as 4 + 4, 5 + 4 or 5 + 5, so that few are computed for nothing.
    if (left == 5 || left == 9 || (left == 10 && tall != 6)) tile<T, Pairs, 5, Vectors>(p, first), first += 5;
    else if (left <= 4 || (left <= 8 && left > tall)) tile<T, Pairs, 4, Vectors>(p, first), first += 4;
    else tile<T, Pairs, tall, Vectors>(p, first), first += tall;
  }
}

}  // namespace

template <class T>
void multiply_panel(const Product<T>& p) {
  tiles<T, false, panel_vectors>(p);
}

#if SPARKDL_BF16
void multiply_pairs(const Product<float>& p) { tiles<float, true, panel_vectors>(p); }
#endif

template void multiply_panel(const Product<float>&);
template void multiply_panel(const Product<double>&);

}  // namespace sparkdl::SPARKDL_ISA
