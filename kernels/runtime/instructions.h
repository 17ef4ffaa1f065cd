// The instructions of a fused expression, in the order of their opcodes: each one's name, how many
// of `a`, `b` and `c` it reads, and its value. `V` is their type, a vector of `T`.
#pragma once

// clang-format off
#define SPARKDL_INSTRUCTIONS(X)                                  \
  X(neg, 1, -a)                                                  \
  X(abs, 1, abs(a))                                              \
  X(sign, 1, sign(a))                                            \
  X(floor, 1, floor(a))                                          \
  X(round, 1, round(a))                                          \
  X(trunc, 1, trunc(a))                                          \
  X(sqrt, 1, sqrt(a))                                            \
  X(exp, 1, exp(a))                                              \
  X(expm1, 1, expm1(a))                                          \
  X(log, 1, log(a))                                              \
  X(log1p, 1, log1p(a))                                          \
  X(sin, 1, sin(a))                                              \
  X(cos, 1, cos(a))                                              \
  X(erf, 1, erf(a))                                              \
  X(tanh, 1, copysign(tanh(a), a))                               \
  X(sigmoid, 1, sigmoid(a))                                      \
  X(normal_cdf, 1, normal_cdf(a))                                \
  X(relu, 1, relu(a))                                            \
  X(relu6, 1, clamp(a, T(0), T(6)))                              \
  X(add, 2, a + b)                                               \
  X(sub, 2, a - b)                                               \
  X(mul, 2, a * b)                                               \
  X(div, 2, a / b)                                               \
  X(pow, 2, pow(a, b))                                           \
  X(remainder, 2, remainder(a, b))                               \
  X(floor_divide, 2, floor_divide(a, b))                         \
  X(maximum, 2, maximum(a, b))                                   \
  X(minimum, 2, minimum(a, b))                                   \
  X(eq, 2, a == b ? V{} + 1 : V{})                               \
  X(ne, 2, a != b ? V{} + 1 : V{})                               \
  X(lt, 2, a < b ? V{} + 1 : V{})                                \
  X(le, 2, a <= b ? V{} + 1 : V{})                               \
  X(relu_gradient, 2, relu_gradient(a, b))                       \
  X(relu6_gradient, 2, ((a <= 0) | (a >= 6)) ? V{} : b)          \
  X(where, 3, a != 0 ? b : c)
// clang-format on
