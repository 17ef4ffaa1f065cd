// out = epilogue(a @ b), for each matrix of a batch: a is (..., M, K), b is (..., K, N) and out is
// (..., M, N). All have any strides, except that the rows of `out` are contiguous.
//
// With `results` and the other arguments of vector/interpreter.h, an expression over arrays of the
// shape of `out` then runs on each finished block, while that is in the cache.
// With `bf16`, the factors of all but a small product are rounded, as vector/bf16.h says.
#include "vector/bf16.h"
#include "vector/interpreter.h"
#include "vector/matvec.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// The loops are the columns, the rows and then the batch. Each block of `out` is summed in passes
// over the depth, and as a rule in `out` itself.
//
// A long sum is staged instead: a few passes are summed in scratch, and such sums are added in
// float64. If the blocks are few, the depth is also cut into pieces, whose totals phase 1 adds in
// order. The threads have no say in any of this.
template <class T>
class MatMul final : public Kernel {
 public:
  MatMul(const Arguments& arguments, const Loops& loops)
      : a_(loops.operands[loops.operand_count - 3]),
        b_(loops.operands[loops.operand_count - 2]),
        out_(loops.operands[loops.operand_count - 1]),
        depth_(from_last(arguments.array("a").shape, arguments, 0)),
        a_step_(from_last(arguments.array("a").strides, arguments, 0)),
        b_step_(from_last(arguments.array("b").strides, arguments, 1)),
        method_(choose(loops.counts[1], loops.counts[0])),
        rounded_(sizeof(T) == 4 && flag(arguments, "bf16") &&
                 rounding_pays(loops.counts[1], depth_, loops.counts[0])),
        pass_(block_depth * (method_ != Method::tiles ? 4 : rounded_ ? 2 : 1)),
        grid_(loops, widest_block(), block_rows, 1),
        blocks_(grid_.count()),
        pieces_(max(min(depth_ / shortest_piece, most_pieces / blocks_), 1)),
        epilogue_(Epilogue<T>::read(arguments, "out", loops.counts[0])),
        staged_(method_ != Method::tiles || pieces_ > 1 || depth_ > longest_run ||
                (depth_ > pass_ && epilogue_.gated && !epilogue_.gate_distance)),
        area_(staged_ ? round_up(grid_.first().size(), 16) : 0),
        large_b_(depth_ * loops.counts[0] * sizeof(T) > cached_bytes),
        large_out_(size_of(arguments, "out") * sizeof(T) > cached_bytes) {
    const Index columns = grid_.first().extent[0], rows = grid_.first().extent[1];
    if (method_ == Method::tiles) {
      count_by(a_rows_, rows, a_.strides[1]);
      count_by(a_depth_, min(depth_, pass_), a_step_);
      count_by(out_rows_, rows, out_.strides[1]);
    }
    packed_size_ =
        round_up(packed_size<T>(min(depth_, pass_), method_ == Method::tiles ? columns : 1), 16);
    band_at_ = packed_size_;
    if (rounded_) packed_size_ += rounding_bytes(min(depth_, pass_)) / sizeof(T);
    items[0] = blocks_ * pieces_;
    grain[0] = max((1 << 16) / (grid_.first().size() * depth_), 1);
    if (pieces_ > 1) items[1] = blocks_, shared_bytes = items[0] * area_ * sizeof(double);
    own_bytes = (packed_size_ + area_) * sizeof(T) + area_ * sizeof(double);
    if (!arguments.has("results")) return;
    for (Index i = 0; i < arguments.count("results"); ++i) {
      require(reduction_of(arguments, i) == Reduction::store, "reductions", "must all be stores");
    }
    band_ = max(block_capacity / columns, 1);
    expression_ = new Interpreter<T>(arguments, loops, Grid(loops, columns, min(band_, rows), 1));
    own_bytes += expression_->scratch_bytes();
  }

  ~MatMul() override { delete expression_; }

  void run(int phase, Range range, Scratch scratch) const override {
    T *const packed = static_cast<T*>(scratch.own), *const sums = packed + packed_size_;
    double* const own = reinterpret_cast<double*>(sums + area_);
    double* const shared = static_cast<double*>(scratch.shared);
    typename Interpreter<T>::Frame frame;
    if (expression_) expression_->start(frame, own + area_);
    Block block = grid_.first();
    for (Index item = range.begin; item < range.end; ++item) {
      if (pieces_ > 1 && phase == 0) {
        grid_.move(block, item / pieces_);
        const Range passes = piece(ceil_div(depth_, pass_), item % pieces_, pieces_);
        sum_staged(block, {passes.begin * pass_, min(passes.end * pass_, depth_)}, packed, sums,
                   shared + item * area_);
        continue;
      }
      grid_.move(block, item);
      if (!staged_) {
        sum_in_place(block, item, packed);
      } else if (phase == 0) {
        sum_staged(block, {0, depth_}, packed, sums, own);
        finish(block, own, sums);
      } else {
        double* const totals = shared + item * pieces_ * area_;
        for (Index i = 1; i < pieces_; ++i) {
          accumulate(Reduction::sum, totals, totals + i * area_, block.size(), false);
        }
        finish(block, totals, sums);
      }
      if (expression_) evaluate(frame, block);
    }
  }

