// Activations. In a gradient, `b` is the output's gradient, and `a` is the output for relu, sigmoid
// and tanh and the input for the rest.
#include "vector/map.h"
#include "vector/math.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

template <class T>
SPARKDL_INLINE Vec<T> normal_density(Vec<T> x) {
  return T(0.3989422804014327) * exp(T(-0.5) * x * x);
}

// GELU's tanh approximation is x sigmoid(linear x + cubic x**3).
constexpr double gelu_linear = 1.5957691216057308, gelu_cubic = gelu_linear * 0.044715;

template <class T>
SPARKDL_INLINE Vec<T> gelu_gate(Vec<T> x) {
  return sigmoid(x * (T(gelu_linear) + T(gelu_cubic) * x * x));
}

// The derivative of x * gate, where gate = sigmoid(u) and slope = du / dx.
template <class V>
SPARKDL_INLINE V gated_derivative(V x, V gate, V slope) {
  return gate * (1 + x * (1 - gate) * slope);
}

SPARKDL_FUNCTION(Relu, 1, relu(a));
SPARKDL_FUNCTION(ReluGradient, 2, relu_gradient(a, b));
SPARKDL_FUNCTION(LeakyRelu, 1, a > 0 ? a : a * parameter);
SPARKDL_FUNCTION(LeakyReluGradient, 2, a > 0 ? b : b * parameter);
SPARKDL_FUNCTION(Relu6, 1, clamp(a, T(0), T(6)));
SPARKDL_FUNCTION(Relu6Gradient, 2, ((a <= 0) | (a >= 6)) ? V{} : b);
SPARKDL_FUNCTION(Sigmoid, 1, sigmoid(a));
SPARKDL_FUNCTION(SigmoidGradient, 2, b * (1 - a) * a);
SPARKDL_FUNCTION(Tanh, 1, tanh(a));
SPARKDL_FUNCTION(TanhGradient, 2, b * (1 - a * a));
SPARKDL_FUNCTION(Silu, 1, a * sigmoid(a));
SPARKDL_FUNCTION(SiluGradient, 2, b * gated_derivative(a, sigmoid(a), splat(T(1))));
SPARKDL_FUNCTION(Gelu, 1, a * normal_cdf(a));
SPARKDL_FUNCTION(GeluGradient, 2, b * (normal_cdf(a) + a * normal_density<T>(a)));
SPARKDL_FUNCTION(GeluTanh, 1, a * gelu_gate<T>(a));
SPARKDL_FUNCTION(GeluTanhGradient, 2,
                 b * gated_derivative(a, gelu_gate<T>(a), T(gelu_linear) + T(3 * gelu_cubic) * a * a));

}  // namespace

extern const Entry activation_kernels[] = {
    entry<Map, Relu>("relu"),
    entry<Map, ReluGradient>("relu_gradient"),
    entry<Map, LeakyRelu>("leaky_relu"),
    entry<Map, LeakyReluGradient>("leaky_relu_gradient"),
    entry<Map, Relu6>("relu6"),
    entry<Map, Relu6Gradient>("relu6_gradient"),
    entry<Map, Sigmoid>("sigmoid"),
    entry<Map, SigmoidGradient>("sigmoid_gradient"),
    entry<Map, Tanh>("tanh"),
    entry<Map, TanhGradient>("tanh_gradient"),
    entry<Map, Silu>("silu"),
    entry<Map, SiluGradient>("silu_gradient"),
    entry<Map, Gelu>("gelu"),
    entry<Map, GeluGradient>("gelu_gradient"),
    entry<Map, GeluTanh>("gelu_tanh"),
    entry<Map, GeluTanhGradient>("gelu_tanh_gradient"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
