// Chooses a method for each convolution. convolution/problem.h gives the arguments.
#include "convolution/problem.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// Only float32 has faster methods. float64 is for checking, and keeps to the plain sum.
// `no_winograd` rules out Winograd's method, which may round equal windows differently.
template <class T, Direction direction>
Kernel* choose(const Arguments& arguments) {
  const Problem<T> problem(arguments, direction, integer(arguments, "groups", 0, 1));
  constexpr bool weight = direction == Direction::weight;
  if constexpr (sizeof(T) == 4) {
    if (Kernel* kernel = overlap_add(problem)) return kernel;
    if (Kernel* kernel = widened(problem)) return kernel;
    Kernel* const kernel = flag(arguments, "no_winograd") ? nullptr
                           : weight                       ? winograd_weight_gradient(problem)
                                                          : winograd(problem);
    if (kernel) return kernel;
  }
  return weight ? direct_weight_gradient(problem) : direct(problem);
}

template <Direction direction>
constexpr Entry convolution(const char* name) {
  return {name, choose<float, direction>, choose<double, direction>};
}

}  // namespace

extern const Entry convolution_kernels[] = {
    convolution<Direction::forward>("conv_forward"),
    convolution<Direction::backward>("conv_backward"),
    convolution<Direction::weight>("conv_weight_gradient"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
