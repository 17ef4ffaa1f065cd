// The driver's update of one parameter, in two passes over `gradient`.
//
// "regularize" turns the summed gradient into the one that the optimizer is to see, and measures
// it. An optimizer's kernel then clips it and leaves the new weights in its place, so that the
// caller can still refuse a step that is not finite.
#include "vector/math.h"
#include "vector/operands.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

// Sums the squares of `term(i, access)` over one block. A sum that overflows float32 is done again
// by the caller's `element(i)`, in float64.
template <class T, class Term, class Single>
SPARKDL_INLINE double block_squares(Range elements, Term term, Single element) {
  Vec<T> squares{};
  for_vectors<T>(elements, [&](Index i, auto access) SPARKDL_LAMBDA {
    const Vec<T> value = access.keep(term(i, access));
    squares += value * value;
  });
  double sum = sum_lanes<T>(squares);
  if (!__builtin_isinf(sum)) return sum;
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
      if (l1 != 0 || l2 != 0) g += l1 * sign(access.load(weight + i)) + l2 * access.load(weight + i);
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

// The float64 array `step`, which the caller fills before each run.
struct Step {
  double number;  // from 1
  double lr;
  double clip_factor, clip_value;
};

// One vector of a parameter: its weights, its clipped gradient and the optimizer's state.
template <class T>
struct Slot {
  Vec<T> weight, gradient, first, second;
};

// A rule is made from the constant `settings` and the step, and `apply` gives the new weights.
// `states` says how many of the slot's state vectors it keeps.
template <class T>
struct Sgd {
  static constexpr int settings = 4;
  int states;
  T lr, momentum, fresh, decay;
  bool nesterov;

  // momentum, dampening, weight decay, Nesterov. The first step takes the gradient undamped.
  Sgd(const double* s, Step step)
      : states(s[0] != 0), lr(step.lr), momentum(s[0]), fresh(step.number == 1 ? 1 : 1 - s[1]),
        decay(s[2]), nesterov(s[3] != 0) {}

  SPARKDL_INLINE Vec<T> apply(Slot<T>& s) const {
    const Vec<T> g = s.gradient + decay * s.weight;
    if (!states) return s.weight - lr * g;
    s.first = momentum * s.first + fresh * g;
    return s.weight - lr * (nesterov ? g + momentum * s.first : s.first);
  }
};

template <class T>
struct Moments {
  T fresh1, keep2, fresh2, correction1, correction2, epsilon;

  // beta1, beta2, epsilon
  Moments(const double* s, Step step)
      : fresh1(1 - s[0]), keep2(s[1]), fresh2(1 - s[1]),
        correction1(1 / (1 - __builtin_pow(s[0], step.number))),
        correction2(1 / __builtin_sqrt(1 - __builtin_pow(s[1], step.number))), epsilon(s[2]) {}

  SPARKDL_INLINE Vec<T> direction(Slot<T>& s, Vec<T> g) const {
    s.first += fresh1 * (g - s.first);
    s.second = keep2 * s.second + fresh2 * g * g;
    return correction1 * s.first / (sqrt(s.second) * correction2 + epsilon);
  }
};

template <class T>
struct Adam {
  static constexpr int settings = 5, states = 2;
  Moments<T> moments;
  T lr, decay, shrink;

  // Those of `Moments`, then weight decay in the gradient, then weight decay apart from it.
  Adam(const double* s, Step step)
      : moments(s, step), lr(step.lr), decay(s[3]), shrink(1 - step.lr * s[4]) {}

  SPARKDL_INLINE Vec<T> apply(Slot<T>& s) const {
    return s.weight * shrink - lr * moments.direction(s, s.gradient + decay * s.weight);
  }
};

template <class T>
struct RmsProp {
  static constexpr int settings = 4, states = 2;
  T lr, keep, fresh, epsilon, decay, momentum;

  // alpha, epsilon, weight decay, momentum
  RmsProp(const double* s, Step step)
      : lr(step.lr), keep(s[0]), fresh(1 - s[0]), epsilon(s[1]), decay(s[2]), momentum(s[3]) {}

  SPARKDL_INLINE Vec<T> apply(Slot<T>& s) const {
    const Vec<T> g = s.gradient + decay * s.weight;
    s.second = keep * s.second + fresh * g * g;
    s.first = momentum * s.first + g / (sqrt(s.second) + epsilon);
    return s.weight - lr * s.first;
  }
};

template <class T>
struct Adagrad {
  static constexpr int settings = 4, states = 1;
  T lr, decay, start, epsilon;

  // decay of the rate, weight decay, the sum's initial value, epsilon
  Adagrad(const double* s, Step step)
      : lr(step.lr / (1 + (step.number - 1) * s[0])), decay(s[1]),
        start(step.number == 1 ? s[2] : 0), epsilon(s[3]) {}

  SPARKDL_INLINE Vec<T> apply(Slot<T>& s) const {
    const Vec<T> g = s.gradient + decay * s.weight;
    s.first += start + g * g;
    return s.weight - lr * g / (sqrt(s.first) + epsilon);
  }
};

// A layer-wise rule first replaces the gradient by a `direction`. It is then told the norms of the
// whole parameter and of that direction, before `apply`.
template <class T>
struct Lars {
  static constexpr int settings = 4, states = 1;
  double rate, trust, epsilon;
  T lr = 0, momentum, decay;

  // momentum, weight decay, trust coefficient, epsilon
  Lars(const double* s, Step step)
      : rate(step.lr), trust(s[2]), epsilon(s[3]), momentum(s[0]), decay(s[1]) {}

  SPARKDL_INLINE Vec<T> direction(Slot<T>& s) const { return s.gradient; }

  void adapt(double weight, double gradient) {
    const bool defined = weight > 0 && gradient > 0;
    lr = rate * (defined ? trust * weight / (gradient + decay * weight + epsilon) : 1);
  }

  SPARKDL_INLINE Vec<T> apply(Slot<T>& s) const {
    s.first = momentum * s.first + lr * (s.gradient + decay * s.weight);
    return s.weight - s.first;
  }
};

template <class T>
struct Lamb {
  static constexpr int settings = 4, states = 2;
  Moments<T> moments;
  T lr, decay;

  // Those of `Moments`, then weight decay.
  Lamb(const double* s, Step step) : moments(s, step), lr(step.lr), decay(s[3]) {}

  SPARKDL_INLINE Vec<T> direction(Slot<T>& s) const {
    return moments.direction(s, s.gradient) + decay * s.weight;
  }

  void adapt(double weight, double direction) {
    if (weight > 0 && direction > 0) lr *= weight / direction;
  }

  SPARKDL_INLINE Vec<T> apply(Slot<T>& s) const { return s.weight - lr * s.gradient; }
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
    const auto replace = replacer(step, [rule](Slot<T>& s) SPARKDL_LAMBDA { return rule.apply(s); });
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
    return [=, weight = weight_, gradient = gradient_, first = first_,
            second = second_](Index i, auto access) SPARKDL_LAMBDA {
      Slot<T> slot{access.load(weight + i), clamp(access.load(gradient + i) * factor, -limit, limit),
                   first ? access.load(first + i) : Vec<T>{},
                   second ? access.load(second + i) : Vec<T>{}};
      const Vec<T> result = formula(slot);
      if (first) access.store(first + i, slot.first);
      if (second) access.store(second + i, slot.second);
      access.store(gradient + i, result);
      return result;
    };
  }

  void measure(Rule rule, Step step, Range blocks, double* weights, double* directions) const {
    const auto direct = replacer(step, [rule](Slot<T>& s) SPARKDL_LAMBDA { return rule.direction(s); });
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
    entry<Regularize>("regularize"),
    entry<Update, Using<Sgd>>("sgd"),
    entry<Update, Using<Adam>>("adam"),
    entry<Update, Using<RmsProp>>("rmsprop"),
    entry<Update, Using<Adagrad>>("adagrad"),
    entry<Update, Using<Lars, true>>("lars"),
    entry<Update, Using<Lamb, true>>("lamb"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
