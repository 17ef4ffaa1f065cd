// One step of an LSTM and of a GRU, on a vector of hidden units.
//
// `forward` takes the input's and the hidden state's products with the weights, a vector for each
// gate, and moves the state on. It fills `slots` with what `backward` needs. That takes the state's
// gradient back a step, but for what passes through the weights, and leaves the gates' gradients
// in the first four slots. Slot 4 is the hidden state before the step.
#pragma once

#include "vector/math.h"

namespace sparkdl::SPARKDL_ISA {

struct Lstm {
  static constexpr int gates = 4, slots = 6;
  static constexpr bool has_cell = true;
  static constexpr int hidden_slot(int gate) { return gate; }

  template <class V>
  static SPARKDL_INLINE void forward(const V* input, const V* hidden, V& h, V& c, V* slots) {
    const V i = sigmoid(input[0] + hidden[0]), f = sigmoid(input[1] + hidden[1]);
    const V g = tanh(input[2] + hidden[2]), o = sigmoid(input[3] + hidden[3]);
    slots[0] = i, slots[1] = f, slots[2] = g, slots[3] = o, slots[4] = h, slots[5] = c;
    c = f * c + i * g;
    h = o * tanh(c);
  }

  template <class V>
  static SPARKDL_INLINE void backward(V& dh, V& dc, V* slots) {
    const V i = slots[0], f = slots[1], g = slots[2], o = slots[3], before = slots[5];
    const V squashed = tanh(f * before + i * g);
    dc += dh * o * (1 - squashed * squashed);
    slots[0] = dc * g * i * (1 - i);
    slots[1] = dc * before * f * (1 - f);
    slots[2] = dc * i * (1 - g * g);
    slots[3] = dh * squashed * o * (1 - o);
    dc *= f;
    dh = V{};
  }
};

// The reset gate scales only the hidden side of the last gate, so that side has a slot of its own.
struct Gru {
  static constexpr int gates = 3, slots = 5;
  static constexpr bool has_cell = false;
  static constexpr int hidden_slot(int gate) { return gate == 2 ? 3 : gate; }

  template <class V>
  static SPARKDL_INLINE void forward(const V* input, const V* hidden, V& h, V&, V* slots) {
    const V r = sigmoid(input[0] + hidden[0]), z = sigmoid(input[1] + hidden[1]);
    const V n = tanh(input[2] + r * hidden[2]);
    slots[0] = r, slots[1] = z, slots[2] = n, slots[3] = hidden[2], slots[4] = h;
    h = n + z * (h - n);
  }

  template <class V>
  static SPARKDL_INLINE void backward(V& dh, V&, V* slots) {
    const V r = slots[0], z = slots[1], n = slots[2], hidden = slots[3], before = slots[4];
    const V dn = dh * (1 - z) * (1 - n * n);
    slots[0] = dn * hidden * r * (1 - r);
    slots[1] = dh * (before - n) * z * (1 - z);
    slots[2] = dn;
    slots[3] = dn * r;
    dh *= z;
  }
};

}  // namespace sparkdl::SPARKDL_ISA
