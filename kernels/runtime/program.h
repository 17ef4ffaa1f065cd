// Runs a list of bound kernels, on one thread or several.
#pragma once

#include <vector>

#include "runtime/kernel.h"

namespace sparkdl {

class Program {
 public:
  // The kernel must outlive the program.
  void append(const Kernel* kernel);
  Index scratch_bytes(Index threads) const;

  // The results are the same for any number of threads.
  void run(void* scratch, Index threads) const;

 private:
  std::vector<const Kernel*> kernels_;
  Index shared_bytes_ = 0;
  Index own_bytes_ = 0;
};

}  // namespace sparkdl
