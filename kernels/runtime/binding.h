// Finds a kernel by instruction set, name and type, and binds it to its arguments.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/kernel.h"

namespace sparkdl {

class NamedArguments final : public Arguments {
 public:
  bool has(const char* name) const override;
  const Array& array(const char* name) const override;
  Index count(const char* name) const override;
  double number(const char* name, Index position) const override;
  Index threads() const override { return thread_count; }

  std::map<std::string, Array> arrays;
  std::map<std::string, std::vector<double>> numbers;
  Index thread_count = 1;
};

// The instruction sets that this build holds and this CPU runs, best first.
std::vector<std::string> instruction_sets();

std::vector<std::string> kernel_names();

// Those of a fused expression, in the order of their opcodes.
std::vector<std::string> instruction_names();

// The caller owns the result.
Kernel* bind(const std::string& instruction_set, const std::string& name, Type type,
             const Arguments& arguments);

}  // namespace sparkdl
