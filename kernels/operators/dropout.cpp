// y = x / (1 - p) where a hash of the element's position says keep, and 0 elsewhere.
//
// The mask depends only on `key` (read at each run), `stream` and the position. So backward is
// this same kernel on the gradient, and every instruction set and thread count drops the same.
#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// MurmurHash3's finaliser.
template <class Words>
SPARKDL_INLINE Words scramble(Words h) {
  h = (h ^ (h >> 16)) * 0x85ebca6bu;
  h = (h ^ (h >> 13)) * 0xc2b2ae35u;
  return h ^ (h >> 16);
}

template <class T>
class Dropout final : public Kernel {
  using Integers = typename VectorOf<std::int32_t, 4 * lanes<T>>::type;
  using Words = typename VectorOf<std::uint32_t, 4 * lanes<T>>::type;

 public:
  explicit Dropout(const Arguments& arguments)
      : size_(size_of(arguments, "x")),
        x_(dense<const T>(arguments, "x", size_)),
        y_(dense<T>(arguments, "y", size_)),
        key_(dense<const std::int64_t>(arguments, "key", 1)),
        stream_(integer(arguments, "stream", 0, 0)),
        p_(arguments.number("p")) {
    items[0] = ceil_div(size_, flat_block);
  }

  void run(int, Range blocks, Scratch) const override {
    const std::uint64_t key = *key_;
    const std::uint32_t inner = scramble<std::uint32_t>(key + stream_), outer = key >> 32;
    const T threshold = static_cast<float>(p_) * (1 << 24), scale = p_ < 1 ? 1 / (1 - p_) : 0;
    const Words offsets = __builtin_convertvector(lane_numbers<T>(), Words);
    for_vectors<T>(flat_elements(blocks, size_), [&](Index i, auto access) SPARKDL_LAMBDA {
      const Words position = offsets + static_cast<std::uint32_t>(i);
      const Words bits = scramble(scramble(position ^ inner) + outer) >> 8;
      const Vec<T> draw = __builtin_convertvector((Integers)bits, Vec<T>);
      access.store(y_ + i, access.load(x_ + i) * (draw < threshold ? Vec<T>{} : splat(scale)));
    });
  }

 private:
  const Index size_;
  const T* const x_;
  T* const y_;
  const std::int64_t* const key_;
  const std::uint32_t stream_;
  const double p_;
};

}  // namespace

extern const Entry dropout_kernels[] = {entry<Dropout>("dropout"), {}};

}  // namespace sparkdl::SPARKDL_ISA
