// Each optimizer's formula, on one vector of a parameter.
#pragma once

#include "vector/math.h"

namespace sparkdl::SPARKDL_ISA {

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

// What to add to the root of a sum of `share * g * g`. A term below the least normal number is
// flushed to zero, and a gradient whose square is lost must not be divided by less than itself.
template <class T>
T safe_epsilon(double epsilon, double share) {
  constexpr double least_normal = sizeof(T) == 4 ? __FLT_MIN__ : __DBL_MIN__;
  return share > 0 ? __builtin_fmax(epsilon, __builtin_sqrt(least_normal / share)) : epsilon;
}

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
      : states(s[0] != 0),
        lr(step.lr),
        momentum(s[0]),
        fresh(step.number == 1 ? 1 : 1 - s[1]),
        decay(s[2]),
        nesterov(s[3] != 0) {}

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
      : fresh1(1 - s[0]),
        keep2(s[1]),
        fresh2(1 - s[1]),
        correction1(1 / (1 - __builtin_pow(s[0], step.number))),
        correction2(1 / __builtin_sqrt(1 - __builtin_pow(s[1], step.number))),
        epsilon(safe_epsilon<T>(s[2], 1 - s[1])) {}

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
      : lr(step.lr),
        keep(s[0]),
        fresh(1 - s[0]),
        epsilon(safe_epsilon<T>(s[1], 1 - s[0])),
        decay(s[2]),
        momentum(s[3]) {}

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
      : lr(step.lr / (1 + (step.number - 1) * s[0])),
        decay(s[1]),
        start(step.number == 1 ? s[2] : 0),
        epsilon(safe_epsilon<T>(s[3], 1)) {}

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

}  // namespace sparkdl::SPARKDL_ISA
