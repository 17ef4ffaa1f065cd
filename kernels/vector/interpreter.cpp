#include "vector/interpreter.h"

namespace sparkdl::SPARKDL_ISA {
namespace {

constexpr const char* input_names[max_inputs + 1] = {"in0",  "in1",  "in2",  "in3",  "in4",  "in5",
                                                     "in6",  "in7",  "in8",  "in9",  "in10", "in11",
                                                     "in12", "in13", "in14", "in15", "in16"};
constexpr const char* output_names[max_outputs + 1] = {"out0", "out1", "out2", "out3", "out4",
                                                       "out5", "out6", "out7", "out8"};

Index count_arrays(const Arguments& arguments, const char* const* names, Index most) {
  Index count = 0;
  for (; arguments.has(names[count]); ++count) require(count < most, names[count], "is too many");
  return count;
}

Index count_numbers(const Arguments& arguments, const char* name, Index most) {
  const Index count = arguments.has(name) ? arguments.count(name) : 0;
  require(count <= most, name, "has too many numbers");
  return count;
}

constexpr Index cache_line = 64, cached_bytes = 512 << 10;

template <class T>
SPARKDL_INLINE void spread(T* group, T value) {
  for (Index i = 0; i < group_size<T>; i += lanes<T>) store(group + i, splat(value));
}

}  // namespace

// The instructions as they are given, checked, and when each slot is read for the last time.
template <class T>
struct Interpreter<T>::Code {
  static constexpr int most = max_instructions + max_outputs, never = -1, at_the_end = most;

  struct Line {
    Instruction<T> instruction;
    Index slots[3];
  };

  Line lines[most];
  Index count = 0, first_result, results[max_outputs];
  short last_read[max_inputs + max_constants + max_streams + most];

  Code(const Arguments& arguments, Index given_slots) : first_result(given_slots) {
    const Index numbers = count_numbers(arguments, "code", 4 * max_instructions);
    require(numbers % 4 == 0, "code", "must have four numbers for each instruction");
    for (Index slot = 0; slot < first_result; ++slot) last_read[slot] = never;
    for (Index at = 0; at < numbers; at += 4) {
      Line line{instruction<T>(integer(arguments, "code", at, 0, opcode_count - 1)), {}};
      for (int i = 0; i < line.instruction.arity; ++i) {
        line.slots[i] = integer(arguments, "code", at + 1 + i, 0, slot_count() - 1);
      }
      append(line);
    }
  }

  Index slot_count() const { return first_result + count; }

