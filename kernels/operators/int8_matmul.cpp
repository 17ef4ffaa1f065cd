// out = epilogue((rounded((a - centres) * factors) @ b) * scales), for `a` of (M, K) and `out` of
// (M, N), both with contiguous rows. `b` is int8, as vector/int8_tile.h has it, and `totals` are the
// sums of its columns. `vnni=0` takes the path of the processors that lack VNNI.
//
// Each row is rounded by itself, to multiples of 1 / 254 of the span of its values and zero. So no
// value is clipped, and no row affects another. One that is not all finite gives NaN.
//
// `results` and the other arguments of vector/interpreter.h are as for `matmul`.
#include "vector/epilogue.h"
#include "vector/int8_tile.h"
#include "vector/interpreter.h"
#include "vector/math.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

template <class T, class Lane>
using Alike = typename VectorOf<Lane, lanes<T> * sizeof(Lane)>::type;

// Stores the nearest integers plus `zero`, which all fit in a byte.
template <class T>
SPARKDL_INLINE void store_bytes(std::uint8_t* to, Vec<T> x, std::int32_t zero) {
#if defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) {
    const auto whole = (Vec<std::int32_t>)_mm512_maskz_cvtps_epi32(0xffff, x) + zero;
    return _mm_storeu_si128((__m128i*)to, _mm512_maskz_cvtepi32_epi8(0xffff, (__m512i)whole));
  }
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 4) {
    const auto whole = (__m256i)((Vec<std::int32_t>)_mm256_cvtps_epi32(x) + zero);
    const auto shorts =
        _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    return _mm_storel_epi64((__m128i*)to, _mm_packus_epi16(shorts, shorts));
  }
#endif
  const auto whole = __builtin_convertvector(round(x), Alike<T, std::int32_t>) + zero;
  const auto bytes = __builtin_convertvector(whole, Alike<T, std::uint8_t>);
  __builtin_memcpy(to, &bytes, sizeof bytes);
}

// An item is a block of `out`. A thread rounds a band of rows when it comes to the band's blocks.
template <class T>
class Int8MatMul final : public Kernel {
 public:
  Int8MatMul(const Arguments& arguments, const Loops& loops)
      : columns_(loops.counts[0]),
        depth_(arguments.array("a").shape[1]),
        quads_(ceil_div(depth_, quad)),
        pitch_(round_up(depth_, 64)),
        a_(strided<const T>(arguments, "a")),
        a_pitch_(arguments.array("a").strides[0]),
        b_(dense<const std::int8_t>(arguments, "b",
                                    round_up(columns_, group_columns) * quads_ * quad)),
        centres_(dense<const T>(arguments, "centres", depth_)),
        factors_(dense<const T>(arguments, "factors", depth_)),
        scales_(dense<const T>(arguments, "scales", columns_)),
        totals_(dense<const T>(arguments, "totals", columns_)),
        out_(loops.operands[loops.operand_count - 1]),
        grid_(loops, int8_tile_columns, block_rows, 1),
        epilogue_(Epilogue<T>::read(arguments, "out", columns_)),
        multiply_(int8_multiply(number_or(arguments, "vnni", 1) != 0)) {
    const Index columns = grid_.first().extent[0], rows = grid_.first().extent[1];
    items[0] = grid_.count();
    grain[0] = max((1 << 18) / (grid_.first().size() * depth_), 1);
    own_bytes = band_bytes_ = pitch_ * (sizeof(T) + rows);
    if (!arguments.has("results")) return;
    for (Index i = 0; i < arguments.count("results"); ++i) {
      require(reduction_of(arguments, i) == Reduction::store, "reductions", "must all be stores");
    }
    strip_ = min(block_capacity / columns, rows);
    expression_ = new Interpreter<T>(arguments, loops, Grid(loops, columns, strip_, 1));
    own_bytes += expression_->scratch_bytes();
  }

  ~Int8MatMul() override { delete expression_; }

  void run(int, Range range, Scratch scratch) const override {
    T* const staged = static_cast<T*>(scratch.own);
    std::uint8_t* const bytes = reinterpret_cast<std::uint8_t*>(staged + pitch_);
    typename Interpreter<T>::Frame frame;
    if (expression_) expression_->start(frame, static_cast<char*>(scratch.own) + band_bytes_);
    Rounding roundings[block_rows];
    Block block = grid_.first();
    for (Index item = range.begin; item < range.end; ++item) {
      grid_.move(block, item);
      if (item == range.begin || block.start[0] == 0) {
        for (Index row = 0; row < block.extent[1]; ++row) {
          const T* const values = a_ + (block.start[1] + row) * a_pitch_;
          roundings[row] = round_row(bytes + row * pitch_, values, staged);
        }
      }
      multiply(block, bytes, roundings);
      if (expression_) evaluate(frame, block);
    }
  }

 private:
  static constexpr Index block_rows = 96;

  // A byte stands for (byte - zero) * step.
  struct Rounding {
    T step;
    std::int32_t zero;
  };

