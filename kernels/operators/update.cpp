// The driver's update of one parameter, in two passes over `gradient`.
//
// "regularize" turns the summed gradient into the one that the optimizer is to see, and measures
// it. An optimizer's kernel then clips it and leaves the new weights in its place, so that the
// caller can still refuse a step that is not finite.
#include "vector/operands.h"
#include "vector/optimizers.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// Sums the squares of `term(i, access)` over one block. A sum that overflows float32, or is so small
// that flushed squares may count, is done again by the caller's `element(i)`, in float64.
template <class T, class Term, class Single>
SPARKDL_INLINE double block_squares(Range elements, Term term, Single element) {
  Vec<T> squares{}, magnitudes{};
  for_vectors<T>(elements, [&](Index i, auto access) SPARKDL_LAMBDA {
    const Vec<T> value = access.keep(term(i, access));
    squares += value * value, magnitudes += abs(value);
  });
  double sum = sum_lanes<T>(squares);
  const bool underflows = sum < 1e-27 && sum_lanes<T>(magnitudes) > 0;
  if (!__builtin_isinf(sum) && !underflows) return sum;
  sum = 0;
  for (Index i = elements.begin; i < elements.end; ++i) sum += double{element(i)} * element(i);
  return sum;
}

inline double sum_in_order(const double* values, Index count) {
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += values[i];
  return sum;
}

// gradient = scale * (gradient * factor + l1 * sign(weight) + l2 * weight), and `squares` is the
// sum of its squares. `factor` is read at each run.
template <class T>
class Regularize final : public Kernel {
 public:
  explicit Regularize(const Arguments& arguments)
      : size_(size_of(arguments, "weight")),
        weight_(dense<const T>(arguments, "weight", size_)),
        gradient_(dense<T>(arguments, "gradient", size_)),
        factor_(dense<const double>(arguments, "factor", 1)),
        squares_(dense<double>(arguments, "squares", 1)),
        l1_(arguments.number("l1")),
        l2_(arguments.number("l2")),
        scale_(arguments.number("scale")) {
    items[0] = ceil_div(size_, flat_block), items[1] = 1;
    shared_bytes = items[0] * sizeof(double);
  }

  void run(int phase, Range blocks, Scratch scratch) const override {
    double* const squares = static_cast<double*>(scratch.shared);
    if (phase == 1) {
      *squares_ = sum_in_order(squares, items[0]);
      return;
    }
    const T factor = *factor_, l1 = l1_, l2 = l2_, scale = scale_;
    const T* const weight = weight_;
    T* const gradient = gradient_;
    const auto regularize = [=](Index i, auto access) SPARKDL_LAMBDA {
      Vec<T> g = access.load(gradient + i) * factor;
      if (l1 != 0 || l2 != 0)
        g += l1 * sign(access.load(weight + i)) + l2 * access.load(weight + i);
      access.store(gradient + i, g * scale);
      return g * scale;
    };
    for (Index block = blocks.begin; block < blocks.end; ++block) {
      squares[block] = block_squares<T>(flat_elements({block, block + 1}, size_), regularize,
                                        [=](Index i) { return gradient[i]; });
    }
  }

 private:
  const Index size_;
  const T* const weight_;
  T* const gradient_;
  const double* const factor_;
  double* const squares_;
  const T l1_, l2_, scale_;
};

template <template <class> class R, bool Layerwise = false>
struct Using {
  template <class T>
  using Rule = R<T>;
  static constexpr bool layerwise = Layerwise;
};

// `first` and `second` are the optimizer's state, zero at first. `finite` is cleared if any new
// weight is not. Phase 0 is the layer-wise rules' measuring pass, and phase 1 the step.
template <class T, class Choice>
class Update final : public Kernel {
  using Rule = typename Choice::template Rule<T>;

