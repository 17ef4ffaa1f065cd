// A linear map of channels-last images that treats rows and columns separately:
//
//     y[i, j] = sum over (r, c) of rows[i, r] * columns[j, c] * x[r, c]
//
// Average pooling and upsampling are such maps, and their gradients are the transposed ones.
#include "vector/operands.h"
#include "vector/sums.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// A sparse matrix, given as (output, input, weight) triples in order of output.
template <class T>
struct Terms {
  struct Term {
    Index offset;
    T weight;
  };
  Table<Term> terms;
  Table<Index> starts;

  Terms(const Arguments& arguments, const char* name, Index outputs, Index inputs, Index stride) {
    const Index count = arguments.count(name) / 3;
    terms.reserve(count);
    starts.reserve(outputs + 1);
    for (Index i = 0; i < count; ++i) {
      const Index output = integer(arguments, name, 3 * i, max(starts.size() - 1, 0), outputs - 1);
      while (starts.size() <= output) starts.append() = i;
      terms.append() = {integer(arguments, name, 3 * i + 1, 0, inputs - 1) * stride,
                        static_cast<T>(arguments.number(name, 3 * i + 2))};
    }
    while (starts.size() <= outputs) starts.append() = count;
  }

  Index outputs() const { return starts.size() - 1; }

  struct Span {
    const Term *begin, *end;

    Index size() const { return end - begin; }
  };

  Span of(Index output) const {
    return {terms.begin() + starts[output], terms.begin() + starts[output + 1]};
  }
};

template <class T>
class Resample final : public Kernel {
  using Span = typename Terms<T>::Span;

 public:
  explicit Resample(const Arguments& arguments)
      : Resample(arguments, shape_of(arguments, "x", 4), shape_of(arguments, "y", 4)) {}

  void run(int, Range images, Scratch) const override {
    const Index channels = channels_, height = rows_.outputs(), width = columns_.outputs();
    T* y = y_ + images.begin * height * width * channels;
    for (Index image = images.begin; image < images.end; ++image) {
      const T* const x = x_ + image * input_size_;
      for (Index i = 0; i < height; ++i) {
        const Span rows = rows_.of(i);
        for (Index j = 0; j < width; ++j, y += channels) {
          const Span columns = columns_.of(j);
          const Index terms = rows.size() * columns.size();
          if (terms == 1) {
            // Nearest upsampling, and the gradient of windows that do not overlap.
            const T* const from = x + rows.begin->offset + columns.begin->offset;
            const T weight = rows.begin->weight * columns.begin->weight;
            for_vectors<T>(channels, [=](Index c, auto access) SPARKDL_LAMBDA {
              access.store(y + c, access.load(from + c) * weight);
            });
            continue;
          }
          if (terms <= short_sum) mix_channels<false>(rows, columns, x, y);
          else mix_long(rows, columns, x, y);
        }
      }
    }
  }

 private:
  Resample(const Arguments& arguments, const Index* in, const Index* out)
      : channels_(in[3]),
        input_size_(in[1] * in[2] * channels_),
        x_(dense<const T>(arguments, "x", in[0] * input_size_)),
        y_(dense<T>(arguments, "y", checked_product(in[0] * channels_, out[1] * out[2]))),
        rows_(arguments, "rows", out[1], in[1], in[2] * channels_),
        columns_(arguments, "columns", out[2], in[2], channels_) {
    items[0] = in[0];
  }

  template <bool Long>
  SPARKDL_INLINE void mix_channels(Span rows, Span columns, const T* x, T* y) const {
    const Index channels = channels_;
    Index c = 0;
    for (; c + 4 * lanes<T> <= channels; c += 4 * lanes<T>) {
      mix<Long, 4>(rows, columns, x + c, y + c, Whole<T>{});
    }
    for (; c + 2 * lanes<T> <= channels; c += 2 * lanes<T>) {
      mix<Long, 2>(rows, columns, x + c, y + c, Whole<T>{});
    }
    for_vectors<T>({c, channels}, [&](Index rest, auto access) SPARKDL_LAMBDA {
      mix<Long, 1>(rows, columns, x + rest, y + rest, access);
    });
  }

  __attribute__((noinline)) void mix_long(Span rows, Span columns, const T* x, T* y) const {
    mix_channels<true>(rows, columns, x, y);
  }

  template <bool Long, int Vectors, class Access>
  SPARKDL_INLINE void mix(Span rows, Span columns, const T* x, T* y, Access access) const {
    Vec<T> sums[Vectors] = {};
    LaneTotals<T> totals[Vectors];
    Index terms = 0;
    for (auto* row = rows.begin; row != rows.end; ++row) {
      for (auto* column = columns.begin; column != columns.end; ++column) {
        const T* const from = x + row->offset + column->offset;
        const T weight = row->weight * column->weight;
        SPARKDL_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[v] += access.load(from + v * lanes<T>) * weight;
        if (!Long || ++terms % short_sum) continue;
        SPARKDL_UNROLL
        for (int v = 0; v < Vectors; ++v) totals[v].add(sums[v]), sums[v] = Vec<T>{};
      }
    }
    SPARKDL_UNROLL
    for (int v = 0; v < Vectors; ++v) {
      access.store(y + v * lanes<T>, Long ? totals[v].rounded() + sums[v] : sums[v]);
    }
  }

  const Index channels_, input_size_;
  const T* const x_;
  T* const y_;
  const Terms<T> rows_, columns_;
};

}  // namespace

extern const Entry resample_kernels[] = {entry<Resample>("resample"), {}};

}  // namespace sparkdl::SPARKDL_ISA