  Rounding round_row(std::uint8_t* bytes, const T* values, T* staged) const {
    const auto lesser = [](auto a, auto b) SPARKDL_LAMBDA { return a < b ? a : b; };
    const auto greater = [](auto a, auto b) SPARKDL_LAMBDA { return a > b ? a : b; };
    const T *const centres = centres_, *const factors = factors_;
    const Index depth = depth_;
    Vec<T> lows{}, highs{};
    decltype(lows < lows) unordered{};
    for_vectors<T>(depth, [&](Index k, auto access) SPARKDL_LAMBDA {
      const Vec<T> x =
          (access.load(values + k) - access.load(centres + k)) * access.load(factors + k);
      store(staged + k, x);
      lows = lesser(lows, x), highs = greater(highs, x), unordered |= x != x;
    });
    const T low = fold_lanes(lows, lesser);
    const T span = fold_lanes(unordered ? splat(T(infinity)) : highs, greater) - low;
    if (!(span > T(1e-30) && span < infinity)) {
      fill_zero(bytes, pitch_);
      return {span * 0, 0};
    }
    // Each end moves by half a step at most, so the bytes reach 255 at most.
    const T inverse = 254 / span;
    const std::int32_t zero = -round(splat(low * inverse))[0];
    fill_zero(bytes + (quads_ - 1) * quad, quad);
    for (Index k = 0; k < depth; k += lanes<T>) {
      store_bytes<T>(bytes + k, load(staged + k) * inverse, zero);
    }
    return {span / 254, zero};
  }

  void multiply(const Block& block, const std::uint8_t* bytes, const Rounding* roundings) const {
    using Ints = Alike<T, std::int32_t>;
    const Index first = block.start[0], columns = block.extent[0], out_pitch = out_.strides[1];
    const Epilogue<T> epilogue = epilogue_.from_column(first);
    const T *const scales = scales_ + first, *const totals = totals_ + first;
    T* const corner = grid_.corner<T>(out_, block);
    alignas(64) std::int32_t sums[int8_tile_rows * int8_tile_columns];
    for (Index top = 0; top < block.extent[1]; top += int8_tile_rows) {
      const Index rows = min(int8_tile_rows, block.extent[1] - top);
      for (Index row = top; row < top + rows; ++row) {
        for (Index n = 0; n < columns; n += 64 / sizeof(T)) {
          const T* const out = corner + row * out_pitch + n;
          __builtin_prefetch(out);
          epilogue.also_reads(out, [](const T* other) { __builtin_prefetch(other); });
        }
      }
      multiply_({bytes + top * pitch_, pitch_, b_ + first * quads_ * quad, rows, quads_,
                 ceil_div(columns, group_columns), sums});
      for_vectors<T>(columns, [&](Index n, auto access) SPARKDL_LAMBDA {
        const Ints total = __builtin_convertvector(access.load(totals + n), Ints);
        const Vec<T> scale = access.load(scales + n);
        for (Index row = 0; row < rows; ++row) {
          const Rounding rounding = roundings[top + row];
          Ints sum;
          __builtin_memcpy(&sum, sums + row * int8_tile_columns + n, sizeof sum);
          const Vec<T> exact = __builtin_convertvector(sum - total * rounding.zero, Vec<T>);
          epilogue.finish(exact * rounding.step * scale, corner + (top + row) * out_pitch, n, access);
        }
      });
    }
  }

  void evaluate(typename Interpreter<T>::Frame& frame, const Block& block) const {
    Block strip = block;
    for (Index row = 0; row < block.extent[1]; row += strip_) {
      strip.start[1] = block.start[1] + row, strip.extent[1] = min(strip_, block.extent[1] - row);
      expression_->run(frame, strip);
    }
  }

  const Index columns_, depth_, quads_, pitch_;  // the pitch is of the rounded rows
  const T* const a_;
  const Index a_pitch_;
  const std::int8_t* const b_;
  const T *const centres_, *const factors_, *const scales_, *const totals_;
  const Operand out_;
  const Grid grid_;
  const Epilogue<T> epilogue_;
  const Int8Multiply multiply_;
  Index band_bytes_;
  const Interpreter<T>* expression_ = nullptr;
  Index strip_ = 0;  // rows that the expression takes at a time
};

template <class T>
Kernel* int8_matmul(const Arguments& arguments) {
  const Index *a = shape_of(arguments, "a", 2), *shape = shape_of(arguments, "out", 2);
  const Array& out = arguments.array("out");
  require(a[0] == shape[0], "a", "has the wrong number of rows");
  require(a[1] <= deepest_int8, "a", "has more columns than int32 can sum");
  require(a[1] == 1 || arguments.array("a").strides[1] == 1, "a", "must have contiguous rows");
  require(shape[1] == 1 || out.strides[1] == 1, "out", "must have contiguous rows");
  require(shape[0] == 1 || out.strides[0] != 0, "out", "cannot be broadcast");
  Loops loops(out);
  if (arguments.has("results")) Interpreter<T>::add_operands(loops, arguments);
  add_operand<T>(loops, arguments, "out");
  return new Int8MatMul<T>(arguments, loops);
}

}  // namespace

extern const Entry int8_matmul_kernels[] = {
    {"int8_matmul", int8_matmul<float>, int8_matmul<double>}, {}};

}  // namespace sparkdl::SPARKDL_ISA
