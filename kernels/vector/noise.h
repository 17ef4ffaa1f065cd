// Random numbers that are a hash of their place, so that backward can draw them again.
#pragma once

#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

// A resumed run draws the masks that it would have drawn, so this hash must not change.
template <class T>
class Noise {
 public:
  using Words = typename VectorOf<std::uint32_t, 4 * lanes<T>>::type;

  // The key's bits must be random.
  SPARKDL_INLINE Noise(std::uint64_t key, std::uint64_t stream)
      : inner_(scramble<std::uint32_t>(key + stream)), outer_(key >> 32) {}

  // Multiples of 2**-24 in [0, 1).
  SPARKDL_INLINE Vec<T> at(Words positions) const {
    using Integers = typename VectorOf<std::int32_t, 4 * lanes<T>>::type;
    const Words bits = scramble(scramble(positions ^ inner_) + outer_) >> 8;
    return __builtin_convertvector((Integers)bits, Vec<T>) * T(0x1p-24);
  }

 private:
  // MurmurHash3's finaliser.
  template <class Word>
  static SPARKDL_INLINE Word scramble(Word h) {
    h = (h ^ (h >> 16)) * 0x85ebca6bu;
    h = (h ^ (h >> 13)) * 0xc2b2ae35u;
    return h ^ (h >> 16);
  }

  const std::uint32_t inner_, outer_;
};

}  // namespace sparkdl::SPARKDL_ISA