 private:
  static constexpr Index block_rows = 480, block_depth = 256, block_columns = 64;
  static constexpr Index longest_run = 4096;  // of the depth that is summed in T
  static constexpr Index shortest_piece = 2048, most_pieces = 32;  // of all the blocks together
  static constexpr std::size_t cached_bytes = 128 << 10;

  enum class Method { tiles, one_row, one_column };

  static Index from_last(const Index* axes, const Arguments& arguments, int back) {
    return axes[arguments.array("out").rank - 1 - back];
  }

  Method choose(Index rows, Index columns) const {
    if (columns == 1 && depth_ >= 16 && (a_step_ == 1 || a_.strides[1] == 1)) {
      return Method::one_column;
    }
    return rows == 1 && (b_step_ == 1 || b_.strides[0] == 1) ? Method::one_row : Method::tiles;
  }

  // Each block rounds its rows of `a` anew, so those are wider.
  Index widest_block() const {
    return block_columns * (method_ == Method::one_row && b_step_ != 1 ? 8 : rounded_ ? 3 : 1);
  }

  // One pass on the tiles, from depth `k`. `next` is the block of the pass after it, or null.
  void multiply_pass(const Block& block, Index k, const Block* next, T* packed, T* sums,
                     const Index* sum_rows, const Epilogue<T>& epilogue) const {
    const Index columns = block.extent[0], rows = block.extent[1], depth = min(pass_, depth_ - k);
    Lookahead ahead(rows * ceil_div(columns, panel_width<T>));
    if (next) look_ahead(ahead, *next, next == &block ? k + pass_ : 0);
    pack(packed, grid_.corner<T>(b_, block) + k * b_step_, depth, b_step_, columns, b_.strides[0]);
    const Product<T> product{grid_.corner<T>(a_, block) + k * a_step_, a_rows_.begin(),
                             a_depth_.begin(), packed, sums, sum_rows, rows, depth, columns,
                             epilogue, &ahead};
    if (!rounded_) return multiply(product);
    round_panels(packed, depth, columns);
    multiply_rounded(product, packed + band_at_);
  }

  void look_ahead(Lookahead& ahead, const Block& block, Index k) const {
    const Index columns = block.extent[0], depth = min(pass_, depth_ - k);
    if (large_b_) {
      const T* const b = grid_.corner<T>(b_, block) + k * b_step_;
      if (b_.strides[0] == 1) ahead.want(b, {0, columns}, depth, b_step_);
      else if (b_step_ == 1) ahead.want(b, {0, depth}, columns, b_.strides[0]);
    }
    if (large_out_ && k == 0) {
      const T* const out = grid_.corner<T>(out_, block);
      ahead.want(out, {0, columns}, block.extent[1], out_.strides[1]);
      epilogue_.also_reads(out, [&](const T* other) {
        ahead.want(other, {0, columns}, block.extent[1], out_.strides[1]);
      });
    }
  }

  void sum_in_place(const Block& block, Index number, T* packed) const {
    Block following = block;
    const bool followed = number + 1 < blocks_ && (large_b_ || large_out_);
    if (followed) grid_.move(following, number + 1);
    for (Index k = 0; k < depth_; k += pass_) {
      const bool last = k + pass_ >= depth_;
      Epilogue<T> epilogue = last ? epilogue_.from_column(block.start[0]) : Epilogue<T>{};
      // The first pass takes the addend, which may be the memory that it overwrites.
      epilogue.accumulate = k > 0 || epilogue_.accumulate;
      epilogue.addend_distance = k > 0 ? 0 : epilogue_.addend_distance;
      multiply_pass(block, k,
                    !last      ? &block
                    : followed ? &following
                               : nullptr,
                    packed, grid_.corner<T>(out_, block), out_rows_.begin(), epilogue);
    }
  }

