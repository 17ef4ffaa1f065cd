#include "vector/reduce.h"

#include "vector/math.h"
#include "vector/transpose.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

template <Reduction Kind>
struct Combine {
  static constexpr double identity = Kind == Reduction::sum   ? 0
                                     : Kind == Reduction::max ? -__builtin_inf()
                                                              : __builtin_inf();

  template <class V>
  SPARKDL_INLINE V operator()(V a, V b) const {
    if constexpr (Kind == Reduction::sum) return a + b;
    else return Kind == Reduction::max ? maximum(a, b) : minimum(a, b);
  }
};

template <class Body>
SPARKDL_INLINE void with_combine(Reduction reduction, Body body) {
  if (reduction == Reduction::sum) body(Combine<Reduction::sum>{});
  else if (reduction == Reduction::max) body(Combine<Reduction::max>{});
  else body(Combine<Reduction::min>{});
}

template <int Count, class T, class Access, class F>
SPARKDL_INLINE Vec<T> tree(const T* from, Index stride, Access access, F combine) {
  if constexpr (Count == 1) return access.load(from);
  else
    return combine(tree<Count / 2>(from, stride, access, combine),
                   tree<Count / 2>(from + Count / 2 * stride, stride, access, combine));
}

// `count` vectors, `stride` apart. Small trees keep the chain of roundings, and of waits, short.
template <class T, class Access, class F>
SPARKDL_INLINE Vec<T> down_column(const T* from, Index stride, Index count, Access access,
                                  F combine) {
  Vec<T> total = splat<T>(F::identity);
  for (; count >= 8; count -= 8, from += 8 * stride) {
    total = combine(total, tree<8>(from, stride, access, combine));
  }
  if (count & 4) total = combine(total, tree<4>(from, stride, access, combine)), from += 4 * stride;
  if (count & 2) total = combine(total, tree<2>(from, stride, access, combine)), from += 2 * stride;
  return count & 1 ? combine(total, access.load(from)) : total;
}

template <class T, class F>
void reduce_columns(T* out, const T* from, Index outer, Index count, Index inner, F combine) {
  for (; outer > 0; --outer, out += inner, from += count * inner) {
    for_vectors<T>(inner, [&](Index k, auto access) SPARKDL_LAMBDA {
      access.store(out + k, down_column(from + k, inner, count, access, combine));
    });
  }
}

// As many rows at a time as there are lanes, so that short rows share the work across lanes.
template <class T, class F>
void reduce_rows(T* out, const T* from, Index rows, Index count, F combine) {
  constexpr int side = lanes<T>;
  const Index whole = (count - 1) / side * side;
  const Partial<T> rest{count - whole};
  const auto end_of = [&](const T* row) SPARKDL_LAMBDA {
    const Vec<T> v = rest.load(row + whole);
    return F::identity == 0 ? v : rest.keep(v, F::identity);
  };
  for (; rows >= side; rows -= side, out += side, from += side * count) {
    Vec<T> totals[side];
    SPARKDL_UNROLL
    for (int r = 0; r < side; ++r) totals[r] = end_of(from + r * count);
    for (Index j = 0; j < whole; j += side) {
      SPARKDL_UNROLL
      for (int r = 0; r < side; ++r) totals[r] = combine(totals[r], load(from + r * count + j));
    }
    store(out, fold_each<side / 2>(totals, combine));
  }
  for (; rows > 0; --rows, from += count) {
    const Vec<T> total = down_column(from, side, whole / side, Whole<T>{}, combine);
    *out++ = fold_lanes(combine(total, end_of(from)), combine);
  }
}

}  // namespace

template <class T>
void reduce_block(Reduction reduction, T* out, const T* from, Index outer, Index count,
                  Index inner) {
  with_combine(reduction, [&](auto combine) SPARKDL_LAMBDA {
    if (inner == 1) reduce_rows(out, from, outer, count, combine);
    else reduce_columns(out, from, outer, count, inner, combine);
  });
}

template <class T>
void accumulate(Reduction reduction, double* totals, const T* values, Index count, bool first) {
  if (first) {
    for (Index i = 0; i < count; ++i) totals[i] = values[i];
    return;
  }
  with_combine(reduction, [&](auto combine) SPARKDL_LAMBDA {
    Index i = 0;
    for (; i + lanes<T> <= count; i += lanes<T>) {
      using All = typename VectorOf<double, lanes<T> * sizeof(double)>::type;
      const All all = __builtin_convertvector(load(values + i), All);
      SPARKDL_UNROLL
      for (Index part = 0; part < lanes<T>; part += lanes<double>) {
        Doubles some;
        __builtin_memcpy(&some, reinterpret_cast<const double*>(&all) + part, sizeof some);
        store(totals + i + part, combine(load(totals + i + part), some));
      }
    }
    _Pragma("GCC unroll 1")
    for (; i < count; ++i) totals[i] = combine(totals[i], double{values[i]});
  });
}

template void reduce_block(Reduction, float*, const float*, Index, Index, Index);
template void reduce_block(Reduction, double*, const double*, Index, Index, Index);
template void accumulate(Reduction, double*, const float*, Index, bool);
template void accumulate(Reduction, double*, const double*, Index, bool);

}  // namespace sparkdl::SPARKDL_ISA
