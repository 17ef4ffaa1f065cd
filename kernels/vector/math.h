// Elementary functions on vectors. float32 has series that keep to vector instructions; float64
// goes lane by lane through the C library.
#pragma once

#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

using Floats = Vec<float>;
using Doubles = Vec<double>;

template <class V, class Function>
SPARKDL_INLINE V each_lane(V x, Function function) {
  SPARKDL_UNROLL
  for (unsigned lane = 0; lane < sizeof(V) / sizeof(x[0]); ++lane) x[lane] = function(x[lane]);
  return x;
}

template <class V>
SPARKDL_INLINE V abs(V x) {
  return x < 0 ? -x : x;
}

template <class V>
SPARKDL_INLINE V sign(V x) {
  return x > 0 ? V{} + 1 : x < 0 ? V{} - 1 : V{};
}

// A NaN stays a NaN.
template <class V, class T>
SPARKDL_INLINE V clamp(V x, T low, T high) {
  return x < low ? splat(low) : x > high ? splat(high) : x;
}

SPARKDL_INLINE Floats sqrt(Floats x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  return each_lane(x, [](float v) { return __builtin_sqrtf(v); });
#endif
}

// x = n ln 2 + r with |r| <= ln 2 / 2, where eight terms of Taylor's series give exp(r) - 1.
struct Reduced {
  Vec<std::int32_t> n;
  Floats expm1_r;

  SPARKDL_INLINE explicit Reduced(Floats x) {
    constexpr float rounder = 12582912.0f;  // 1.5 * 2**23: adding it leaves no fraction
    const Floats shifted = x * 1.44269504f + rounder;
    const Floats whole = shifted - rounder;
    // ln 2 in two parts, the first short enough that its product with `whole` is exact.
    const Floats r = x - whole * 0.693359375f + whole * 2.12194440e-4f;
    Floats series = splat(1.0f / 5040);
    constexpr float terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f};
    for (float term : terms) series = series * r + term;
    n = (Vec<std::int32_t>)((Vec<std::uint32_t>)shifted - (Vec<std::uint32_t>)splat(rounder));
    expm1_r = r + r * r * series;
  }
};

SPARKDL_INLINE Floats power_of_two(Vec<std::int32_t> n) {
  return (Floats)(((Vec<std::uint32_t>)n + 127) << 23);
}

SPARKDL_INLINE Floats exp(Floats x) {
  const Reduced reduced(clamp(x, -105.0f, 89.0f));
  // Two factors reach the subnormal numbers and infinity, which one exponent field cannot.
  const auto half = reduced.n >> 1;
  return (reduced.expm1_r + 1) * power_of_two(half) * power_of_two(reduced.n - half);
}

SPARKDL_INLINE Floats tanh(Floats x) {
  const Reduced reduced(2 * clamp(x, -10.0f, 10.0f));
  const Floats scale = power_of_two(reduced.n);
  const Floats expm1 = scale * reduced.expm1_r + (scale - 1);
  return expm1 / (expm1 + 2);
}

// log(1 + u) for u in [0, 1], as 2 atanh(u / (2 + u)).
SPARKDL_INLINE Floats log1p_unit(Floats u) {
  const Floats s = u / (2 + u);
  Floats series{};
  SPARKDL_UNROLL
  for (int power = 15; power > 0; power -= 2) series = series * (s * s) + 2.0f / power;
  return series * s;
}

// The standard normal distribution function, by formula 7.1.26 of Abramowitz and Stegun, whose
// error here is below 1e-7.
SPARKDL_INLINE Floats normal_cdf(Floats x) {
  const Floats t = 1 / (1 + 0.3275911f * 0.70710678f * abs(x));
  Floats series = splat(1.061405429f);
  constexpr float terms[] = {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
  for (float term : terms) series = series * t + term;
  const Floats tail = 0.5f * t * series * exp(-0.5f * x * x);
  return x < 0 ? tail : 1 - tail;
}

inline Doubles sqrt(Doubles x) {
  return each_lane(x, [](double v) { return __builtin_sqrt(v); });
}
inline Doubles exp(Doubles x) {
  return each_lane(x, [](double v) { return __builtin_exp(v); });
}
inline Doubles tanh(Doubles x) {
  return each_lane(x, [](double v) { return __builtin_tanh(v); });
}
inline Doubles log1p_unit(Doubles u) {
  return each_lane(u, [](double v) { return __builtin_log1p(v); });
}
inline Doubles normal_cdf(Doubles x) {
  return each_lane(x, [](double v) { return 0.5 * __builtin_erfc(-0.7071067811865476 * v); });
}

template <class V>
SPARKDL_INLINE V sigmoid(V x) {
  return 1 / (1 + exp(-x));
}

// A row's largest element, and the sum of exp(element - largest): what a softmax divides by.
template <class T>
struct Normaliser {
  T largest, sum;

  SPARKDL_INLINE Normaliser(const T* row, Index count) : largest(row[0]) {
    Vec<T> best = splat(largest), total{};
    for_vectors<T>(count, [&](Index i, auto access) SPARKDL_LAMBDA {
      const Vec<T> v = access.keep(access.load(row + i), largest);
      best = v > best ? v : best;
    });
    largest = fold_lanes(best, [](auto a, auto b) SPARKDL_LAMBDA { return a > b ? a : b; });
    for_vectors<T>(count, [&](Index i, auto access) SPARKDL_LAMBDA {
      total += access.keep(exp(access.keep(access.load(row + i) - largest)));
    });
    sum = sum_lanes<T>(total);
  }

  T log_sum() const { return sizeof(T) == 4 ? __builtin_logf(sum) : __builtin_log(sum); }
};

}  // namespace sparkdl::SPARKDL_ISA
