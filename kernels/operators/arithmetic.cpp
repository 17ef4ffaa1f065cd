// Copies, sums and broadcast arithmetic. In a gradient, `c` is the output's gradient.
#include "vector/map.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

SPARKDL_FUNCTION(Identity, 1, a);
struct Copy : Identity {
  static constexpr bool copies = true;
};

SPARKDL_FUNCTION(Fill, 0, splat(parameter));
SPARKDL_FUNCTION(Scale, 1, a * parameter);
SPARKDL_FUNCTION(Add, 2, a + b);
SPARKDL_FUNCTION(AddRelu, 2, relu(a + b));
SPARKDL_FUNCTION(Subtract, 2, a - b);
SPARKDL_FUNCTION(Multiply, 2, a * b);
SPARKDL_FUNCTION(Divide, 2, a / b);
SPARKDL_FUNCTION(DivisorGradient, 3, -c * (a / b / b));
SPARKDL_FUNCTION(Maximum, 2, ((a > b) | (a != a)) ? a : b);
SPARKDL_FUNCTION(Minimum, 2, ((a < b) | (a != a)) ? a : b);
// The gradient of max(a, b) by a, or of min(a, b) by b. A tie is shared evenly, as in PyTorch.
SPARKDL_FUNCTION(LargerGradient, 3, a < b ? V{} : a == b ? c / 2 : c);

}  // namespace

extern const Entry arithmetic_kernels[] = {
    entry<Map, Copy>("copy"),
    entry<Map, Fill>("fill"),
    entry<Map, Broadcasting<Scale>>("scale"),
    entry<Map, Add>("add"),
    entry<Map, AddRelu>("add_relu"),
    entry<Map, Broadcasting<Subtract>>("sub"),
    entry<Map, Broadcasting<Multiply>>("mul"),
    entry<Map, Divide>("div"),
    entry<Map, DivisorGradient>("divisor_gradient"),
    entry<Map, Maximum>("max"),
    entry<Map, Minimum>("min"),
    entry<Map, LargerGradient>("larger_gradient"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