  // Leaves the block's sums over part of the depth in `totals`, packed.
  void sum_staged(const Block& block, Range part, T* packed, T* sums, double* totals) const {
    const Index columns = block.extent[0], rows = block.extent[1];
    Index sum_rows[block_rows];
    for (Index row = 0; method_ == Method::tiles && row < rows; ++row)
      sum_rows[row] = row * columns;
    for (Index start = part.begin; start < part.end; start += longest_run) {
      for (Index k = start; k < min(start + longest_run, part.end); k += pass_) {
        if (method_ != Method::tiles) multiply_thin(block, k, packed, sums, k > start);
        else
          multiply_pass(block, k, k + pass_ < depth_ ? &block : nullptr, packed, sums, sum_rows,
                        {nullptr, k > start});
      }
      accumulate(Reduction::sum, totals, sums, block.size(), start == part.begin);
    }
  }

  // One pass for a single row or column.
  void multiply_thin(const Block& block, Index k, T* packed, T* sums, bool add) const {
    const Index depth = min(pass_, depth_ - k);
    const T* const a = grid_.corner<T>(a_, block) + k * a_step_;
    const T* const b = grid_.corner<T>(b_, block) + k * b_step_;
    const auto contiguous = [&](const T* vector, Index step) -> const T* {
      if (step == 1) return vector;
      for (Index i = 0; i < depth; ++i) packed[i] = vector[i * step];
      return packed;
    };
    if (method_ == Method::one_row) {
      multiply_vector(sums, contiguous(a, a_step_), b, depth, b_step_, block.size(), b_.strides[0],
                      add);
    } else {
      multiply_vector(sums, contiguous(b, b_step_), a, depth, a_step_, block.size(), a_.strides[1],
                      add);
    }
  }

  void finish(const Block& block, const double* totals, T* sums) const {
    for (Index i = 0, size = block.size(); i < size; ++i) sums[i] = totals[i];
    const Epilogue<T> epilogue = epilogue_.from_column(block.start[0]);
    T* out = grid_.corner<T>(out_, block);
    for (Index row = 0; row < block.extent[1];
         ++row, sums += block.extent[0], out += out_.strides[1]) {
      for_vectors<T>(block.extent[0], [&](Index i, auto access) SPARKDL_LAMBDA {
        epilogue.finish(access.load(sums + i), out, i, access);
      });
    }
  }

  void evaluate(typename Interpreter<T>::Frame& frame, const Block& block) const {
    Block band = block;
    for (Index row = 0; row < block.extent[1]; row += band_) {
      band.start[1] = block.start[1] + row, band.extent[1] = min(band_, block.extent[1] - row);
      expression_->run(frame, band);
    }
  }

  const Operand a_, b_, out_;
  const Index depth_, a_step_, b_step_;  // the steps are along the depth
  const Method method_;
  const bool rounded_;
  const Index pass_;  // the depth at a time
  const Grid grid_;
  const Index blocks_, pieces_;
  const Epilogue<T> epilogue_;
  const bool staged_;
  const Index area_;  // room for a block that is staged
  const bool large_b_, large_out_;
  Index packed_size_, band_at_;  // a rounded band of `a` follows the packed `b`
  Table<Index> a_rows_, a_depth_, out_rows_;
  const Interpreter<T>* expression_ = nullptr;
  Index band_ = 0;  // rows that the expression takes at a time
};

template <class T>
Kernel* matmul(const Arguments& arguments) {
  const Array& out = arguments.array("out");
  require(out.rank >= 2, "out", "must have two axes or more");
  const int last = out.rank - 1;
  const Index depth = shape_of(arguments, "a", out.rank)[last];
  require(shape_of(arguments, "b", out.rank)[last - 1] == depth, "b",
          "has the wrong number of rows");
  require(out.shape[last] == 1 || out.strides[last] == 1, "out", "must have contiguous rows");
  for (int axis = 0; axis < last; ++axis) {
    require(out.shape[axis] == 1 || out.strides[axis] != 0, "out", "cannot be broadcast");
  }

  Loops loops(out);
  if (arguments.has("results")) Interpreter<T>::add_operands(loops, arguments);
  // Seen from `out`, a factor stands still along the axis where it has the depth.
  const auto add_factor = [&](const char* name, int depth_axis) {
    strided<const T>(arguments, name);
    Array factor = arguments.array(name);
    factor.shape[depth_axis] = out.shape[depth_axis], factor.strides[depth_axis] = 0;
    loops.add(factor, name);
  };
  add_factor("a", last), add_factor("b", last - 1);
  add_operand<T>(loops, arguments, "out");

  // Matrices that share their `b` become the rows of one, where the strides allow it.
  loops.merge(2);
  if (loops.operands[loops.operand_count - 2].strides[2] == 0) loops.merge(1);
  return new MatMul<T>(arguments, loops);
}

}  // namespace

extern const Entry matmul_kernels[] = {{"matmul", matmul<float>, matmul<double>}, {}};

}  // namespace sparkdl::SPARKDL_ISA
