#include "vector/blocks.h"

#include "vector/transpose.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// Rows that are contiguous in `to`. `read(row, column, access)` gives a vector of one.
template <class T, class Read>
SPARKDL_INLINE void copy_rows(T* to, Index to_row, const T* from, Index from_row, Index rows,
                              Index columns, bool spare, Read read) {
  const auto each_row = [&](auto body) SPARKDL_LAMBDA {
    for (; rows > 0; --rows, to += to_row, from += from_row) body();
  };
  const Partial<T> some{columns};
  const Index last = columns - lanes<T>;
  if (last < 0 && spare) {
    each_row([&]() SPARKDL_LAMBDA { store(to, read(from, 0, some)); });
  } else if (last < 0) {
    each_row([&]() SPARKDL_LAMBDA { some.store(to, read(from, 0, some)); });
  } else if (last <= lanes<T>) {
    each_row([&]() SPARKDL_LAMBDA {
      const Vec<T> head = read(from, 0, Whole<T>{}), tail = read(from, last, Whole<T>{});
      store(to, head), store(to + last, tail);
    });
  } else {
    each_row([&]() SPARKDL_LAMBDA {
      _Pragma("GCC unroll 4")
      for (Index i = 0; i < last; i += lanes<T>) store(to + i, read(from, i, Whole<T>{}));
      store(to + last, read(from, last, Whole<T>{}));
    });
  }
}

template <class T>
void copy_plane(T* to, const Index* to_strides, const T* from, const Index* from_strides,
                Index rows, Index columns, bool spare) {
  const Index to_step = to_strides[0], to_row = to_strides[1];
  const Index from_step = from_strides[0], from_row = from_strides[1];
  if (to_step == 1 && from_step == 1) {
    copy_rows(to, to_row, from, from_row, rows, columns, spare,
              [](const T* row, Index i, auto access)
                  SPARKDL_LAMBDA { return access.load(row + i); });
  } else if (to_step == 1 && from_step == 0) {
    copy_rows(to, to_row, from, from_row, rows, columns, spare,
              [](const T* row, Index, auto) SPARKDL_LAMBDA { return splat(*row); });
  } else if (to_step == 1 && from_row == 1) {
    transpose(to, to_row, from, from_step, rows, columns);
  } else {
    for (; rows > 0; --rows, to += to_row, from += from_row) {
      for (Index i = 0; i < columns; ++i) to[i * to_step] = from[i * from_step];
    }
  }
}

}  // namespace

template <class T>
void copy_block(T* to, const Index* to_strides, const T* from, const Index* from_strides,
                const Index* extent, bool spare) {
  if (extent[0] == 1) {
    return copy_plane(to, to_strides + 1, from, from_strides + 1, extent[2], extent[1], spare);
  }
  for (Index plane = 0; plane < extent[2]; ++plane) {
    copy_plane(to + plane * to_strides[2], to_strides, from + plane * from_strides[2], from_strides,
               extent[1], extent[0], spare);
  }
}

template void copy_block(float*, const Index*, const float*, const Index*, const Index*, bool);
template void copy_block(double*, const Index*, const double*, const Index*, const Index*, bool);

}  // namespace sparkdl::SPARKDL_ISA