  // Gives the slot of the line's result.
  Index append(const Line& line) {
    for (int i = 0; i < line.instruction.arity; ++i) {
      last_read[line.slots[i]] = max(last_read[line.slots[i]], count);
    }
    last_read[slot_count()] = never;
    lines[count] = line;
    return first_result + count++;
  }
};

template <class T>
void Interpreter<T>::add_operands(Loops& loops, const Arguments& arguments) {
  const Index outputs = max(count_arrays(arguments, output_names, max_outputs), 1);
  const Index inputs = count_arrays(arguments, input_names, max_inputs);
  for (Index i = 0; i < outputs; ++i) add_operand<T>(loops, arguments, output_names[i]);
  for (Index i = 0; i < inputs; ++i) add_operand<const T>(loops, arguments, input_names[i]);
  if (!arguments.has("streams")) return;
  Operand& positions = loops.operands[loops.operand_count++] = {};
  for (Index loop = 0, stride = 1; loop < loops.depth; stride *= loops.counts[loop++]) {
    if (loops.counts[loop] > 1) positions.strides[loop] = stride;
  }
}

template <class T>
Interpreter<T>::Interpreter(const Arguments& arguments, const Loops& loops, const Grid& grid)
    : grid_(grid),
      outputs_(count_arrays(arguments, output_names, max_outputs)),
      inputs_(count_arrays(arguments, input_names, max_inputs)) {
  const Index constants = count_numbers(arguments, "constants", max_constants);
  constants_.reserve(constants);
  for (Index i = 0; i < constants; ++i) constants_.append() = arguments.number("constants", i);
  if (const Index streams = count_numbers(arguments, "streams", max_streams)) {
    constexpr Index exact = Index{1} << 53;
    streams_.reserve(streams);
    for (Index i = 0; i < streams; ++i) {
      streams_.append() = integer(arguments, "streams", i, -exact, exact);
    }
    key_ = dense<const std::int64_t>(arguments, "key", 1);
    positions_ = loops.operands[outputs_ + inputs_];
  }

  arrays_.reserve(outputs_ + inputs_);
  for (Index i = 0; i < outputs_ + inputs_; ++i) {
    const Operand& operand = loops.operands[i];
    Access access = grid.is_contiguous(operand) ? Access::in_place : Access::copied;
    if (i >= outputs_) {
      if (grid.is_uniform(operand)) access = Access::uniform;
    } else if (reduction_of(arguments, i) != Reduction::store) {
      access = Access::none;
    } else if (grid.count()) {
      for (int loop = 0; loop < loops.depth; ++loop) {
        require(operand.strides[loop] || loops.counts[loop] == 1, output_names[i],
                "is stored, and cannot be broadcast");
      }
    }
    arrays_.append() = {operand, access, 0};
  }

  Code code(arguments, noise_place(streams_.size()) - outputs_);
  require(arguments.count("results") == outputs_, "results", "must have a slot for each output");
  const Index slots = code.slot_count();
  for (Index i = 0; i < outputs_; ++i) {
    Index slot = integer(arguments, "results", i, 0, slots - 1);
    if (slot < code.first_result &&
        !(arrays_[i].access == Access::none && lasts(outputs_ + slot))) {
      slot = code.append({instruction<T>(copy_opcode), {slot}});
    }
    code.results[i] = slot, code.last_read[slot] = Code::at_the_end;
  }
  allocate(code);
  lay_out_scratch();

  // Only an array's first reader would keep the memory busy, and the other steps would not.
  const Index bytes = grid.first().size() * sizeof(T);
  if (steps_.size() > 1 && grid.count() * bytes * arrays_.size() > cached_bytes) {
    lookahead_ = round_up(ceil_div(bytes, steps_.size()), cache_line);
  }
}

template <class T>
bool Interpreter<T>::is_uniform(Index place) const {
  return place < constant_place(0) ? arrays_[place].access == Access::uniform
                                   : place < noise_place(0);
}

// Whether a place that is given still holds a whole block once the outputs are stored.
template <class T>
bool Interpreter<T>::lasts(Index place) const {
  for (Index i = 0; i < outputs_ && place < arrays_.size(); ++i) {
    if (arrays_[i].data == arrays_[place].data) return false;
  }
  return !is_uniform(place);
}

// Gives each result a place: its output's own memory if it can, or else the register freed last.
template <class T>
void Interpreter<T>::allocate(const Code& code) {
  const Index first_register = place_count_ = outputs_ + code.first_result;
  short places[Code::most], vacant[Code::most], vacancies = 0;
  const auto place_of = [&](Index slot) -> short {
    return slot < code.first_result ? outputs_ + slot : places[slot - code.first_result];
  };
  const auto may_write = [&](const Bound& output, Index now) {
    for (Index i = 0; i < inputs_; ++i) {
      if (arrays_[input_place(i)].data == output.data && code.last_read[i] > now) return false;
    }
    return output.access == Access::in_place;
  };

  steps_.reserve(code.count);
  for (Index now = 0; now < code.count; ++now) {
    const auto& [instruction, slots] = code.lines[now];
    Step& step = steps_.append();
    step.loop = instruction.loop;
    for (int i = 0; i < 3; ++i) {
      const Index slot = slots[i < instruction.arity ? i : 0];
      const short place = step.in[i] = place_of(slot);
      step.uniform |= is_uniform(place) << i;
      const bool repeated = (i > 0 && place == step.in[0]) || (i > 1 && place == step.in[1]);
      if (place >= first_register && code.last_read[slot] == now && !repeated) {
        vacant[vacancies++] = place;
      }
    }
    const Index slot = code.first_result + now;
    Index output = 0;
    while (output < outputs_ &&
           !(code.results[output] == slot && may_write(arrays_[output], now))) {
      ++output;
    }
    step.out = places[now] = output < outputs_ ? output
                             : vacancies       ? vacant[--vacancies]
                                               : place_count_++;
    if (code.last_read[slot] == Code::never) vacant[vacancies++] = step.out;
  }

  for (Index i = 0; i < outputs_; ++i) {
    Bound& output = arrays_[i];
    output.result = place_of(code.results[i]);
    if (output.access == Access::in_place && output.result != i) output.access = Access::copied;
  }
}

template <class T>
void Interpreter<T>::lay_out_scratch() {
  const Index whole = round_up((grid_.first().size() + lanes<T>)*sizeof(T), cache_line);
  scratch_bytes_ = round_up(place_count_ * sizeof(T*), cache_line);
  homes_.reserve(place_count_ + 1);
  for (Index place = 0; place <= place_count_; ++place) {
    homes_.append() = scratch_bytes_;
    if (place < outputs_) continue;
    if (is_uniform(place)) scratch_bytes_ += group_size<T> * sizeof(T);
    else if (place >= arrays_.size() || arrays_[place].access == Access::copied)
      scratch_bytes_ += whole;
  }
}

template <class T>
void Interpreter<T>::start(Frame& frame, void* scratch) const {
  frame.places = static_cast<T**>(scratch);
  frame.extent[0] = frame.extent[1] = frame.extent[2] = 0;
  for (Index i = 0; i < arrays_.size(); ++i) frame.offsets[i] = 0;
  for (Index place = 0; place < place_count_; ++place) {
    frame.places[place] = reinterpret_cast<T*>(static_cast<char*>(scratch) + homes_[place]);
  }
  for (Index i = 0; i < constants_.size(); ++i) {
    spread(frame.places[constant_place(i)], constants_[i]);
  }
}

template <class T>
void Interpreter<T>::draw(Frame& frame, const Block& block, bool reshaped) const {
  using Word = std::uint32_t;
  Word* const offsets =
      reinterpret_cast<Word*>(reinterpret_cast<char*>(frame.places) + homes_[place_count_]);
  if (reshaped) {
    const Index* const strides = positions_.strides;
    const Index columns = block.extent[0];
    const Word step = strides[0];
    Word* to = offsets;
    for (Index plane = 0; plane < block.extent[2]; ++plane) {
      for (Index row = 0; row < block.extent[1]; ++row, to += columns) {
        Word offset = plane * strides[2] + row * strides[1];
        for (Index i = 0; i < columns; ++i, offset += step) to[i] = offset;
      }
    }
  }
  for (Index i = 0; i < streams_.size(); ++i) {
    draw_noise(frame.places[noise_place(i)], *key_, streams_[i], grid_.offset(positions_, block),
               offsets, block.size());
  }
}

template <class T>
void Interpreter<T>::run(Frame& frame, const Block& block) const {
  bool reshaped = false;
  for (int loop = 0; loop < block_rank; ++loop) {
    reshaped |= frame.extent[loop] != block.extent[loop];
    frame.extent[loop] = block.extent[loop];
  }
  T** const places = frame.places;
  Index ahead[max_outputs + max_inputs];  // the addresses of the next block, at a guess
  Index streams = 0;
  for (Index i = 0; i < arrays_.size(); ++i) {
    const Bound& array = arrays_[i];
    const Index offset = grid_.offset(array, block), moved = offset - frame.offsets[i];
    T* const corner = static_cast<T*>(array.data) + offset;
    frame.offsets[i] = offset;
    if (array.access == Access::in_place && moved) {
      ahead[streams++] = reinterpret_cast<Index>(corner) + moved * Index{sizeof(T)};
    }
    if (array.access == Access::in_place || i < outputs_) places[i] = corner;
    else if (!moved && !reshaped) continue;  // a broadcast input is still in its register
    else if (array.access == Access::uniform) spread(places[i], *corner);
    else
      copy_block(places[i], Packed(block.extent).strides, corner, array.strides, block.extent,
                 true);
  }
  if (key_) draw(frame, block, reshaped);

  const Index size = block.size();
  Index asked = 0;
  for (const Step& step : steps_) {
    for (const Index end = min(asked + lookahead_, size * sizeof(T)); asked < end;
         asked += cache_line) {
      for (Index i = 0; i < streams; ++i)
        __builtin_prefetch(reinterpret_cast<char*>(ahead[i] + asked), 0, 2);
    }
    step.loop(places[step.out], places[step.in[0]], places[step.in[1]], places[step.in[2]], size,
              step.uniform);
  }

  for (Index i = 0; i < outputs_; ++i) {
    if (arrays_[i].access != Access::copied) continue;
    copy_block(places[i], arrays_[i].strides, result(frame, i), Packed(block.extent).strides,
               block.extent);
  }
}

template class Interpreter<float>;
template class Interpreter<double>;

}  // namespace sparkdl::SPARKDL_ISA
