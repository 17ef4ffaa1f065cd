// The transforms of Winograd's minimal filtering, along one axis.
//
// Correlating N values with R taps gives M = N - R + 1 results in N multiplications:
//
//     results = moments<M>(differences(values) * scale * evaluate<R>(taps))
//
// The N points are a, -a, b, -b and infinity, with zero before them if N is 6. These a and b lose
// several times less precision than the usual 1 and 2, and their powers are exact in float32.
#pragma once

#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

template <int N>
struct ToomCook {
  static_assert(N == 5 || N == 6);
  using V = Vec<float>;
  static constexpr int z = N - 5;  // the position of the point a
  static constexpr float a = 0.625f, b = 1.5f, aa = a * a, bb = b * b;

  // The reciprocal of the product of a point's distances to the other finite ones.
  static constexpr double scale(int point) {
    if (point == N - 1) return 1;
    if (point < z) return 1 / (double{aa} * bb);
    const double own = point - z < 2 ? a : b, other = point - z < 2 ? b : a;
    const double signed_own = (point - z) % 2 ? -own : own;
    return 1 / (2 * signed_own * (own * own - other * other) * (z ? signed_own : 1));
  }

  // The weight of the value at a, -a, b or -b in a cubic's value at 1.
  static constexpr double at_one(int point) {
    const double own = (point < 2 ? a : b) * (point % 2 ? -1 : 1), other = point < 2 ? bb : aa;
    return (1 + own) * (1 - other) / (2 * own * (own * own - other));
  }

  // For each point, the values weighted by the polynomial whose roots are the other points.
  struct Differences {
    static constexpr int inputs = N, outputs = N;

    static SPARKDL_INLINE void apply(const V* in, V* out) {
      if constexpr (z) out[0] = in[4] - (aa + bb) * in[2] + aa * bb * in[0];
      const V* const d = in + z;
      const V even_a = d[3] - bb * d[1], odd_a = d[2] - bb * d[0];
      const V even_b = d[3] - aa * d[1], odd_b = d[2] - aa * d[0];
      out[z] = even_a + a * odd_a, out[z + 1] = even_a - a * odd_a;
      out[z + 2] = even_b + b * odd_b, out[z + 3] = even_b - b * odd_b;
      out[z + 4] = d[4] - (aa + bb) * d[2] + aa * bb * d[0];
    }
  };

  // A polynomial's values at the points, from its `Terms` coefficients.
  template <int Terms>
  struct Evaluate {
    static constexpr int inputs = Terms, outputs = N;

    static SPARKDL_INLINE void apply(const V* in, V* out) {
      if constexpr (z) out[0] = in[0];
      SPARKDL_UNROLL
      for (int pair = 0; pair < 2; ++pair) {
        const float p = pair ? b : a;
        V even = in[0], odd = in[1];
        if constexpr (Terms > 2) even += p * p * in[2];
        if constexpr (Terms > 3) odd += p * p * in[3];
        out[z + 2 * pair] = even + p * odd, out[z + 2 * pair + 1] = even - p * odd;
      }
      out[N - 1] = in[Terms - 1];
    }
  };

  // The transpose of `Evaluate`: sums of the inputs times each power of their points.
  template <int Terms>
  struct Moments {
    static constexpr int inputs = N, outputs = Terms;

    static SPARKDL_INLINE void apply(const V* in, V* out) {
      const V even_a = in[z] + in[z + 1], odd_a = in[z] - in[z + 1];
      const V even_b = in[z + 2] + in[z + 3], odd_b = in[z + 2] - in[z + 3];
      out[0] = even_a + even_b;
      if constexpr (z) out[0] += in[0];
      out[1] = a * odd_a + b * odd_b;
      if constexpr (Terms > 2) out[2] = aa * even_a + bb * even_b;
      if constexpr (Terms > 3) out[3] = a * aa * odd_a + b * bb * odd_b;
      out[Terms - 1] += in[N - 1];
    }
  };
};

// Applies `Transform` down the columns of a square and then along its rows. `read(j, column)` fills
// in column j, and `write(i, row)` takes row i of the result.
template <class Transform, class Read, class Write>
SPARKDL_INLINE void transform_square(Read read, Write write) {
  constexpr int inputs = Transform::inputs, outputs = Transform::outputs;
  Vec<float> half[outputs][inputs];
  SPARKDL_UNROLL
  for (int j = 0; j < inputs; ++j) {
    Vec<float> column[inputs], result[outputs];
    read(j, column);
    Transform::apply(column, result);
    SPARKDL_UNROLL
    for (int i = 0; i < outputs; ++i) half[i][j] = result[i];
  }
  SPARKDL_UNROLL
  for (int i = 0; i < outputs; ++i) {
    Vec<float> row[outputs];
    Transform::apply(half[i], row);
    write(i, row);
  }
}

}  // namespace sparkdl::SPARKDL_ISA
