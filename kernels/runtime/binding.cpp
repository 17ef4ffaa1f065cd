#include "runtime/binding.h"

#include <stdexcept>

#include "runtime/instructions.h"

// CMake writes this from its lists of instruction sets and of files in operators/.
#include "catalogue.h"

namespace sparkdl {
namespace {

bool cpu_runs(const std::string& instruction_set) {
#if defined(__x86_64__)
  if (instruction_set == "avx512") {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  }
  if (instruction_set == "avx2") {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  }
#endif
  return instruction_set == "baseline" || instruction_set == "emulated512";
}

}  // namespace

bool NamedArguments::has(const char* name) const {
  return arrays.count(name) || numbers.count(name);
}

const Array& NamedArguments::array(const char* name) const {
  require(arrays.count(name), name, "must be given as an array");
  return arrays.at(name);
}

Index NamedArguments::count(const char* name) const {
  require(numbers.count(name), name, "must be given as one or more numbers");
  return static_cast<Index>(numbers.at(name).size());
}

double NamedArguments::number(const char* name, Index position) const {
  require(position >= 0 && position < count(name), name, "has too few numbers");
  return numbers.at(name)[position];
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> sets;
  for (const Family& family : catalogue) {
    const bool listed = !sets.empty() && sets.back() == family.instruction_set;
    if (!listed && cpu_runs(family.instruction_set)) sets.push_back(family.instruction_set);
  }
  return sets;
}

std::vector<std::string> kernel_names() {
  std::vector<std::string> names;
  for (const Family& family : catalogue) {
    if (std::string(family.instruction_set) != "baseline") continue;
    for (const Entry* entry = family.entries; entry->name; ++entry) names.push_back(entry->name);
  }
  return names;
}

std::vector<std::string> instruction_names() {
#define SPARKDL_NAME(name, ...) #name,
  return {SPARKDL_INSTRUCTIONS(SPARKDL_NAME)};
}

Kernel* bind(const std::string& instruction_set, const std::string& name, Type type,
             const Arguments& arguments) {
  require(cpu_runs(instruction_set), instruction_set.c_str(), "does not run on this CPU");
  for (const Family& family : catalogue) {
    if (instruction_set != family.instruction_set) continue;
    for (const Entry* entry = family.entries; entry->name; ++entry) {
      if (name != entry->name) continue;
      return (type == Type::float32 ? entry->float32 : entry->float64)(arguments);
    }
  }
  throw std::invalid_argument("no such kernel for " + instruction_set);
}

}  // namespace sparkdl