 public:
  explicit Update(const Arguments& arguments)
      : size_(size_of(arguments, "weight")),
        weight_(dense<const T>(arguments, "weight", size_)),
        gradient_(dense<T>(arguments, "gradient", size_)),
        step_(dense<const double>(arguments, "step", 4)),
        finite_(dense<std::int64_t>(arguments, "finite", 1)) {
    for (int i = 0; i < Rule::settings; ++i) settings_[i] = arguments.number("settings", i);
    const int states = Rule(settings_, Step{1, 0, 0, 0}).states;
    first_ = states > 0 ? dense<T>(arguments, "first", size_) : nullptr;
    second_ = states > 1 ? dense<T>(arguments, "second", size_) : nullptr;
    items[1] = ceil_div(size_, flat_block);
    items[0] = Choice::layerwise ? items[1] : 0;
    shared_bytes = 2 * items[0] * sizeof(double);
  }

  void run(int phase, Range blocks, Scratch scratch) const override {
    Step step{step_[0], step_[1], step_[2], step_[3]};
    Rule rule(settings_, step);
    if constexpr (Choice::layerwise) {
      double* const weights = static_cast<double*>(scratch.shared);
      double* const directions = weights + items[0];
      if (phase == 0) return measure(rule, step, blocks, weights, directions);
      rule.adapt(__builtin_sqrt(sum_in_order(weights, items[0])),
                 __builtin_sqrt(sum_in_order(directions, items[0])));
      step.clip_factor = 1, step.clip_value = __builtin_inf();
    }
    const auto replace =
        replacer(step, [rule](Slot<T>& s) SPARKDL_LAMBDA { return rule.apply(s); });
    Vec<T> poison{};  // zero times a weight is NaN unless the weight is finite
    for_vectors<T>(flat_elements(blocks, size_), [&](Index i, auto access) SPARKDL_LAMBDA {
      poison += access.keep(replace(i, access)) * 0;
    });
    if (sum_lanes<T>(poison) != 0) __atomic_store_n(finite_, 0, __ATOMIC_RELAXED);
  }

 private:
  // A function of (i, access) that replaces that vector of the gradient by `formula(slot)`.
  template <class Formula>
  SPARKDL_INLINE auto replacer(Step step, Formula formula) const {
    const T factor = step.clip_factor, limit = step.clip_value;
    return [=, weight = weight_, gradient = gradient_, first = first_, second = second_](
               Index i, auto access) SPARKDL_LAMBDA {
      Slot<T> slot{
          access.load(weight + i), clamp(access.load(gradient + i) * factor, -limit, limit),
          first ? access.load(first + i) : Vec<T>{}, second ? access.load(second + i) : Vec<T>{}};
      const Vec<T> result = formula(slot);
      if (first) access.store(first + i, slot.first);
      if (second) access.store(second + i, slot.second);
      access.store(gradient + i, result);
      return result;
    };
  }

  void measure(Rule rule, Step step, Range blocks, double* weights, double* directions) const {
    const auto direct =
        replacer(step, [rule](Slot<T>& s) SPARKDL_LAMBDA { return rule.direction(s); });
    for (Index block = blocks.begin; block < blocks.end; ++block) {
      const Range elements = flat_elements({block, block + 1}, size_);
      weights[block] = block_squares<T>(
          elements, [&](Index i, auto access) SPARKDL_LAMBDA { return access.load(weight_ + i); },
          [&](Index i) { return weight_[i]; });
      directions[block] = block_squares<T>(elements, direct, [&](Index i) { return gradient_[i]; });
    }
  }

  const Index size_;
  const T* const weight_;
  T* const gradient_;
  const double* const step_;
  std::int64_t* const finite_;
  T *first_, *second_;
  double settings_[Rule::settings];
};

}  // namespace

extern const Entry update_kernels[] = {
    entry<Regularize>("regularize"),          entry<Update, Using<Sgd>>("sgd"),
    entry<Update, Using<Adam>>("adam"),       entry<Update, Using<RmsProp>>("rmsprop"),
    entry<Update, Using<Adagrad>>("adagrad"), entry<Update, Using<Lars, true>>("lars"),
    entry<Update, Using<Lamb, true>>("lamb"), {},
};

}  // namespace sparkdl::SPARKDL_ISA
