#include "vector/instructions.h"

#include "vector/math.h"
#include "vector/noise.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

template <class T, class Function>
void loop(T* out, const T* a, const T* b, const T* c, Index count, unsigned uniform) {
  constexpr Index group = group_size<T>;
  const auto apply = [&](Index i, auto access) SPARKDL_LAMBDA {
    const auto read = [&](const T* from, int operand) SPARKDL_LAMBDA {
      return operand < Function::arity ? access.load(from + i) : Vec<T>{};
    };
    access.store(out + i, Function::template of<T>(read(a, 0), read(b, 1), read(c, 2)));
  };
  const auto step = [&](int operand) { return uniform >> operand & 1 ? 0 : group; };
  for (; count >= group; count -= group, out += group, a += step(0), b += step(1), c += step(2)) {
    for (Index i = 0; i < group; i += lanes<T>) apply(i, Whole<T>{});
  }
  _Pragma("GCC unroll 1")
  for (Index i = 0; i < count; i += lanes<T>) apply(i, Partial<T>{min(lanes<T>, count - i)});
}

#define SPARKDL_FUNCTION(name, operands, value)                                   \
  struct name##_function {                                                        \
    static constexpr int arity = operands;                                        \
    template <class T, class V>                                                   \
    static SPARKDL_INLINE V of(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) { \
      return value;                                                               \
    }                                                                             \
  };
SPARKDL_INSTRUCTIONS(SPARKDL_FUNCTION)
SPARKDL_FUNCTION(copy, 1, a)

}  // namespace

template <class T>
Instruction<T> instruction(Index opcode) {
#define SPARKDL_ROW(name, operands, ...) {operands, loop<T, name##_function>},
  static constexpr Instruction<T> table[] = {SPARKDL_INSTRUCTIONS(SPARKDL_ROW)
                                                 SPARKDL_ROW(copy, 1, )};
  return table[opcode];
}

template <class T>
void draw_noise(T* out, std::uint64_t key, std::uint64_t stream, std::uint32_t first,
                const std::uint32_t* offsets, Index count) {
  const Noise<T> noise(key, stream);
  _Pragma("GCC unroll 2")
  for (Index i = 0; i < count; i += lanes<T>) {
    typename Noise<T>::Words positions;
    __builtin_memcpy(&positions, offsets + i, sizeof positions);
    store(out + i, noise.at(positions + first));
  }
}

template Instruction<float> instruction(Index);
template Instruction<double> instruction(Index);
template void draw_noise(float*, std::uint64_t, std::uint64_t, std::uint32_t, const std::uint32_t*,
                         Index);
template void draw_noise(double*, std::uint64_t, std::uint64_t, std::uint32_t, const std::uint32_t*,
                         Index);

}  // namespace sparkdl::SPARKDL_ISA
