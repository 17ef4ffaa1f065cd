// Each instruction of a fused expression as a loop over a block, and the noise that one may draw.
#pragma once

#include "runtime/instructions.h"
#include "vector/simd.h"

namespace sparkdl::SPARKDL_ISA {

// The loops take this many elements at a time. An operand with one value for the whole block holds
// only one such group.
template <class T>
constexpr Index group_size = 4 * lanes<T>;

template <class T>
struct Instruction {
  // Bits 0 to 2 of `uniform` say which operands have one value. `out` may be any other operand.
  using Loop = void (*)(T* out, const T* a, const T* b, const T* c, Index count, unsigned uniform);

  int arity;
  Loop loop;
};

#define SPARKDL_ONE(...) +1
constexpr int opcode_count = SPARKDL_INSTRUCTIONS(SPARKDL_ONE);
#undef SPARKDL_ONE

// An instruction that only the interpreter adds.
constexpr int copy_opcode = opcode_count;

template <class T>
Instruction<T> instruction(Index opcode);

// out[i] is a multiple of 2**-24 in [0, 1): a hash of the key, the stream and the position
// `first + offsets[i]`. The key's bits must be random. Both arrays have room for whole vectors.
template <class T>
void draw_noise(T* out, std::uint64_t key, std::uint64_t stream, std::uint32_t first,
                const std::uint32_t* offsets, Index count);

}  // namespace sparkdl::SPARKDL_ISA
