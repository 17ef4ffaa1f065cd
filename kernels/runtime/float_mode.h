// The processor's floating-point mode, which each thread has for itself.
#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace sparkdl {

// While this lives, the thread's arithmetic reads subnormal numbers as zero and gives zero in their
// place, because a processor may take a hundred cycles over each. Loads and stores keep their bits.
//
// The whole mode is set, with rounding to nearest and no traps, so that every thread computes alike
// whatever mode it inherited.
class FlushSubnormals {
 public:
  FlushSubnormals() : saved_(read()) { write(flushing); }
  FlushSubnormals(const FlushSubnormals&) = delete;
  ~FlushSubnormals() { write(saved_); }

 private:
  using Mode = std::uint64_t;

#if defined(__x86_64__)
  static constexpr Mode denormals_are_zero = 1 << 6;
  static constexpr Mode flushing = _MM_MASK_MASK | _MM_FLUSH_ZERO_ON | denormals_are_zero;
  static Mode read() { return _mm_getcsr(); }
  static void write(Mode mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  static constexpr Mode flushing = 1 << 24;  // FZ, which covers inputs and results
  static Mode read() {
    Mode mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else  // other processors keep their mode
  static constexpr Mode flushing = 0;
  static Mode read() { return 0; }
  static void write(Mode) {}
#endif

  const Mode saved_;
};

}  // namespace sparkdl
