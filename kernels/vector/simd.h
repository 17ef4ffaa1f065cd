// Vectors of the width that this compilation targets.
//
// CMake defines SPARKDL_ISA (the namespace), SPARKDL_VECTOR_BYTES and SPARKDL_REGISTERS. Code in
// that namespace uses no template of the standard library, for the reason given in kernel.h.
#pragma once

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#include "runtime/kernel.h"

#define SPARKDL_INLINE inline __attribute__((always_inline))
#define SPARKDL_LAMBDA __attribute__((always_inline))
#define SPARKDL_UNROLL _Pragma("GCC unroll 16")

namespace sparkdl::SPARKDL_ISA {

template <class T, int Bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Bytes)));
};

template <class T>
using Vec = typename VectorOf<T, SPARKDL_VECTOR_BYTES>::type;

template <class T>
constexpr Index lanes = SPARKDL_VECTOR_BYTES / sizeof(T);

constexpr Index min(Index a, Index b) { return a < b ? a : b; }
constexpr Index max(Index a, Index b) { return a < b ? b : a; }
constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index floor_div(Index a, Index b) { return a / b - (a % b < 0); }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }
constexpr bool within(Index i, Index count) { return std::size_t(i) < std::size_t(count); }

// The `part`-th of `parts` even pieces of `count` items.
constexpr Range piece(Index count, Index part, Index parts) {
  return {count * part / parts, count * (part + 1) / parts};
}

// Hides where an address or an offset came from. The compiler otherwise derives every address of an
// unrolled loop ahead of it, and runs out of registers.
template <class Word>
SPARKDL_INLINE Word opaque(Word word) {
  asm("" : "+r"(word));
  return word;
}

template <class T>
SPARKDL_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class T>
SPARKDL_INLINE Vec<T> lane_numbers() {
  Vec<T> numbers{};
  SPARKDL_UNROLL
  for (int lane = 0; lane < lanes<T>; ++lane) numbers[lane] = lane;
  return numbers;
}

// Combines the two halves of `v` until one lane is left.
template <class V, class Combine>
SPARKDL_INLINE auto fold_lanes(V v, Combine combine) {
  if constexpr (sizeof v == 2 * sizeof v[0]) {
    return combine(v[0], v[1]);
  } else {
    typename VectorOf<decltype(v[0] + 0), sizeof v / 2>::type halves[2];
    __builtin_memcpy(halves, &v, sizeof v);
    return fold_lanes(combine(halves[0], halves[1]), combine);
  }
}

template <class T>
SPARKDL_INLINE T sum_lanes(Vec<T> v) {
  return fold_lanes(v, [](auto a, auto b) SPARKDL_LAMBDA { return a + b; });
}

// Access to a whole vector.
template <class T>
struct Whole {
  static constexpr Index count = lanes<T>;
  typedef T Unaligned __attribute__((vector_size(SPARKDL_VECTOR_BYTES), aligned(sizeof(T))));

  SPARKDL_INLINE Vec<T> load(const T* from) const {
    return *reinterpret_cast<const Unaligned*>(from);
  }
  SPARKDL_INLINE void store(T* to, Vec<T> v) const { *reinterpret_cast<Unaligned*>(to) = v; }
  SPARKDL_INLINE Vec<T> keep(Vec<T> v, T = 0) const { return v; }
};

// Access to the first `count` lanes, from none to all. No memory past them is touched.
template <class T>
struct Partial {
  Index count;

  SPARKDL_INLINE Vec<T> load(const T* from) const {
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4) return _mm512_maskz_loadu_ps((1u << count) - 1, from);
    else return _mm512_maskz_loadu_pd((1u << count) - 1, from);
#elif defined(__AVX2__)
    static constexpr std::int32_t masks[16] = {-1, -1, -1, -1, -1, -1, -1, -1};
    const auto mask = (__m256i)Whole<std::int32_t>{}.load(masks + 8 - count * (sizeof(T) / 4));
    if constexpr (sizeof(T) == 4) return _mm256_maskload_ps(from, mask);
    else return _mm256_maskload_pd(from, mask);
#else
    if (count == lanes<T>) return Whole<T>{}.load(from);
    T staged[lanes<T>] = {};
    copy(staged, from);
    return Whole<T>{}.load(staged);
#endif
  }

  SPARKDL_INLINE void store(T* to, Vec<T> v) const {
#if defined(__AVX512F__)
    if constexpr (sizeof(T) == 4) _mm512_mask_storeu_ps(to, (1u << count) - 1, v);
    else _mm512_mask_storeu_pd(to, (1u << count) - 1, v);
#else
    if (count == lanes<T>) return Whole<T>{}.store(to, v);
    // AVX2 has a masked store, but AMD's cores take far longer over it than over these pieces.
    T staged[lanes<T>];
    Whole<T>{}.store(staged, v);
    copy(to, staged);
#endif
  }

  // `v` with the lanes past `count` replaced.
  SPARKDL_INLINE Vec<T> keep(Vec<T> v, T rest = 0) const {
    return lane_numbers<T>() < static_cast<T>(count) ? v : splat(rest);
  }

 private:
  SPARKDL_INLINE void copy(T* to, const T* from) const {
    Index done = 0;
    SPARKDL_UNROLL
    for (Index width = lanes<T> / 2; width > 0; width /= 2) {
      if (!(count & width)) continue;
      __builtin_memcpy(to + done, from + done, width * sizeof(T));
      done += width;
    }
  }
};

template <class T>
SPARKDL_INLINE Vec<T> load(const T* from) {
  return Whole<T>{}.load(from);
}

template <class T>
SPARKDL_INLINE void store(T* to, Vec<T> v) {
  Whole<T>{}.store(to, v);
}

// Calls `body(i, access)` for each vector of the elements in `range`, the last perhaps partial.
template <class T, class Body>
SPARKDL_INLINE void for_vectors(Range range, Body body) {
  Index i = range.begin;
  for (; i + lanes<T> <= range.end; i += lanes<T>) body(i, Whole<T>{});
  if (i < range.end) body(i, Partial<T>{range.end - i});
}

template <class T, class Body>
SPARKDL_INLINE void for_vectors(Index count, Body body) {
  for_vectors<T>(Range{0, count}, body);
}

template <class T>
inline void fill_zero(T* to, Index count) {
  __builtin_memset(to, 0, count * sizeof(T));
}

// As in PyTorch, a NaN passes through.
template <class V>
SPARKDL_INLINE V relu(V x) {
  return x < 0 ? V{} : x;
}

template <class V>
SPARKDL_INLINE V relu_gradient(V y, V dy) {
  return y <= 0 ? V{} : dy;
}

}  // namespace sparkdl::SPARKDL_ISA
