// The register tile behind matrix products and all three directions of a convolution:
//
//     c[c_rows[m] + n] = epilogue(sum over k of a[a_rows[m] + a_depth[k]] * b[k][n])
//
// The two tables of offsets into `a` express transposition, windows, strides, dilation and groups,
// so `a` is read where it lies. Only `b` is packed, in panels a few vectors wide.
#pragma once

#include "vector/simd.h"
#include "vector/transpose.h"

namespace sparkdl::SPARKDL_ISA {

constexpr int panel_vectors = SPARKDL_REGISTERS / 8;

template <class T>
constexpr Index panel_width = panel_vectors * lanes<T>;

// As many rows as leave registers for a row of `b` and an element of `a`. Past ten, the rows'
// addresses no longer fit in registers.
constexpr int tile_rows(int vectors) { return min(SPARKDL_REGISTERS * 3 / 4 / vectors, 10); }

// What happens to a sum on its way out of the registers, in this order.
template <class T>
struct Epilogue {
  const T* bias = nullptr;  // one a column
  bool accumulate = false;  // add what the output holds
  bool relu = false;

  template <class Access>
  SPARKDL_INLINE void finish(Vec<T> sum, T* row, Index column, Access access) const {
    if (bias) sum += access.load(bias + column);
    if (accumulate) sum += access.load(row + column);
    access.store(row + column, relu ? SPARKDL_ISA::relu(sum) : sum);
  }

  Epilogue from_column(Index column) const {
    return {bias ? bias + column : nullptr, accumulate, relu};
  }
};

template <class T>
struct Product {
  const T* a;
  const Index* a_rows;
  const Index* a_depth;
  const T* b;  // packed by `pack`
  T* c;
  const Index* c_rows;
  Index rows, depth, columns;
  Epilogue<T> epilogue;
};

template <class T>
constexpr Index packed_size(Index depth, Index columns) {
  return depth * round_up(columns, lanes<T>);
}

// Calls `body(first, columns, width)` for each panel. A panel starts at `first * depth`, and has
// `depth` rows of `width` elements, of which those past `columns` are zero.
template <class T, class Body>
SPARKDL_INLINE void for_panels(Index columns, Body body) {
  for (Index first = 0; first < columns; first += panel_width<T>) {
    const Index count = min(panel_width<T>, columns - first);
    body(first, count, round_up(count, lanes<T>));
  }
}

// Packs b[k][n] = from[k * depth_stride + n * column_stride].
template <class T>
void pack(T* packed, const T* from, Index depth, Index depth_stride, Index columns,
          Index column_stride) {
  for_panels<T>(columns, [&](Index first, Index count, Index width) SPARKDL_LAMBDA {
    T* const panel = packed + first * depth;
    const T* const source = from + first * column_stride;
    if (column_stride == 1) {
      for (Index k = 0; k < depth; ++k) {
        for_vectors<T>(count, [&](Index n, auto access) SPARKDL_LAMBDA {
          store(panel + k * width + n, access.load(source + k * depth_stride + n));
        });
      }
      return;
    }
    if (count < width) fill_zero(panel, depth * width);
    if (depth_stride == 1) return transpose(panel, width, source, column_stride, depth, count);
    for (Index k = 0; k < depth; ++k) {
      for (Index n = 0; n < count; ++n) {
        panel[k * width + n] = source[k * depth_stride + n * column_stride];
      }
    }
  });
}

// Rows `first` to `first + Rows` of one panel. Rows past the last repeat it and are not stored.
template <class T, int Rows, int Vectors>
SPARKDL_INLINE void tile(const Product<T>& p, Index first) {
  const T* a[Rows];
  Vec<T> sums[Rows][Vectors];
  SPARKDL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    a[r] = p.a + p.a_rows[min(first + r, p.rows - 1)];
    // Hiding the pointer's origin stops the compiler from adding `p.a` again at every load.
    asm("" : "+r"(a[r]));
    SPARKDL_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[r][v] = Vec<T>{};
  }

  const T* b = p.b;
  const Index* const end = p.a_depth + p.depth;
  _Pragma("GCC unroll 2")
  for (const Index* k = p.a_depth; k != end; ++k, b += Vectors * lanes<T>) {
    const Index offset = *k;
    Vec<T> row[Vectors];
    SPARKDL_UNROLL
    for (int v = 0; v < Vectors; ++v) row[v] = load(b + v * lanes<T>);
    SPARKDL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Vec<T> element = splat(a[r][offset]);
      SPARKDL_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] += element * row[v];
    }
  }

  constexpr Index last = (Vectors - 1) * lanes<T>;
  const Epilogue<T> epilogue = p.epilogue;
  const Index tail = p.columns - last;
  SPARKDL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    if (first + r >= p.rows) break;
    T* const c = p.c + p.c_rows[first + r];
    SPARKDL_UNROLL
    for (int v = 0; v < Vectors - 1; ++v) epilogue.finish(sums[r][v], c, v * lanes<T>, Whole<T>{});
    if (tail == lanes<T>) epilogue.finish(sums[r][Vectors - 1], c, last, Whole<T>{});
    else epilogue.finish(sums[r][Vectors - 1], c, last, Partial<T>{tail});
  }
}

template <class T, int Vectors = panel_vectors>
__attribute__((noinline)) void multiply_panel(const Product<T>& p) {
  if constexpr (Vectors > 1) {
    if (p.columns <= (Vectors - 1) * lanes<T>) return multiply_panel<T, Vectors - 1>(p);
  }
  constexpr int tall = tile_rows(Vectors), squat = (tall + 1) / 2;
  Index first = 0;
  for (; p.rows - first > squat; first += tall) tile<T, tall, Vectors>(p, first);
  if (first < p.rows) tile<T, squat, Vectors>(p, first);
}

template <class T>
void multiply(const Product<T>& whole) {
  // A multiple of every tile's height, and few enough rows of `a` to stay in cache across panels.
  constexpr Index band = 120;
  for (Index row = 0; row < whole.rows; row += band) {
    for_panels<T>(whole.columns, [&](Index first, Index count, Index) SPARKDL_LAMBDA {
      multiply_panel<T>({whole.a, whole.a_rows + row, whole.a_depth, whole.b + first * whole.depth,
                         whole.c + first, whole.c_rows + row, min(band, whole.rows - row),
                         whole.depth, count, whole.epilogue.from_column(first)});
    });
  }
}

}  // namespace sparkdl::SPARKDL_ISA
