// y = dropout(softmax(q @ k.T / sqrt(width))) @ v, for each head and each row of packed tokens.
//
// All arrays are (tokens, heads, width), and `q`, `k` and `v` may have gaps between their vectors.
// `ends` says where each row ends, and no row has more than `longest` tokens. The tokens after the
// last row get zeros. With `p` come `key` and `stream`: the weight of key j for a row's query i is
// dropped if the noise at ((token of j) * heads + head) * longest + i is below `p`.
//
// Weights are made for one panel of queries at a time, and backward makes them again. They lie with
// the queries along the lanes, so a softmax never adds across a vector.
#include "vector/math.h"
#include "vector/noise.h"
#include "vector/tile.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

template <class T>
class AttentionKernel : public Kernel {
 protected:
  static constexpr Index panel = panel_width<T>;

  struct Heads {
    const T* data;
    Index token_stride, head_stride;
    Table<Index> tokens;  // their offsets, from a row's first

    const T* at(Index token, Index head) const {
      return data + token * token_stride + head * head_stride;
    }
  };

  // Some queries of one row and head, and all of its keys.
  struct Part {
    Index head, start, keys, first, queries;
  };

  explicit AttentionKernel(const Arguments& arguments)
      : tokens_(shape_of(arguments, "q", 3)[0]),
        heads_(shape_of(arguments, "q", 3)[1]),
        width_(shape_of(arguments, "q", 3)[2]),
        size_(size_of(arguments, "q")),
        rows_(shape_of(arguments, "ends", 1)[0]),
        longest_(integer(arguments, "longest", 0, 1)),
        room_(min(longest_, tokens_)),
        ends_(dense<const std::int64_t>(arguments, "ends", rows_)),
        p_(number_or(arguments, "p", 0)),
        kept_scale_(p_ < 1 ? 1 / (1 - number_or(arguments, "p", 0)) : 0),
        scale_(1 / __builtin_sqrt(width_)),
        key_(arguments.has("p") ? dense<const std::int64_t>(arguments, "key", 1) : nullptr),
        stream_(key_ ? integer(arguments, "stream", 0, 0) : 0) {
    read(q_, arguments, "q"), read(k_, arguments, "k"), read(v_, arguments, "v");
    count_by(ones_, max(width_, panel), 1);
    count_by(panels_, room_, panel);
    count_by(out_tokens_, room_, heads_ * width_);
    items[0] = checked_product(rows_ + 1, heads_);
    const Index mean = ceil_div(tokens_, rows_);
    grain[0] = max((1 << 15) / width_ / mean / mean, 1);
    own_bytes = (row_size() + 2 * weights_size() + panel_size()) * sizeof(T);
  }

  // The parts of the scratch: a row's vectors packed, a panel's weights, and its vectors packed.
  Index row_size() const { return packed_size<T>(room_, width_); }
  Index weights_size() const { return room_ * panel; }
  Index panel_size() const { return packed_size<T>(panel, width_); }

  // Whatever `ends` holds, these tokens are inside the arrays. The last row is the filler.
  Range tokens_of(Index row) const {
    const Index start = row ? min(max(ends_[row - 1], 0), tokens_) : 0;
    if (row == rows_) return {start, tokens_};
    return {start, min(max(ends_[row], start), min(start + room_, tokens_))};
  }

  Index offset(Index token, Index head) const { return (token * heads_ + head) * width_; }

  void clear(T* out, Range tokens, Index head) const {
    for (Index i = tokens.begin; i < tokens.end; ++i) fill_zero(out + offset(i, head), width_);
  }

  // out[j][i] = of_keys[j] . of_queries[i]
  void compare(const Part& part, const Heads& of_keys, const T* of_queries, Index stride, T* packed,
               T* out) const {
    pack(packed, of_queries, width_, 1, part.queries, stride);
    multiply_panel<T>({of_keys.at(part.start, part.head), of_keys.tokens.begin(), ones_.begin(),
                       packed, out, panels_.begin(), part.keys, width_,
                       round_up(part.queries, lanes<T>), Epilogue<T>{}});
  }

