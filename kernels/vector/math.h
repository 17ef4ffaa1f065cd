// Elementary functions on vectors. float32 has series that keep to vector instructions; float64
// goes lane by lane through the C library.
#pragma once

#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

using Floats = Vec<float>;
using Doubles = Vec<double>;
using Ints = Vec<std::int32_t>;

// The lanes of Floats in float64, for the steps that need more digits.
using Wide = VectorOf<double, 2 * SPARKDL_VECTOR_BYTES>::type;
#define SPARKDL_WIDEN(floats) __builtin_convertvector(floats, Wide)
#define SPARKDL_NARROW(wide) __builtin_convertvector(wide, Floats)

constexpr float infinity = __builtin_inff(), not_a_number = __builtin_nanf("");

template <class V, class Function>
SPARKDL_INLINE V each_lane(V x, Function function) {
  SPARKDL_UNROLL
  for (unsigned lane = 0; lane < sizeof(V) / sizeof(x[0]); ++lane) x[lane] = function(x[lane]);
  return x;
}

template <class V, class Function>
SPARKDL_INLINE V each_lane(V x, V y, Function function) {
  SPARKDL_UNROLL
  for (unsigned lane = 0; lane < sizeof(V) / sizeof(x[0]); ++lane)
    x[lane] = function(x[lane], y[lane]);
  return x;
}

template <class Mask>
SPARKDL_INLINE bool any(Mask mask) {
  return fold_lanes(mask, [](auto a, auto b) SPARKDL_LAMBDA { return a | b; });
}

template <class V>
SPARKDL_INLINE V abs(V x) {
  using Bits = decltype(x < x);
  return (V)((Bits)x & ~(Bits)-V{});
}

template <class V>
SPARKDL_INLINE V copysign(V x, V sign) {
  using Bits = decltype(x < x);
  return (V)((Bits)abs(x) | ((Bits)sign & (Bits)-V{}));
}

// Of vectors or of numbers. A NaN in either wins.
template <class V>
SPARKDL_INLINE V maximum(V a, V b) {
  return a != a ? a : a > b ? a : b;
}

template <class V>
SPARKDL_INLINE V minimum(V a, V b) {
  return a != a ? a : a < b ? a : b;
}

// Halves go to the even number. From `whole` upwards there is no room for a fraction.
template <class V>
SPARKDL_INLINE V round(V x) {
  constexpr float whole = sizeof x[0] == 4 ? 0x1p23f : 0x1p52f;
  return abs(x) < whole ? copysign(abs(x) + whole - whole, x) : x;
}

template <class V>
SPARKDL_INLINE V floor(V x) {
  const V nearest = round(x);
  return nearest > x ? nearest - 1 : nearest;
}

