// Bags of a table's rows: their sum, with `mean` their mean, or with `winner` their maximum.
//
// `ids` is (bags, length). An id that equals `padding` is left out, and so is one outside the
// table, which keeps a wrong call within its arrays. `winner` has the output's shape and holds the
// place in its bag of each maximum: the first on a tie, and -1 for an empty bag.
#include "vector/operands.h"
#include "vector/sums.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

struct Bags {
  explicit Bags(const Arguments& arguments)
      : count(shape_of(arguments, "ids", 2)[0]),
        length(shape_of(arguments, "ids", 2)[1]),
        rows(shape_of(arguments, "table", 2)[0]),
        width(shape_of(arguments, "table", 2)[1]),
        padding(static_cast<Index>(number_or(arguments, "padding", -1))),
        ids(dense<const std::int64_t>(arguments, "ids", count * length)),
        mean(flag(arguments, "mean")) {
    require(length <= 1 << 24, "ids", "has longer bags than a float32 can number");
  }

  bool holds(Index id) const { return id >= 0 && id < rows && id != padding; }

  // Calls `visit(place, id)` for each id that counts, at some of a bag's places.
  template <class Visit>
  SPARKDL_INLINE void each(Index bag, Range places, Visit visit) const {
    for (Index place = places.begin; place < places.end; ++place) {
      const Index id = ids[bag * length + place];
      if (holds(id)) visit(place, id);
    }
  }

  Index divisor(Index bag) const {
    Index found = 0;
    if (mean) each(bag, {0, length}, [&](Index, Index) SPARKDL_LAMBDA { ++found; });
    return max(found, 1);
  }

  const Index count, length, rows, width, padding;
  const std::int64_t* const ids;
  const bool mean;
};

template <class T>
class Embedding final : public Kernel {
 public:
  explicit Embedding(const Arguments& arguments)
      : bags_(arguments),
        table_(dense<const T>(arguments, "table", bags_.rows * bags_.width)),
        y_(dense<T>(arguments, "y", checked_product(bags_.count, bags_.width))),
        winner_(optional<T>(arguments, "winner", bags_.count * bags_.width)) {
    items[0] = bags_.count;
  }

  void run(int, Range range, Scratch) const override {
    const Bags bags = bags_;
    for (Index bag = range.begin; bag < range.end; ++bag) {
      if (winner_) take_maximum(bags, bag);
      else take_sum(bags, bag);
    }
  }

 private:
  SPARKDL_INLINE void take_sum(const Bags& bags, Index bag) const {
    const T divisor = bags.divisor(bag);
    for_vectors<T>(bags.width, [&](Index i, auto access) SPARKDL_LAMBDA {
      const auto sum_rows = [&](Range places) SPARKDL_LAMBDA {
        Vec<T> sum{};
        bags.each(bag, places, [&](Index, Index id) SPARKDL_LAMBDA {
          sum += access.load(table_ + id * bags.width + i);
        });
        return sum;
      };
      const Vec<T> sum = sum_in_parts<T>({0, bags.length}, short_sum, sum_rows);
      access.store(y_ + bag * bags.width + i, bags.mean ? sum / divisor : sum);
    });
  }

  SPARKDL_INLINE void take_maximum(const Bags& bags, Index bag) const {
    for_vectors<T>(bags.width, [&](Index i, auto access) SPARKDL_LAMBDA {
      Vec<T> largest{}, winner = splat<T>(-1);
      bags.each(bag, {0, bags.length}, [&](Index place, Index id) SPARKDL_LAMBDA {
        const Vec<T> row = access.load(table_ + id * bags.width + i);
        const auto wins = (row > largest) | (winner < 0);
        largest = wins ? row : largest;
        winner = wins ? splat<T>(place) : winner;
      });
      access.store(y_ + bag * bags.width + i, largest);
      access.store(winner_ + bag * bags.width + i, winner);
    });
  }

  const Bags bags_;
  const T* const table_;
  T *const y_, *const winner_;
};