  // out[i] = the sum over the keys of weights[j][i] * packed[j]
  void mix_keys(const Part& part, const T* weights, const T* packed, T* out) const {
    multiply<T>({weights, ones_.begin(), panels_.begin(), packed,
                 out + offset(part.first, part.head), out_tokens_.begin(), part.queries, part.keys,
                 width_, Epilogue<T>{}});
  }

  // Leaves exp(score - largest) in `weights`, times `Dropped` where it is dropped, and the
  // reciprocal of each query's sum in `shares`.
  template <int Dropped>
  void weigh(const Part& part, T* packed, T* weights, T* shares) const {
    compare(part, k_, q_.at(part.first, part.head), q_.token_stride, packed, weights);
    const Noise<T> noise(key_ ? *key_ : 0, stream_);
    const T scale = scale_, p = p_;
    const std::uint32_t step = heads_ * longest_;
    for (Index i = 0; i < part.queries; i += lanes<T>) {
      T *const begin = weights + i, *const end = begin + part.keys * panel;
      Vec<T> largest = load(begin), sum{};
      for (const T* at = begin; at != end; at += panel) {
        largest = load(at) > largest ? load(at) : largest;
      }
      auto positions = __builtin_convertvector(lane_numbers<T>(), typename Noise<T>::Words);
      positions += std::uint32_t((part.start * heads_ + part.head) * longest_ + part.first -
                                 part.start + i);
      for (T* at = begin; at != end; at += panel, positions += step) {
        Vec<T> weight = exp((load(at) - largest) * scale);
        sum += weight;
        if (p > 0) weight = noise.at(positions) < p ? weight * T(Dropped) : weight;
        store(at, weight);
      }
      store(shares + i, 1 / sum);
    }
  }

  const Index tokens_, heads_, width_, size_, rows_, longest_, room_;
  const std::int64_t* const ends_;
  const T p_, kept_scale_, scale_;
  const std::int64_t* const key_;
  const Index stream_;
  Heads q_, k_, v_;
  Table<Index> ones_, panels_, out_tokens_;  // multiples of 1, of a panel and of a dense token

 private:
  void read(Heads& heads, const Arguments& arguments, const char* name) {
    const Index *shape = shape_of(arguments, name, 3), *strides = arguments.array(name).strides;
    require(shape[0] == tokens_ && shape[1] == heads_ && shape[2] == width_, name,
            "does not have the shape of q");
    require(width_ == 1 || strides[2] == 1, name, "must have contiguous vectors");
    heads.data = strided<const T>(arguments, name);
    heads.token_stride = strides[0], heads.head_stride = strides[1];
    count_by(heads.tokens, room_, strides[0]);
  }
};

template <class T>
class Attention final : public AttentionKernel<T> {
  using Base = AttentionKernel<T>;
  using Base::heads_, Base::width_, Base::panel, Base::v_;

 public:
  explicit Attention(const Arguments& arguments)
      : Base(arguments), y_(dense<T>(arguments, "y", this->size_)) {}

  void run(int, Range items, Scratch scratch) const override {
    T *const values = static_cast<T*>(scratch.own), *const packed = values + this->row_size();
    T *const weights = packed + this->panel_size(), shares[panel];
    for (Index item = items.begin; item < items.end; ++item) {
      const Index row = item / heads_, head = item % heads_;
      const auto [start, end] = this->tokens_of(row);
      if (row == this->rows_ || start == end) {
        this->clear(y_, {start, end}, head);
        continue;
      }
      pack(values, v_.at(start, head), end - start, v_.token_stride, width_, 1);
      for (Index first = start; first < end; first += panel) {
        const typename Base::Part part{head, start, end - start, first, min(panel, end - first)};
        this->template weigh<0>(part, packed, weights, shares);
        this->mix_keys(part, weights, values, y_);
        for (Index i = 0; i < part.queries; ++i) {
          T *const y = y_ + this->offset(first + i, head), share = shares[i] * this->kept_scale_;
          for_vectors<T>(width_, [&](Index n, auto access) SPARKDL_LAMBDA {
            access.store(y + n, access.load(y + n) * share);
          });
        }
      }
    }
  }

