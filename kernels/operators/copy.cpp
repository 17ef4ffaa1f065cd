// `copy` writes `a` to `out`, and `fill` writes zeros there. Both take any strides.
// `to_float` converts the integers `a`, which are contiguous as `out` is.
#include "vector/blocks.h"
#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

template <class T>
class Copy final : public Kernel {
 public:
  Copy(const Loops& loops, bool transposes)
      : out_(loops.operands[0]),
        a_(loops.operands[1]),
        grid_(transposes ? Grid::fitting(loops, 4 * flat_block, 256)
                         : Grid::fitting(loops, flat_block, flat_block)) {
    items[0] = grid_.count();
  }

  void run(int, Range blocks, Scratch) const override {
    Block block = grid_.first();
    for (Index number = blocks.begin; number < blocks.end; ++number) {
      grid_.move(block, number);
      copy_block(grid_.corner<T>(out_, block), out_.strides, grid_.corner<const T>(a_, block),
                 a_.strides, block.extent);
    }
  }

 private:
  const Operand out_, a_;
  const Grid grid_;
};

template <class T, bool Zeros>
Kernel* copy(const Arguments& arguments) {
  static T zero = 0;
  Loops loops(arguments.array("out"));
  add_operand<T>(loops, arguments, "out");
  if (Zeros) loops.operands[loops.operand_count++] = {&zero, {}};
  else add_operand<const T>(loops, arguments, "a");
  loops.follow_memory();
  loops.merge();

  // If `a` is contiguous along another loop than `out`, these two make the planes to transpose.
  const Index* const strides = loops.operands[1].strides;
  int along = 0;
  while (along < loops.depth && strides[along] != 1) ++along;
  const bool transposes = along > 0 && along < loops.depth && strides[0] != 0;
  for (; transposes && along > 1; --along) loops.swap(along, along - 1);
  return new Copy<T>(loops, transposes);
}

template <class T>
class ToFloat final : public Kernel {
 public:
  explicit ToFloat(const Arguments& arguments)
      : out_(dense<T>(arguments, "out", size_of(arguments, "a"))),
        a_(dense<const Index>(arguments, "a", size_of(arguments, "a"))) {
    items[0] = size_of(arguments, "a"), grain[0] = 1 << 16;
  }

  void run(int, Range elements, Scratch) const override {
    for (Index i = elements.begin; i < elements.end; ++i) out_[i] = a_[i];
  }

 private:
  T* const out_;
  const Index* const a_;
};

}  // namespace

extern const Entry copy_kernels[] = {
    {"copy", copy<float, false>, copy<double, false>},
    {"fill", copy<float, true>, copy<double, true>},
    entry<ToFloat>("to_float"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
