// The register tile behind matrix products and all three directions of a convolution:
//
//     c[c_rows[m] + n] = epilogue(sum over k of a[a_rows[m] + a_depth[k]] * b[k][n])
//
// The two tables of offsets into `a` express transposition, windows, strides, dilation and groups,
// so `a` is read where it lies. Only `b` is packed, in panels a few vectors wide.
#pragma once

#include "vector/epilogue.h"
#include "vector/prefetch.h"
#include "vector/transpose.h"

#if defined(__AVX512F__) && __has_include(<avx512bf16intrin.h>)
#define SPARKDL_BF16 true
#else
#define SPARKDL_BF16 false
#endif

namespace sparkdl::SPARKDL_ISA {

constexpr int panel_vectors = SPARKDL_REGISTERS / 8;

template <class T>
constexpr Index panel_width = panel_vectors * lanes<T>;

// As many rows as leave registers for a row of `b` and an element of `a`. Past eight, the rows'
// addresses no longer fit in registers.
constexpr int tile_rows(int vectors) { return min(SPARKDL_REGISTERS * 3 / 4 / vectors, 8); }

// A multiple of every tile's height, and few enough rows of `a` to stay in cache across panels.
constexpr Index band_rows = 96;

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
  Lookahead* ahead = nullptr;  // advanced by `rows` for each panel
  Index b_stride = 0;  // if not zero, the one panel is read where it lies, in rows this far apart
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

// A product whose columns fit one panel.
template <class T>
void multiply_panel(const Product<T>& p);

// The same, where each element of `a` and `b` is two bfloat16 numbers. It needs AVX512-BF16.
void multiply_pairs(const Product<float>& p);

template <class T>
void multiply(const Product<T>& whole) {
  for (Index row = 0; row < whole.rows; row += band_rows) {
    for_panels<T>(whole.columns, [&](Index first, Index count, Index) SPARKDL_LAMBDA {
      multiply_panel<T>({whole.a, whole.a_rows + row, whole.a_depth, whole.b + first * whole.depth,
                         whole.c + first, whole.c_rows + row, min(band_rows, whole.rows - row),
                         whole.depth, count, whole.epilogue.from_column(first), whole.ahead});
    });
  }
}

}  // namespace sparkdl::SPARKDL_ISA
