// Some rows of a large `table`, which `ids` names, and the same rows side by side in `rows`.
//
// "take_rows" copies them out of the table, and "put_rows" into it. With `add`, it adds them there.
// An id outside the table is passed over. Ids that are put must be distinct.
#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

template <class T, class Puts>
class Rows final : public Kernel {
 public:
  explicit Rows(const Arguments& arguments)
      : count_(shape_of(arguments, "ids", 1)[0]),
        height_(shape_of(arguments, "table", 2)[0]),
        width_(shape_of(arguments, "table", 2)[1]),
        ids_(dense<const std::int64_t>(arguments, "ids", count_)),
        table_(operand(arguments, "table", height_ * width_, Puts::value)),
        rows_(operand(arguments, "rows", checked_product(count_, width_), !Puts::value)),
        add_(flag(arguments, "add")) {
    items[0] = count_, grain[0] = 8 * ahead;
  }

  void run(int, Range range, Scratch) const override {
    for (Index i = range.begin; i < range.end; ++i) {
      if (i + ahead < range.end) ask_for(ids_[i + ahead]);
      if (!within(ids_[i], height_)) continue;
      T *const there = table_ + ids_[i] * width_, *const here = rows_ + i * width_;
      for_vectors<T>(width_, [&](Index n, auto access) SPARKDL_LAMBDA {
        if (!Puts::value) access.store(here + n, access.load(there + n));
        else if (add_) access.store(there + n, access.load(there + n) + access.load(here + n));
        else access.store(there + n, access.load(here + n));
      });
    }
  }

 private:
  static constexpr Index ahead = 8, line = 64 / sizeof(T), most_lines = 8;

  static T* operand(const Arguments& arguments, const char* name, Index size, bool written) {
    return written ? dense<T>(arguments, name, size)
                   : const_cast<T*>(dense<const T>(arguments, name, size));
  }

  // The rows lie far apart, so each would be a wait for memory.
  SPARKDL_INLINE void ask_for(Index id) const {
    if (!within(id, height_)) return;
    for (Index n = 0; n < min(width_, most_lines * line); n += line) {
      __builtin_prefetch(table_ + id * width_ + n);
    }
  }

  const Index count_, height_, width_;
  const std::int64_t* const ids_;
  T *const table_, *const rows_;
  const bool add_;
};

template <bool Value>
struct Is {
  static constexpr bool value = Value;
};

}  // namespace

extern const Entry rows_kernels[] = {
    entry<Rows, Is<false>>("take_rows"),
    entry<Rows, Is<true>>("put_rows"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
