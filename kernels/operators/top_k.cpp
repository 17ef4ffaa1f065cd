// For each of `queries` (M, K), keeps the `items` (N, K) of highest inner product.
//
// `scores` and `places` (M, k) hold the best so far, best first, and are brought up to date. So the
// items may come in any number of calls, in which item n has the place `first + n`. An item must
// beat a score to pass it, so ties go to the earlier place. `excluded` lists in rising order the
// pairs to leave out, each as `m * N + n`.
#include "vector/tile.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// How many of the first values pass a test that the later ones fail.
template <class T, class Test>
Index leading(const T* values, Index count, Test test) {
  Index low = 0;
  for (Index high = count; low < high;) {
    const Index middle = (low + high) / 2;
    if (test(values[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The products of a band of queries with a block of items never leave the thread's scratch.
template <class T>
class TopK final : public Kernel {
 public:
  explicit TopK(const Arguments& arguments)
      : rows_(shape_of(arguments, "queries", 2)[0]),
        depth_(shape_of(arguments, "queries", 2)[1]),
        columns_(shape_of(arguments, "items", 2)[0]),
        k_(shape_of(arguments, "scores", 2)[1]),
        block_(depth_ <= pass ? 256 : 128),
        first_(integer(arguments, "first", 0, 0, Index{1} << 52)),
        exclusions_(arguments.has("excluded") ? shape_of(arguments, "excluded", 1)[0] : 0),
        queries_(dense<const T>(arguments, "queries", rows_ * depth_)),
        items_(dense<const T>(arguments, "items", checked_product(columns_, depth_))),
        excluded_(optional<const std::int64_t>(arguments, "excluded", exclusions_)),
        scores_(dense<T>(arguments, "scores", checked_product(rows_, k_))),
        places_(dense<std::int64_t>(arguments, "places", rows_ * k_)) {
    count_by(query_rows_, band_rows, depth_);
    count_by(steps_, pass, 1);
    count_by(product_rows_, band_rows, block_);
    items[0] = ceil_div(rows_, band_rows);
    grain[0] = 8;  // each range packs the items again
    own_bytes = (depth_ + band_rows) * block_ * sizeof(T);
  }

  void run(int, Range bands, Scratch scratch) const override {
    T *const packed = static_cast<T*>(scratch.own), *const products = packed + depth_ * block_;
    for (Index column = 0; column < columns_; column += block_) {
      const Index count = min(block_, columns_ - column);
      for (Index d = 0; d < depth_; d += pass) {
        pack(packed + d * block_, items_ + column * depth_ + d, min(pass, depth_ - d), 1, count,
             depth_);
      }
      for (Index band = bands.begin; band < bands.end; ++band) {
        const Index row = band * band_rows, rows = min(band_rows, rows_ - row);
        for (Index d = 0; d < depth_; d += pass) {
          multiply<T>({queries_ + row * depth_ + d, query_rows_.begin(), steps_.begin(),
                       packed + d * block_, products, product_rows_.begin(), rows,
                       min(pass, depth_ - d), count, {nullptr, d > 0}});
        }
        for (Index r = 0; r < rows; ++r) select(row + r, products + r * block_, column, count);
      }
    }
  }

 private:
  static constexpr Index pass = 256;  // of the depth

  // Nearly every block has nothing to beat a row's last score, which its maximum shows.
  SPARKDL_INLINE void select(Index row, const T* products, Index column, Index count) const {
    const T& last = scores_[row * k_ + k_ - 1];
    Vec<T> best = splat(last);
    for_vectors<T>(count, [&](Index i, auto access) SPARKDL_LAMBDA {
      const Vec<T> v = access.keep(access.load(products + i), last);
      best = v > best ? v : best;
    });
    if (!(fold_lanes(best, [](auto a, auto b) SPARKDL_LAMBDA { return a > b ? a : b; }) > last)) {
      return;
    }
    for (Index i = 0; i < count; ++i) {
      if (products[i] > last) offer(row, column + i, products[i]);
    }
  }

  void offer(Index row, Index column, T score) const {
    const std::int64_t pair = row * columns_ + column;
    const Index found = leading(excluded_, exclusions_, [=](auto other) { return other < pair; });
    if (found < exclusions_ && excluded_[found] == pair) return;
    T* const scores = scores_ + row * k_;
    std::int64_t* const places = places_ + row * k_;
    const Index at = leading(scores, k_ - 1, [=](T other) { return other >= score; });
    __builtin_memmove(scores + at + 1, scores + at, (k_ - 1 - at) * sizeof *scores);
    __builtin_memmove(places + at + 1, places + at, (k_ - 1 - at) * sizeof *places);
    scores[at] = score, places[at] = first_ + column;
  }

  const Index rows_, depth_, columns_, k_, block_, first_, exclusions_;
  const T *const queries_, *const items_;
  const std::int64_t* const excluded_;
  T* const scores_;
  std::int64_t* const places_;
  Table<Index> query_rows_, steps_, product_rows_;
};

}  // namespace

extern const Entry top_k_kernels[] = {entry<TopK>("top_k"), {}};

}  // namespace sparkdl::SPARKDL_ISA
