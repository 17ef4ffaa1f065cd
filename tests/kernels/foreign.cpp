// Runs the kernel calls that foreign.py writes to its standard input, one after another.
#include <iostream>
#include <list>
#include <memory>

#include "runtime/binding.h"
#include "runtime/program.h"

using namespace sparkdl;

namespace {

template <class Value>
Value next() {
  Value value{};
  std::cin >> value;
  return value;
}

// The array's description, and after one space the memory that it lies in.
Array read_array(std::vector<char>& memory) {
  Array array{nullptr, Type{next<int>()}, true, next<int>(), {}, {}};
  for (int axis = 0; axis < array.rank; ++axis) std::cin >> array.shape[axis] >> array.strides[axis];
  memory.resize(next<Index>());
  array.data = memory.data() + next<Index>();
  std::cin.ignore().read(memory.data(), memory.size());
  return array;
}

void serve(const std::string& name) {
  const Type type{next<int>()};
  const char garbage = next<int>();
  NamedArguments arguments;
  arguments.thread_count = next<Index>();
  std::list<std::vector<char>> memories;
  for (int left = next<int>(); left > 0; --left) {
    const auto argument = next<std::string>();
    const auto kind = next<std::string>();
    if (kind == "same") {
      arguments.arrays[argument] = arguments.arrays.at(next<std::string>());
      continue;
    }
    if (kind == "array") {
      arguments.arrays[argument] = read_array(memories.emplace_back());
      continue;
    }
    auto& numbers = arguments.numbers[argument];
    numbers.resize(next<Index>());
    for (double& number : numbers) number = std::stod(next<std::string>());
  }

  const std::unique_ptr<Kernel> kernel(bind("baseline", name, type, arguments));
  Program program;
  program.append(kernel.get());
  std::vector<char> scratch(program.scratch_bytes(arguments.thread_count), garbage);
  program.run(scratch.data(), arguments.thread_count);
  for (const auto& memory : memories) std::cout.write(memory.data(), memory.size());
  std::cout.flush();
}

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  for (std::string name; std::cin >> name;) serve(name);
}
