#include "vector/bf16.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

using Floats = Vec<float>;
using Words = Vec<std::uint32_t>;
using Halves = VectorOf<std::uint16_t, SPARKDL_VECTOR_BYTES / 2>::type;

// To the nearest, and to even on a tie.
template <bool Native>
SPARKDL_INLINE Halves rounded(Floats x) {
  Halves halves;
  if constexpr (Native) {
    asm("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(x));
  } else {
    const Words bits = (Words)x, nearest = bits + 0x7FFF + (bits >> 16 & 1);
    halves = __builtin_convertvector((x != x ? bits | 0x400000 : nearest) >> 16, Halves);
  }
  return halves;
}

template <bool Native>
SPARKDL_INLINE Floats paired(Floats low, Floats high) {
#if SPARKDL_BF16
  if constexpr (Native) {
    const Words numbers = __builtin_convertvector(lane_numbers<float>(), Words);
    __m512i both;
    asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(both) : "v"(high), "v"(low));
    return (Floats)_mm512_permutexvar_epi16((__m512i)(numbers | (numbers + 16) << 16), both);
  }
#endif
  return (Floats)(__builtin_convertvector(rounded<Native>(low), Words) |
                  __builtin_convertvector(rounded<Native>(high), Words) << 16);
}

// The end of the run of neighbouring offsets that starts at `first`.
Index end_of_run(const Index* offsets, Index first, Index count) {
  while (++first < count && offsets[first] == offsets[first - 1] + 1) {
  }
  return first;
}

// A band's words and the two tables that lead the tiles through them. Each row of words has room
// for a vector too many, since whole vectors are stored.
struct Band {
  Band(void* scratch, Index depth)
      : pairs(ceil_div(depth, 2)),
        pitch(round_up(pairs, 16) + 16),
        rows(static_cast<Index*>(scratch)),
        steps(rows + band_rows),
        words(reinterpret_cast<float*>(steps + pitch)) {}

  static constexpr Index column_pitch = band_rows + 16;
  const Index pairs, pitch;
  Index *const rows, *const steps;
  float* const words;
};

// For a factor whose depth lies side by side.
template <bool Native>
void round_along_depth(const Product<float>& p, Range rows, const Band& band) {
  const auto halves_of = [&](Index row) SPARKDL_LAMBDA {
    return reinterpret_cast<char*>(band.words + (row - rows.begin) * band.pitch);
  };
  for (Index k = 0, end; k < p.depth; k = end) {
    end = end_of_run(p.a_depth, k, p.depth);
    for (Index row = rows.begin; row < rows.end; ++row) {
      const float* const from = p.a + p.a_rows[row] + p.a_depth[k];
      char* const to = halves_of(row) + 2 * k;
      for_vectors<float>(end - k, [&](Index i, auto access) SPARKDL_LAMBDA {
        const Halves halves = rounded<Native>(access.load(from + i));
        __builtin_memcpy(to + 2 * i, &halves, sizeof halves);
      });
    }
  }
  for (Index row = rows.begin; p.depth % 2 && row < rows.end; ++row) {
    __builtin_memset(halves_of(row) + 2 * p.depth, 0, 2);
  }
}

// For one whose rows do.
template <bool Native>
void round_along_rows(const Product<float>& p, Range rows, const Band& band) {
  for (Index row = rows.begin, end; row < rows.end; row = end) {
    end = end_of_run(p.a_rows, row, rows.end);
    const float* const from = p.a + p.a_rows[row];
    float* to = band.words + row - rows.begin;
    for (Index k = 0; k < p.depth; k += 2, to += band.column_pitch) {
      const bool both = k + 1 < p.depth;
      const float *const low = from + p.a_depth[k], *const high = from + p.a_depth[k + both];
      for_vectors<float>(end - row, [&](Index i, auto access) SPARKDL_LAMBDA {
        store(to + i, paired<Native>(access.load(low + i), both ? access.load(high + i) : Floats{}));
      });
    }
  }
}

void emulate_panel(const Product<float>& p) {
  const Index width = round_up(p.columns, lanes<float>);
  for (Index row = 0; row < p.rows; ++row) {
    for_vectors<float>(p.columns, [&](Index n, auto access) SPARKDL_LAMBDA {
      Floats sum{};
      for (Index k = 0; k < p.depth; ++k) {
        std::uint32_t word;
        __builtin_memcpy(&word, p.a + p.a_rows[row] + p.a_depth[k], sizeof word);
        const Words a = splat(word), b = (Words)load(p.b + k * width + n);
        sum += (Floats)(a & 0xFFFF0000) * (Floats)(b & 0xFFFF0000);
        sum += (Floats)(a << 16) * (Floats)(b << 16);
      }
      p.epilogue.finish(sum, p.c + p.c_rows[row], n, access);
    });
  }
}

template <bool Native>
void round_panels(float* packed, Index depth, Index columns) {
  for_panels<float>(columns, [&](Index first, Index, Index width) SPARKDL_LAMBDA {
    float* const panel = packed + first * depth;
    for (Index k = 0; k < depth; k += 2) {
      for (Index n = 0; n < width; n += lanes<float>) {
        const Floats high = k + 1 < depth ? load(panel + (k + 1) * width + n) : Floats{};
        store(panel + k / 2 * width + n, paired<Native>(load(panel + k * width + n), high));
      }
    }
  });
}

template <bool Native>
void multiply_rounded(const Product<float>& p, void* scratch) {
  const Band band(scratch, p.depth);
  const bool along_depth = end_of_run(p.a_depth, 0, min(p.depth, 32)) >=
                           end_of_run(p.a_rows, 0, min(p.rows, 32));
  for (Index i = 0; i < band_rows; ++i) band.rows[i] = along_depth ? i * band.pitch : i;
  for (Index i = 0; i < band.pairs; ++i) band.steps[i] = along_depth ? i : i * band.column_pitch;
  for (Index row = 0; row < p.rows; row += band_rows) {
    const Range rows{row, min(row + band_rows, p.rows)};
    if (along_depth) round_along_depth<Native>(p, rows, band);
    else round_along_rows<Native>(p, rows, band);
    for_panels<float>(p.columns, [&](Index first, Index count, Index) SPARKDL_LAMBDA {
      const Product<float> panel{band.words,       band.rows,      band.steps,
                                 p.b + first * p.depth, p.c + first, p.c_rows + row,
                                 rows.end - row,   band.pairs,     count,
                                 p.epilogue.from_column(first), p.ahead};
      if constexpr (Native) multiply_pairs(panel);
      else emulate_panel(panel);
    });
  }
}

}  // namespace

void round_panels(float* packed, Index depth, Index columns) {
  if (SPARKDL_BF16 && has_bf16()) round_panels<SPARKDL_BF16>(packed, depth, columns);
  else round_panels<false>(packed, depth, columns);
}

Index rounding_bytes(Index depth) {
  const Index pitch = round_up(ceil_div(depth, 2), 16) + 16;
  return (band_rows + pitch) * sizeof(Index) + pitch * Band::column_pitch * sizeof(float);
}

void multiply_rounded(const Product<float>& product, void* scratch) {
  if (SPARKDL_BF16 && has_bf16()) multiply_rounded<SPARKDL_BF16>(product, scratch);
  else multiply_rounded<false>(product, scratch);
}

}  // namespace sparkdl::SPARKDL_ISA