 private:
  T* const y_;
};

template <class T>
class AttentionBackward final : public AttentionKernel<T> {
  using Base = AttentionKernel<T>;
  using Base::heads_, Base::width_, Base::size_, Base::panel, Base::q_, Base::k_;
  using typename Base::Part;

 public:
  explicit AttentionBackward(const Arguments& arguments)
      : Base(arguments),
        dy_(dense<const T>(arguments, "dy", size_)),
        dq_(dense<T>(arguments, "dq", size_)),
        dk_(dense<T>(arguments, "dk", size_)),
        dv_(dense<T>(arguments, "dv", size_)) {}

  void run(int, Range items, Scratch scratch) const override {
    T *const keys = static_cast<T*>(scratch.own), *const packed = keys + this->row_size();
    T *const weights = packed + this->panel_size(), shares[panel];
    T* const slopes = weights + this->weights_size();
    for (Index item = items.begin; item < items.end; ++item) {
      const Index row = item / heads_, head = item % heads_;
      const auto [start, end] = this->tokens_of(row);
      if (row == this->rows_ || start == end) {
        T* const gradients[] = {dq_, dk_, dv_};
        for (T* gradient : gradients) this->clear(gradient, {start, end}, head);
        continue;
      }
      pack(keys, k_.at(start, head), end - start, k_.token_stride, width_, 1);
      for (Index first = start; first < end; first += panel) {
        const Part part{head, start, end - start, first, min(panel, end - first)};
        const T* const dy = dy_ + this->offset(first, head);
        this->template weigh<-1>(part, packed, weights, shares);
        this->compare(part, this->v_, dy, heads_ * width_, packed, slopes);
        through_softmax(part, shares, weights, slopes);
        this->mix_keys(part, slopes, keys, dq_);
        mix_queries(part, slopes, q_.at(first, head), q_.token_stride, packed, dk_);
        mix_queries(part, weights, dy, heads_ * width_, packed, dv_);
      }
    }
  }

 private:
  // Turns `weights` into those that forward applied, and their gradients `slopes` into those of the
  // scores. A weight that arrives negative was dropped.
  void through_softmax(const Part& part, const T* shares, T* weights, T* slopes) const {
    const T kept_scale = this->kept_scale_, scale = this->scale_;
    for (Index i = 0, end = part.keys * panel; i < part.queries; i += lanes<T>) {
      const Vec<T> share = load(shares + i), kept_share = share * kept_scale;
      Vec<T> mean{};
      for (Index at = i; at < end; at += panel) {
        mean += relu(load(weights + at)) * load(slopes + at);
      }
      mean *= kept_share * share;
      for (Index at = i; at < end; at += panel) {
        const Vec<T> weight = load(weights + at), applied = relu(weight) * kept_share;
        store(slopes + at, (applied * load(slopes + at) - abs(weight) * mean) * scale);
        store(weights + at, applied);
      }
    }
  }

  // out[j] gains the sum over the queries of weights[j][i] * vectors[i]
  void mix_queries(const Part& part, const T* weights, const T* vectors, Index stride, T* packed,
                   T* out) const {
    pack(packed, vectors, part.queries, stride, width_, 1);
    multiply<T>({weights, this->panels_.begin(), this->ones_.begin(), packed,
                 out + this->offset(part.start, part.head), this->out_tokens_.begin(), part.keys,
                 part.queries, width_, Epilogue<T>{nullptr, part.first > part.start}});
  }

  const T* const dy_;
  T *const dq_, *const dk_, *const dv_;
};

}  // namespace

extern const Entry attention_kernels[] = {
    entry<Attention>("attention"),
    entry<AttentionBackward>("attention_backward"),
    {},
};

}  // namespace sparkdl::SPARKDL_ISA
