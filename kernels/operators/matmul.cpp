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
    for (Index number = blocks.begin; number < blocks.end; ++number) {
      for (Index k = 0; k < depth_; k += block_depth) {
        const bool last = k + block_depth >= depth_;
        multiply_block(block(number, k), last ? block(number + 1, 0) : block(number, k + block_depth),
                       static_cast<T*>(scratch.own));
      }
    }
  }

 private:
  static constexpr Index block_rows = 480, block_depth = 256, block_columns = 64;

  struct Block {
    Index row, k, column, rows, depth, columns;
  };

  Block block(Index number, Index k) const {
    const Index across = ceil_div(columns_, block_columns);
    const Index row = number / across * block_rows, column = number % across * block_columns;
    return {row, k, column, min(block_rows, rows_ - row), min(block_depth, depth_ - k),
            min(block_columns, columns_ - column)};
  }

  Index b_offset(const Block& at) const { return at.k * b_depth_stride_ + at.column * b_column_stride_; }

  void multiply_block(const Block& now, const Block& next, T* packed) const {
    Lookahead ahead(now.rows * ceil_div(now.columns, panel_width<T>));
    if (next.rows > 0 && depth_ * columns_ * sizeof(T) > 128 << 10) {
      const Index start = b_offset(next);
      if (b_column_stride_ == 1) ahead.want(b_, {start, start + next.columns}, next.depth, b_depth_stride_);
      else if (b_depth_stride_ == 1) ahead.want(b_, {start, start + next.depth}, next.columns, b_column_stride_);
    }
    if (next.rows > 0 && next.k == 0 && rows_ * columns_ * sizeof(T) > 128 << 10) {
      ahead.want(out_ + next.row * columns_, {next.column, next.column + next.columns}, next.rows, columns_);
    }
    Epilogue<T> epilogue = now.k + now.depth == depth_ ? epilogue_ : Epilogue<T>{};
    epilogue.accumulate = now.k > 0;
    pack(packed, b_ + b_offset(now), now.depth, b_depth_stride_, now.columns, b_column_stride_);
    multiply<T>({a_, a_rows_.begin() + now.row, a_depth_.begin() + now.k, packed, out_ + now.column,
                 out_rows_.begin() + now.row, now.rows, now.depth, now.columns,
                 epilogue.from_column(now.column), &ahead});
  }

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