template <class V>
SPARKDL_INLINE V trunc(V x) {
  return copysign(floor(abs(x)), x);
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

SPARKDL_INLINE Floats expm1(Floats x) {
  const Reduced reduced(clamp(x, -20.0f, 89.0f));
  const Floats half = power_of_two(reduced.n - 1);  // the whole may be too large
  return abs(x) < 0x1p-30f ? x : 2 * (half * reduced.expm1_r + (half - 0.5f));
}

// For x >= 0: x = 2**exponent (1 + fraction), with 1 + fraction between sqrt(1/2) and sqrt(2).
// Zero, infinity and NaN have their logarithm as the exponent.
struct Split {
  Floats exponent, fraction;

  SPARKDL_INLINE explicit Split(Floats x) {
    const Ints subnormal = x < 0x1p-126f;
    const Ints bits = (Ints)abs(subnormal ? x * 0x1p23f : x);
    const Ints n = (bits - (Ints)splat(0.70710678f)) >> 23;
    fraction = (Floats)(bits - n * (1 << 23)) - 1;
    exponent = __builtin_convertvector(n - (subnormal & 23), Floats);
    exponent = x == 0 ? splat(-infinity) : x < infinity ? exponent : x;
  }
};

// log(1 + f) = 2 atanh(s) with s = f / (2 + f). The series' first term, 2 s, is taken as f - s f.
SPARKDL_INLINE Floats log(Floats x) {
  const Split split(x);
  const Floats f = split.fraction, s = f / (2 + f);
  Floats series = splat(2.0f / 9);
  SPARKDL_UNROLL
  for (int power = 7; power > 1; power -= 2) series = series * (s * s) + 2.0f / power;
  const Floats result = split.exponent * 0.693147181f + (f - s * (f - series * (s * s)));
  return x < 0 ? splat(not_a_number) : result;
}

// The second term makes up for the rounding of 1 + x.
SPARKDL_INLINE Floats log1p(Floats x) {
  const Floats u = 1 + x, lost = (x - (u - 1)) / u;
  return x == 0 ? x : log(u) + (lost == lost ? lost : Floats{});
}

// 2**(y log2 |x|), in float64 so that a power which float32 can hold comes out exactly.
SPARKDL_INLINE Floats pow(Floats x, Floats y) {
  constexpr double ln2 = 0.6931471805599453;
  const Split split(abs(x));
  const Wide f = SPARKDL_WIDEN(split.fraction), s = f / (2 + f);
  Wide logarithm = Wide{} + 2 / ln2 / 13;
  SPARKDL_UNROLL
  for (int power = 11; power > 0; power -= 2) logarithm = logarithm * (s * s) + 2 / ln2 / power;
  const Wide t = SPARKDL_WIDEN(y) * (SPARKDL_WIDEN(split.exponent) + logarithm * s);

  const Floats rough = SPARKDL_NARROW(t), whole = round(rough);
  const Wide r = (t - SPARKDL_WIDEN(whole)) * ln2;
  Wide series = Wide{} + 1.0 / 40320;
  constexpr double terms[] = {1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1, 1};
  SPARKDL_UNROLL
  for (double term : terms) series = series * r + term;
  const Ints in_range = abs(rough) < 160;
  const Ints n = __builtin_convertvector(in_range ? whole : Floats{}, Ints), half = n >> 1;
  Floats result = SPARKDL_NARROW(series) * power_of_two(half) * power_of_two(n - half);
  result = in_range ? result : rough < 0 ? Floats{} : rough * infinity;

  const Ints integral = round(y) == y, odd = integral & (round(0.5f * y) != 0.5f * y);
  result = odd ? copysign(result, x) : result;
  result = ((x < 0) & (x > -infinity) & ~integral) ? splat(not_a_number) : result;
  return ((y == 0) | (x == 1) | ((x == -1) & (abs(y) == infinity))) ? splat(1.0f) : result;
}

// sin(x + Quarters pi / 2). x = n pi / 2 + r with |r| <= pi / 4, where Taylor's series are short.
template <int Quarters>
SPARKDL_INLINE Floats sine(Floats x) {
  constexpr double rounder = 0x1.8p52;
  // pi / 2 in two parts, the first short enough that its product with n is exact.
  constexpr double high = 0x1.921fb544p0, low = 6.077100506506192e-11;
  const Ints large = !(abs(x) < 1e6f);
  const Wide wide = SPARKDL_WIDEN(large ? Floats{} : x);
  const Wide n = wide * 0.6366197723675814 + rounder - rounder;
  const Floats r = SPARKDL_NARROW(wide - n * high - n * low), z = r * r;
  const Floats odd =
      r + r * z * (-1.0f / 6 + z * (1.0f / 120 + z * (-1.0f / 5040 + z * (1.0f / 362880))));
  Floats even = splat(-1.0f / 3628800);
  constexpr float terms[] = {1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1};
  for (float term : terms) even = even * z + term;
  const Ints quarter = __builtin_convertvector(n, Ints) + Quarters;
  Floats result = (quarter & 1) != 0 ? even : copysign(odd, r);
  result = (quarter & 2) != 0 ? -result : result;
  if (!any(large)) return result;
  const auto exact = [](float v) { return Quarters ? __builtin_cosf(v) : __builtin_sinf(v); };
  return large ? each_lane(x, exact) : result;
}

SPARKDL_INLINE Floats sin(Floats x) { return sine<0>(x); }
SPARKDL_INLINE Floats cos(Floats x) { return sine<1>(x); }

// erfc(x) exp(x**2) for x >= 0, by formula 7.1.26 of Abramowitz and Stegun. erfc is then within
// 1.5e-7.
SPARKDL_INLINE Floats scaled_erfc(Floats x, float scale = 1) {
  const Floats t = 1 / (1 + 0.3275911f * scale * x);
  Floats series = splat(1.061405429f);
  constexpr float terms[] = {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
  for (float term : terms) series = series * t + term;
  return t * series;
}

// The standard normal distribution function.
SPARKDL_INLINE Floats normal_cdf(Floats x) {
  const Floats tail = 0.5f * scaled_erfc(abs(x), 0.70710678f) * exp(-0.5f * x * x);
  return x < 0 ? tail : 1 - tail;
}

// Below 1 by Taylor's series, whose term n is 2 / sqrt(pi) x (-x**2)**n / (n! (2 n + 1)).
SPARKDL_INLINE Floats erf(Floats x) {
  const Floats z = -x * x;
  Floats series{};
  double factorial = 3628800;
  SPARKDL_UNROLL
  for (int n = 10; n >= 0; --n) {
    series = series * z + float(1.1283791670955126 / (factorial * (2 * n + 1)));
    factorial /= max(n, 1);
  }
  return z > -1 ? x * series : copysign(1 - scaled_erfc(abs(x)) * exp(z), x);
}

// Exact, as the C library's is. The quotient may have been rounded up to a whole number.
SPARKDL_INLINE Floats fmod(Floats a, Floats b) {
  const Floats quotient = trunc(abs(a / b));
  if (any(!((quotient < 0x1p22f) & (abs(b) < infinity)))) {
    return each_lane(a, b, [](float x, float y) { return __builtin_fmodf(x, y); });
  }
  const Floats rest =
      SPARKDL_NARROW(SPARKDL_WIDEN(abs(a)) - SPARKDL_WIDEN(quotient) * SPARKDL_WIDEN(abs(b)));
  return copysign(rest < 0 ? rest + abs(b) : rest, a);
}

#define SPARKDL_BY_LANE(name)                                          \
  inline Doubles name(Doubles x) {                                     \
    return each_lane(x, [](double v) { return __builtin_##name(v); }); \
  }
SPARKDL_BY_LANE(sqrt)
SPARKDL_BY_LANE(exp)
SPARKDL_BY_LANE(expm1)
SPARKDL_BY_LANE(log)
SPARKDL_BY_LANE(log1p)
SPARKDL_BY_LANE(sin)
SPARKDL_BY_LANE(cos)
SPARKDL_BY_LANE(erf)
SPARKDL_BY_LANE(erfc)
SPARKDL_BY_LANE(tanh)
#undef SPARKDL_BY_LANE

inline Doubles normal_cdf(Doubles x) { return 0.5 * erfc(-0.7071067811865476 * x); }
inline Doubles pow(Doubles a, Doubles b) {
  return each_lane(a, b, [](double x, double y) { return __builtin_pow(x, y); });
}
inline Doubles fmod(Doubles a, Doubles b) {
  return each_lane(a, b, [](double x, double y) { return __builtin_fmod(x, y); });
}

// Python's % and //: the remainder has the divisor's sign.
template <class V>
SPARKDL_INLINE V remainder(V a, V b) {
  const V rest = fmod(a, b);
  return ((rest != 0) & ((b < 0) ^ (rest < 0))) ? rest + b : rest;
}

template <class V>
SPARKDL_INLINE V floor_divide(V a, V b) {
  const V rest = fmod(a, b), towards_zero = (a - rest) / b;
  const V nearly = ((rest != 0) & ((b < 0) ^ (rest < 0))) ? towards_zero - 1 : towards_zero;
  const V below = floor(nearly), whole = nearly - below > 0.5f ? below + 1 : below;
  return b == 0 ? a / b : nearly == 0 ? copysign(V{}, a / b) : whole;
}

template <class V>
SPARKDL_INLINE V sigmoid(V x) {
  return 1 / (1 + exp(-x));
}

}  // namespace sparkdl::SPARKDL_ISA
