// An elementwise expression whose results are stored or reduced. vector/interpreter.h gives the
// arguments. A reduced output has strides of zero along the axes that it reduces, which are the
// same for all, and `scales` has a factor for each output that is a sum.
#include "vector/interpreter.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// A strip is the blocks that reduce to the same elements: a single block if nothing is reduced.
// Phase 0 takes them in order and keeps totals in float64. If the strips are few and long, it takes
// them in pieces, whose totals phase 1 combines in order. The threads have no say in any of this.
template <class T>
class Fused final : public Kernel {
 public:
  Fused(const Arguments& arguments, const Loops& loops, unsigned reduced)
      : reduced_(reduced),
        grid_(cut(arguments, loops, reduced)),
        interpreter_(arguments, loops, grid_),
        strips_(grid_.count() ? grid_.count(~reduced) : 0),
        length_(max(grid_.count(reduced), 1)),
        width_(round_up(kept(grid_.first()).size(), 16)) {
    const Index outputs = arguments.count("results");
    reductions_.reserve(outputs);
    for (Index i = 0; i < outputs; ++i) {
      const Reduction kind = reduction_of(arguments, i);
      const bool scaled = kind == Reduction::sum && arguments.has("scales");
      if (kind == Reduction::store) continue;
      reductions_.append() = {loops.operands[i], i, kind,
                              scaled ? arguments.number("scales", i) : 1};
    }

    // A piece is long enough that its totals cost little beside it.
    const Index size = grid_.first().size();
    const Index shortest = ceil_div(max(4 * flat_block, 64 * width_), size);
    pieces_ = max(min(length_ / shortest, most_pieces / max(strips_, 1)), 1);
    bundle_ = max(flat_block / (length_ * size), 1);
    items[0] = ceil_div(strips_ * pieces_, bundle_);
    const Index totals_bytes = reductions_.size() * width_ * sizeof(double);
    if (pieces_ > 1) items[1] = strips_, shared_bytes = strips_ * pieces_ * totals_bytes;
    own_bytes = interpreter_.scratch_bytes() + totals_bytes + width_ * sizeof(T);
  }

  void run(int phase, Range range, Scratch scratch) const override {
    const Index totals_size = reductions_.size() * width_;
    double* const shared = static_cast<double*>(scratch.shared);
    double* const own = static_cast<double*>(scratch.own) + interpreter_.scratch_bytes() / 8;
    T* const staged = reinterpret_cast<T*>(own + totals_size);
    Block block = grid_.first();
    if (phase == 1) {
      for (Index strip = range.begin; strip < range.end; ++strip) {
        grid_.move(block, strip, ~reduced_);
        combine(block, shared + strip * pieces_ * totals_size, staged);
      }
      return;
    }

    typename Interpreter<T>::Frame frame;
    interpreter_.start(frame, scratch.own);
    const Index end = min(range.end * bundle_, strips_ * pieces_);
    for (Index item = range.begin * bundle_; item < end; ++item) {
      const bool whole = pieces_ == 1;
      grid_.move(block, whole ? item : item / pieces_, ~reduced_);
      const Range part = whole ? Range{0, length_} : piece(length_, item % pieces_, pieces_);
      double* const totals = whole ? own : shared + item * totals_size;
      for (Index i = part.begin; i < part.end; ++i) {
        if (reduced_) grid_.move(block, i, reduced_);
        interpreter_.run(frame, block);
        if (reductions_.size()) reduce(frame, block, totals, i == part.begin, staged);
      }
      if (whole && length_ > 1) combine(block, totals, staged);
    }
  }

 private:
  static constexpr Index most_pieces = 128;  // of all the strips together

  struct Reduced : Operand {
    Index output;
    Reduction kind;
    double scale;
  };

  static Grid cut(const Arguments& arguments, const Loops& loops, unsigned reduced) {
    // A lone instruction on flat arrays needs no register, and so no room in the cache.
    const bool lone = !arguments.has("streams") && !reduced && loops.depth == 1 &&
                      (!arguments.has("code") || arguments.count("code") <= 4);
    const Index capacity = lone ? flat_block : block_capacity;
    // Within a block, the loops that are reduced must be neighbours.
    return Grid::fitting(loops, capacity, capacity, (reduced & 0b111) == 0b101 ? 2 : block_rank);
  }

  // What is left of a block once it is reduced.
  Block kept(Block block) const {
    for (int loop = 0; loop < block_rank; ++loop) {
      if (reduced_ >> loop & 1) block.extent[loop] = 1;
    }
    return block;
  }

  void reduce(const typename Interpreter<T>::Frame& frame, const Block& block, double* totals,
              bool first, T* staged) const {
    Index outer = 1, count = 1, inner = 1;
    for (int loop = 0; loop < block_rank; ++loop) {
      (reduced_ >> loop & 1 ? count : count > 1 ? outer : inner) *= block.extent[loop];
    }
    for (const Reduced& reduced : reductions_) {
      const T* values = interpreter_.result(frame, reduced.output);
      if (count > 1)
        reduce_block(reduced.kind, staged, values, outer, count, inner), values = staged;
      if (length_ > 1) accumulate(reduced.kind, totals, values, outer * inner, first);
      else write(reduced, kept(block), values, staged);
      totals += width_;
    }
  }

  // Writes the results of a strip from the totals of its pieces.
  void combine(const Block& block, double* totals, T* staged) const {
    const Block results = kept(block);
    for (const Reduced& reduced : reductions_) {
      for (Index i = 1; i < pieces_; ++i) {
        const double* const more = totals + i * reductions_.size() * width_;
        accumulate(reduced.kind, totals, more, results.size(), false);
      }
      write(reduced, results, totals, staged);
      totals += width_;
    }
  }

  template <class Total>
  void write(const Reduced& reduced, const Block& results, const Total* totals, T* staged) const {
    const T* values = reinterpret_cast<const T*>(totals);
    if (const double scale = reduced.scale; scale != 1 || sizeof(Total) != sizeof(T)) {
      for (Index i = 0, size = results.size(); i < size; ++i) staged[i] = totals[i] * scale;
      values = staged;
    }
    copy_block(grid_.corner<T>(reduced, results), reduced.strides, values,
               Packed(results.extent).strides, results.extent);
  }

  const unsigned reduced_;  // a set of loops
  const Grid grid_;
  const Interpreter<T> interpreter_;
  const Index strips_, length_;  // the length is in blocks
  const Index width_;            // room for a strip's results
  Index pieces_;                 // of each strip
  Index bundle_;                 // short strips to an item
  Table<Reduced> reductions_;
};

// The set of loops along which the reduced outputs stand still.
unsigned reduced_loops(const Arguments& arguments, const Loops& loops) {
  unsigned common = all_loops;
  for (Index i = 0; i < min(arguments.count("results"), loops.operand_count); ++i) {
    if (reduction_of(arguments, i) == Reduction::store) continue;
    unsigned own = 0;
    for (int loop = 0; loop < loops.depth; ++loop) own |= !loops.operands[i].strides[loop] << loop;
    require(common == all_loops || common == own, "the outputs", "reduce different axes");
    common = own;
  }
  return common == all_loops ? 0 : common;
}

template <class T>
Kernel* fused(const Arguments& arguments) {
  Loops loops(arguments.array("out0"));
  Interpreter<T>::add_operands(loops, arguments);
  loops.follow_memory();
  loops.merge();
  return new Fused<T>(arguments, loops, reduced_loops(arguments, loops));
}

}  // namespace

extern const Entry fused_kernels[] = {{"fused", fused<float>, fused<double>}, {}};

}  // namespace sparkdl::SPARKDL_ISA
