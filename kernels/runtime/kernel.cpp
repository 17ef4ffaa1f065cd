#include "runtime/kernel.h"

#include <stdexcept>
#include <string>

namespace sparkdl {

Arguments::~Arguments() = default;

Kernel::Kernel() : items{}, grain{1, 1, 1}, shared_bytes(0), own_bytes(0) {}
Kernel::~Kernel() = default;

void require(bool condition, const char* name, const char* complaint) {
  if (!condition) throw std::invalid_argument(std::string(name) + " " + complaint);
}

bool has_bf16() {
#if defined(__x86_64__) && __has_include(<avx512bf16intrin.h>)
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

Index checked_product(Index a, Index b) {
  Index product;
  const bool fits = !__builtin_mul_overflow(a, b, &product) && product <= max_elements;
  require(fits, "a working array", "would exceed 2**33 elements");
  return product;
}

}  // namespace sparkdl
