// Computes a fused expression on one block at a time, each instruction a loop over the block.
//
// The arguments:
// - `in0`... and `out0`...: arrays of one shape and any strides. An output may be an input.
// - `constants` and `streams`: numbers. With streams comes `key`, one int64 that each run reads.
// - `code`: an opcode and three slots for each instruction. The slots are the inputs, the
//   constants, uniform noise for each stream, and then the result of each instruction.
// - `results`: the slot of each output.
// - `reductions`: a `Reduction` for each output. The interpreter writes only those to be stored.
#pragma once

#include "vector/blocks.h"
#include "vector/instructions.h"
#include "vector/operands.h"
#include "vector/reduce.h"

namespace sparkdl::SPARKDL_ISA {

constexpr int max_inputs = 16, max_outputs = 8;
constexpr int max_instructions = 256, max_constants = 1024, max_streams = 256;

// The elements of a block: few enough that several registers fit the first-level cache.
constexpr Index block_capacity = 1024;

inline Reduction reduction_of(const Arguments& arguments, Index output) {
  return Reduction(arguments.has("reductions") ? integer(arguments, "reductions", output, 0, 3)
                                               : 0);
}

template <class T>
class Interpreter {
 public:
  // Adds the outputs, the inputs and, if noise is drawn, the row-major positions, in that order.
  // They must be the first operands of `loops`.
  static void add_operands(Loops& loops, const Arguments& arguments);

  Interpreter(const Arguments& arguments, const Loops& loops, const Grid& grid);

  Index scratch_bytes() const { return scratch_bytes_; }

  // What one thread keeps from block to block.
  struct Frame {
    T** places;                               // where each operand and register is
    Index extent[block_rank];                 // of the last block
    Index offsets[max_outputs + max_inputs];  // of the last block in each array
  };

  void start(Frame& frame, void* scratch) const;
  void run(Frame& frame, const Block& block) const;

  // An output's values in the last block, packed.
  const T* result(const Frame& frame, Index output) const {
    return frame.places[arrays_[output].result];
  }

 private:
  // How the instructions reach an array's part of a block.
  enum class Access : char {
    in_place,
    uniform,  // an input's one value is spread over a group
    copied,   // through a register
    none,     // an output that is reduced
  };

  struct Bound : Operand {
    Access access;
    short result;  // an output's place
  };

  struct Step {
    typename Instruction<T>::Loop loop;
    short out, in[3];  // places
    unsigned char uniform;
  };

  struct Code;
  void allocate(const Code& code);
  void lay_out_scratch();
  void draw(Frame& frame, const Block& block, bool reshaped) const;

  // The places are the outputs, then the slots before the first instruction's, then the registers.
  Index input_place(Index i) const { return outputs_ + i; }
  Index constant_place(Index i) const { return input_place(inputs_) + i; }
  Index noise_place(Index i) const { return constant_place(constants_.size()) + i; }
  bool is_uniform(Index place) const;
  bool lasts(Index place) const;

  const Grid grid_;
  const Index outputs_, inputs_;
  Table<Bound> arrays_;  // the outputs, then the inputs
  Table<Step> steps_;
  Table<T> constants_;
  Table<std::int64_t> streams_;
  const std::int64_t* key_ = nullptr;
  Operand positions_{};
  Index place_count_, scratch_bytes_;
  Index lookahead_ = 0;  // bytes of each array to ask for before each step
  Table<int> homes_;     // in bytes into the scratch: each place's, and then the positions'
};

}  // namespace sparkdl::SPARKDL_ISA
