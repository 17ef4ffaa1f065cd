// Cuts a nest of loops into blocks, and moves a block's elements between layouts.
#pragma once

#include "runtime/loops.h"
#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {

// Ask for a const T to read, a plain T to write.
template <class T>
void add_operand(Loops& loops, const Arguments& arguments, const char* name) {
  strided<T>(arguments, name), size_of(arguments, name);  // for their checks
  loops.add(arguments.array(name), name);
}

// A block spans part of the three innermost loops: its columns, rows and planes.
constexpr int block_rank = 3;

struct Block {
  Index start[max_rank], extent[block_rank];

  Index size() const { return extent[0] * extent[1] * extent[2]; }
};

// A set of loops has a bit for each.
constexpr unsigned all_loops = ~0u;

class Grid {
 public:
  Grid(const Loops& loops, Index columns, Index rows, Index planes)
      : depth_(max(loops.depth, 1)), first_{{}, {columns, rows, planes}} {
    for (int loop = 0; loop < max_rank; ++loop) {
      counts_[loop] = loops.counts[loop];
      if (loop < block_rank) first_.extent[loop] = max(min(step(loop), counts_[loop]), 1);
      cuts_[loop] = ceil_div(counts_[loop], step(loop));
    }
  }

  // Blocks of at most `capacity` elements and `widest` columns, which span at most `span` loops.
  static Grid fitting(const Loops& loops, Index capacity, Index widest, int span = block_rank) {
    Index extent[block_rank] = {1, 1, 1};
    for (int loop = 0; loop < span; capacity /= extent[loop++]) {
      const Index count = max(loops.counts[loop], 1), room = loop ? capacity : widest;
      // Even pieces, of a multiple that keeps the next block's vectors whole and aligned.
      const Index unit = room >= 256 ? 64 : room >= 16 ? 16 : room >= 8 ? 8 : 1;
      const Index pieces = ceil_div(count, room / unit * unit);
      extent[loop] = count <= room ? count : round_up(ceil_div(count, pieces), unit);
      if (count > room && room == capacity) break;
    }
    return {loops, extent[0], extent[1], extent[2]};
  }

  // No block is larger.
  const Block& first() const { return first_; }

  Index count(unsigned loops = all_loops) const {
    Index blocks = 1;
    for (int loop = 0; loop < depth_; ++loop) blocks *= loops >> loop & 1 ? cuts_[loop] : 1;
    return blocks;
  }

  // Moves the block, along `loops` alone, to the place with that number.
  SPARKDL_INLINE void move(Block& block, Index number, unsigned loops = all_loops) const {
    for (int loop = 0; loop < depth_; ++loop) {
      const Index cuts = cuts_[loop];
      if (!(loops >> loop & 1) || cuts == 1) continue;
      const Index rest = number < cuts ? 0 : number / cuts;
      const Index start = block.start[loop] = (number - rest * cuts) * step(loop);
      if (loop < block_rank) block.extent[loop] = min(step(loop), counts_[loop] - start);
      number = rest;
    }
  }

  SPARKDL_INLINE Index offset(const Operand& operand, const Block& block) const {
    Index sum = 0;
    _Pragma("GCC unroll 1")
    for (int loop = 0; loop < depth_; ++loop)
      sum += opaque(block.start[loop] * operand.strides[loop]);
    return sum;
  }

  template <class T>
  SPARKDL_INLINE T* corner(const Operand& operand, const Block& block) const {
    return static_cast<T*>(operand.data) + offset(operand, block);
  }

  // Whether the elements of each block lie one after another.
  bool is_contiguous(const Operand& operand) const {
    Index size = 1;
    bool whole = true;
    for (int loop = 0; loop < block_rank; size *= step(loop++)) {
      if (step(loop) > 1 && !(whole && operand.strides[loop] == size)) return false;
      whole &= cuts_[loop] == 1 || step(loop) == 1;
    }
    return true;
  }

  // Whether the elements of each block are one and the same.
  bool is_uniform(const Operand& operand) const {
    for (int loop = 0; loop < block_rank; ++loop) {
      if (step(loop) > 1 && operand.strides[loop] != 0) return false;
    }
    return true;
  }

 private:
  Index step(int loop) const { return loop < block_rank ? first_.extent[loop] : 1; }

  int depth_;
  Block first_;
  Index counts_[max_rank], cuts_[max_rank];
};

// The strides of a block whose elements lie one after another.
struct Packed {
  Index strides[block_rank];

  explicit Packed(const Index* extent) : strides{1, extent[0], extent[0] * extent[1]} {}
};

// With `spare`, `to` is packed and has room for a vector more.
template <class T>
void copy_block(T* to, const Index* to_strides, const T* from, const Index* from_strides,
                const Index* extent, bool spare = false);

}  // namespace sparkdl::SPARKDL_ISA