// Adds the gradient `y` to the rows of `table` that it came from.
//
// A row that takes very many terms would lose their low bits, and counting each id's repeats would
// cost as much as the sums. So after every `short_sum` terms one of them is picked, and its row's
// sum so far is set aside. However the ids repeat, a row then starts afresh about every `short_sum`
// of its own terms. The sums set aside are the terms of the next level, which is added likewise.
template <class T>
class EmbeddingBackward final : public Kernel {
 public:
  explicit EmbeddingBackward(const Arguments& arguments)
      : bags_(arguments),
        table_(dense<T>(arguments, "table", bags_.rows * bags_.width)),
        y_(dense<const T>(arguments, "y", checked_product(bags_.count, bags_.width))),
        winner_(optional<const T>(arguments, "winner", bags_.count * bags_.width)) {
    items[0] = grain[0] = shares;
    shared_bytes = checked_product(terms() / (short_sum - 1), bags_.width) * sizeof(T);
  }

  void run(int, Range own, Scratch scratch) const override {
    T* aside = static_cast<T*>(scratch.shared);
    add_gradients(own, aside);
    for (Index level = 1, count = terms() / short_sum; count > 0; ++level, count /= short_sum) {
      const T* const sums = aside;
      aside += count * bags_.width;
      for (Index term = 0; term < count; ++term) {
        if (const Index id = id_of(level, term); owns(bags_, own, id)) {
          T* const row = table_ + id * bags_.width;
          for (Index i = 0; i < bags_.width; ++i) row[i] += sums[term * bags_.width + i];
        }
        if ((term + 1) % short_sum == 0) set_aside(own, level + 1, term / short_sum, aside);
      }
    }
  }

 private:
  Index terms() const { return bags_.count * bags_.length; }

  // Each row belongs to one share, so its sum has one order whatever the number of threads.
  static bool owns(const Bags& bags, Range own, Index id) {
    if (!bags.holds(id)) return false;
    const Index share = id / neighbours % shares;
    return share >= own.begin && share < own.end;
  }

  // The picks follow multiples of the golden ratio, which keep step with no pattern in the ids.
  Index id_of(Index level, Index term) const {
    for (; level > 0; --level) {
      const std::uint64_t fraction = std::uint32_t(term) * 0x9E3779B9u;
      term = term * short_sum + (fraction * short_sum >> 32);
    }
    return bags_.ids[term];
  }

  // Makes a term of `level` from what its row holds.
  __attribute__((noinline)) void set_aside(Range own, Index level, Index term, T* aside) const {
    const Index id = id_of(level, term), width = bags_.width;
    if (!owns(bags_, own, id)) return;
    __builtin_memcpy(aside + term * width, table_ + id * width, width * sizeof(T));
    fill_zero(table_ + id * width, width);
  }

  void add_gradients(Range own, T* aside) const {
    const Bags bags = bags_;
    T* const table = table_;
    const T *const y = y_, *const winner = winner_;
    T scale = 1;
    for (Index first = 0; first < terms(); first += short_sum) {
      const Index end = min(first + short_sum, terms());
      for (Index bag = first / bags.length, at = bag * bags.length; at < end;
           ++bag, at += bags.length) {
        if (bags.mean && at >= first) scale = T{1} / bags.divisor(bag);
        const Index start = bag * bags.width;
        const Range places{max(first - at, 0), min(end - at, bags.length)};
        bags.each(bag, places, [&](Index place, Index id) SPARKDL_LAMBDA {
          if (!owns(bags, own, id)) return;
          T* const row = table + id * bags.width;
          for_vectors<T>(bags.width, [&](Index i, auto access) SPARKDL_LAMBDA {
            Vec<T> dy = access.load(y + start + i) * scale;
            if (winner) dy = access.load(winner + start + i) == T(place) ? dy : Vec<T>{};
            access.store(row + i, access.load(row + i) + dy);
          });
        });
      }
      if (end - first == short_sum) set_aside(own, 1, first / short_sum, aside);
    }
  }

  static constexpr Index shares = 64;
  static constexpr Index neighbours = 16;  // narrow rows that lie in one cache line

  const Bags bags_;
  T* const table_;
  const T *const y_, *const winner_;
};

}  // namespace

extern const Entry embedding_kernels[] = {
    entry<Embedding>("embedding"),
    entry<EmbeddingBackward>("embedding_backward"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
