// The gradient of a recurrent layer's parameters, summed over the steps that each row has:
//
//     weight[g][i] = sum of gates[step][row][g] * x[step][row][i]
//     bias[g] = sum of gates[step][row][g]
#include "vector/sequences.h"
#include "vector/sums.h"
#include "vector/tile.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

template <class T>
class WeightGradient final : public Kernel {
 public:
  explicit WeightGradient(const Arguments& arguments)
      : batch_(arguments, "gates"),
        outputs_(shape_of(arguments, "gates", 3)[2]),
        inputs_(shape_of(arguments, "x", 3)[2]),
        gates_(arguments, "gates", batch_, outputs_),
        x_(arguments, "x", batch_, inputs_),
        weight_(optional<T>(arguments, "weight", checked_product(outputs_, inputs_))),
        bias_(optional<T>(arguments, "bias", outputs_)) {
    count_by(gate_offsets_, outputs_, 1);
    count_by(weight_rows_, outputs_, inputs_);
    items[0] = grain[0] = ceil_div(outputs_, lanes<T>);
    own_bytes = packed_size<T>(block, inputs_) * sizeof(T);
    const bool is_long = batch_.steps * batch_.rows > block * short_sum;
    shared_bytes = is_long ? checked_product(outputs_, inputs_ + 1) * sizeof(double) : 0;
  }

  void run(int, Range vectors, Scratch scratch) const override {
    const Range own{vectors.begin * lanes<T>, min(vectors.end * lanes<T>, outputs_)};
    if (weight_) fill_zero(weight_ + own.begin * inputs_, (own.end - own.begin) * inputs_);
    if (bias_) fill_zero(bias_ + own.begin, own.end - own.begin);
    double* const totals = static_cast<double*>(scratch.shared);
    RunningSums<T> biases(bias_, own, totals);
    RunningSums<T> weights(weight_, {own.begin * inputs_, own.end * inputs_}, totals + outputs_);
    Index gates[block], x[block], count = 0;
    const auto add_block = [&] {
      biases.next_round(), weights.next_round();
      add(own, gates, x, count, static_cast<T*>(scratch.own));
      count = 0;
    };
    for (Index step = 0; step < batch_.steps; ++step) {
      for (Index row = 0; row < batch_.rows; ++row) {
        if (!batch_.has(step, row)) continue;
        gates[count] = gates_.offset(step, row), x[count] = x_.offset(step, row);
        if (++count == block) add_block();
      }
    }
    if (count) add_block();
    biases.finish(), weights.finish();
  }

 private:
  static constexpr Index block = 96;  // steps at once: a panel of them fits the first cache

  void add(Range own, const Index* gates, const Index* x, Index count, T* packed) const {
    if (bias_) {
      for_vectors<T>(own, [&](Index g, auto access) SPARKDL_LAMBDA {
        Vec<T> sum{};
        for (Index k = 0; k < count; ++k) sum += access.load(gates_.data + gates[k] + g);
        access.store(bias_ + g, access.load(bias_ + g) + sum);
      });
    }
    if (!weight_) return;
    for_panels<T>(inputs_, [&](Index first, Index columns, Index width) SPARKDL_LAMBDA {
      for (Index k = 0; k < count; ++k) {
        for_vectors<T>(columns, [&](Index i, auto access) SPARKDL_LAMBDA {
          store(packed + first * count + k * width + i, access.load(x_.data + x[k] + first + i));
        });
      }
    });
    // The next block is taken to follow this one, as it does if no row has ended.
    Lookahead ahead((own.end - own.begin) * ceil_div(inputs_, panel_width<T>));
    ahead.want(gates_.data + gates[count - 1] + gates_.row_stride, own, block, gates_.row_stride);
    if (x_.row_stride < x_.step_stride) {
      ahead.want(x_.data + x[count - 1] + x_.row_stride, {0, inputs_}, block, x_.row_stride);
    }
    multiply<T>({gates_.data,
                 gate_offsets_.begin() + own.begin,
                 gates,
                 packed,
                 weight_,
                 weight_rows_.begin() + own.begin,
                 own.end - own.begin,
                 count,
                 inputs_,
                 {nullptr, /*accumulate=*/true},
                 &ahead});
  }

  const Sequences<T> batch_;
  const Index outputs_, inputs_;
  const Steps<const T> gates_, x_;
  T *const weight_, *const bias_;
  Table<Index> gate_offsets_, weight_rows_;
};

}  // namespace

extern const Entry recurrent_weights_kernels[] = {
    entry<WeightGradient>("recurrent_weight_gradient"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
