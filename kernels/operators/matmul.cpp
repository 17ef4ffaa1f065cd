#include "vector/operands.h"
#include "vector/tile.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// out = epilogue(a @ b). `a` and `b` have any strides, so either may be a transpose.
template <class T>
class MatMul final : public Kernel {
 public:
  explicit MatMul(const Arguments& arguments)
      : rows_(shape_of(arguments, "a", 2)[0]),
        depth_(shape_of(arguments, "a", 2)[1]),
        columns_(shape_of(arguments, "b", 2)[1]),
        a_(strided<const T>(arguments, "a")),
        b_(strided<const T>(arguments, "b")),
        out_(dense<T>(arguments, "out", checked_product(rows_, columns_))),
        epilogue_(Epilogue<T>::read(arguments, "out", columns_)) {
    const Array &a = arguments.array("a"), &b = arguments.array("b");
    require(b.shape[0] == depth_, "b", "has the wrong number of rows");
    count_by(a_rows_, rows_, a.strides[0]);
    count_by(a_depth_, depth_, a.strides[1]);
    count_by(out_rows_, rows_, columns_);
    b_depth_stride_ = b.strides[0], b_column_stride_ = b.strides[1];
    items[0] = ceil_div(columns_, block_columns) * ceil_div(rows_, block_rows);
    own_bytes = packed_size<T>(block_depth, block_columns) * sizeof(T);
  }

  void run(int, Range blocks, Scratch scratch) const override {
    T* const packed = static_cast<T*>(scratch.own);
    const Index across = ceil_div(columns_, block_columns);
    for (Index block = blocks.begin; block < blocks.end; ++block) {
      const Index row = block / across * block_rows, column = block % across * block_columns;
      const Index columns = min(block_columns, columns_ - column);
      for (Index k = 0; k < depth_; k += block_depth) {
        const Index depth = min(block_depth, depth_ - k);
        Epilogue<T> epilogue = k + depth == depth_ ? epilogue_ : Epilogue<T>{};
        epilogue.accumulate = k > 0 || epilogue_.accumulate;
        pack(packed, b_ + k * b_depth_stride_ + column * b_column_stride_, depth, b_depth_stride_,
             columns, b_column_stride_);
        multiply<T>({a_, a_rows_.begin() + row, a_depth_.begin() + k, packed, out_ + column,
                     out_rows_.begin() + row, min(block_rows, rows_ - row), depth, columns,
                     epilogue.from_column(column)});
      }
    }
  }

 private:
  static constexpr Index block_rows = 480, block_depth = 256, block_columns = 64;

  const Index rows_, depth_, columns_;
  const T *const a_, *const b_;
  T* const out_;
  const Epilogue<T> epilogue_;
  Index b_depth_stride_, b_column_stride_;
  Table<Index> a_rows_, a_depth_, out_rows_;
};

}  // namespace

extern const Entry matmul_kernels[] = {entry<MatMul>("matmul"), {}};

}  // namespace sparkdl::SPARKDL_ISA
