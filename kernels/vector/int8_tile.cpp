#include "vector/int8_tile.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace sparkdl::SPARKDL_ISA {
namespace {

using Ints = Vec<std::int32_t>;
constexpr int group_vectors = group_columns / lanes<std::int32_t>;

// Each lane of `sums` gains the four products of its bytes in `a` and `b`.
template <bool Vnni>
SPARKDL_INLINE void add_products(Ints& sums, Ints a, Ints b) {
#if defined(__AVX512F__)
  if constexpr (Vnni) {
    // Not the intrinsic, whose flag would let the compiler use VNNI anywhere.
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  } else {
    const __m512i pairs = _mm512_maddubs_epi16((__m512i)a, (__m512i)b);
    sums += (Ints)_mm512_madd_epi16(pairs, _mm512_set1_epi16(1));
    asm("" : "+v"(sums));
  }
#elif defined(__AVX2__)
  const __m256i pairs = _mm256_maddubs_epi16((__m256i)a, (__m256i)b);
  sums += (Ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
  asm("" : "+x"(sums));  // or the compiler makes all products first, and runs out of registers
#else
  // The even and the odd bytes, as 16-bit numbers.
  using Shorts = Vec<std::int16_t>;
  using Unsigned = Vec<std::uint16_t>;
  const Shorts a_even = (Shorts)a & 255, a_odd = (Shorts)((Unsigned)a >> 8);
  const Shorts b_even = (Shorts)((Unsigned)b << 8) >> 8, b_odd = (Shorts)b >> 8;
#if defined(__SSE2__) && SPARKDL_VECTOR_BYTES == 16
  sums += (Ints)_mm_madd_epi16((__m128i)a_even, (__m128i)b_even) +
          (Ints)_mm_madd_epi16((__m128i)a_odd, (__m128i)b_odd);
#else
  const Shorts pairs = (Shorts)((Unsigned)(a_even * b_even) + (Unsigned)(a_odd * b_odd));
  sums += ((Ints)((Vec<std::uint32_t>)pairs << 16) >> 16) + ((Ints)pairs >> 16);
#endif
#endif
}

// `Vectors` vectors of columns, from vector number `first`.
template <bool Vnni, int Rows, int Vectors>
SPARKDL_INLINE void tile(const Int8Tile& t, Index first) {
  constexpr Index step = group_columns * quad;
  Ints sums[Rows][Vectors];
  const std::uint8_t* a[Rows];
  const std::int8_t* b[Vectors];
  SPARKDL_UNROLL
  for (int v = 0; v < Vectors; ++v) {
    const Index vector = first + v;
    b[v] = t.b + vector / group_vectors * t.quads * step + vector % group_vectors * sizeof(Ints);
    SPARKDL_UNROLL
    for (int r = 0; r < Rows; ++r) sums[r][v] = Ints{}, a[r] = t.a + r * t.a_pitch;
  }
  const Index depth = t.quads * quad;
  Index k = 0;
  do {
    Ints columns[Vectors];
    SPARKDL_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      Ints bytes;
      __builtin_memcpy(&bytes, b[v] + k * group_columns, sizeof bytes);
      columns[v] = bytes;
    }
    SPARKDL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      std::int32_t bytes;
      __builtin_memcpy(&bytes, a[r] + k, quad);
      SPARKDL_UNROLL
      for (int v = 0; v < Vectors; ++v) add_products<Vnni>(sums[r][v], splat(bytes), columns[v]);
    }
  } while ((k += quad) < depth);
  std::int32_t* const out = t.sums + first * lanes<std::int32_t>;
  SPARKDL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    SPARKDL_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      store(out + r * int8_tile_columns + v * lanes<std::int32_t>, sums[r][v]);
    }
  }
}

template <bool Vnni, int Rows = int8_tile_rows>
void multiply(const Int8Tile& t) {
  if constexpr (Rows > 1) {
    if (t.rows < Rows) return multiply<Vnni, Rows - 1>(t);
  }
  constexpr int wide = SPARKDL_REGISTERS / 8;
  const Index vectors = t.groups * group_vectors;
  Index first = 0;
  for (; first + wide <= vectors; first += wide) tile<Vnni, Rows, wide>(t, first);
  if constexpr (group_vectors < wide) {
    if (first + 2 <= vectors) tile<Vnni, Rows, 2>(t, first), first += 2;
    if (first < vectors) tile<Vnni, Rows, 1>(t, first);
  }
}

}  // namespace

Int8Multiply int8_multiply([[maybe_unused]] bool vnni) {
#if defined(__AVX512F__)
  if (vnni && __builtin_cpu_supports("avx512vnni")) return multiply<true>;
#endif
  return multiply<false>;
}

}  // namespace sparkdl::SPARKDL_ISA
