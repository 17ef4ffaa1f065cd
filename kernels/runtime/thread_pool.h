// A pool of threads that help a caller with its work.
#pragma once

#include <functional>

#include "runtime/kernel.h"

namespace sparkdl {

// Calls work(0) here, and offers work(1) to work(threads - 1) to helpers. A helper that is late or
// cannot start is passed over, so work(0) must be able to do everything. Returns when no call runs.
void run_with_helpers(Index threads, const std::function<void(Index)>& work);

}  // namespace sparkdl
