#include "runtime/program.h"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>

namespace sparkdl {
namespace {

constexpr Index cache_line = 64;

Index aligned(Index bytes) { return (bytes + cache_line - 1) / cache_line * cache_line; }

// Counts the ranges of one phase that have been taken, and those that are done.
struct alignas(cache_line) Progress {
  std::atomic<Index> taken{0};
  std::atomic<Index> done{0};
};

}  // namespace

void Program::append(const Kernel* kernel) {
  kernels_.push_back(kernel);
  shared_bytes_ = std::max(shared_bytes_, aligned(kernel->shared_bytes));
  own_bytes_ = std::max(own_bytes_, aligned(kernel->own_bytes));
}

Index Program::scratch_bytes(Index threads) const {
  return cache_line + shared_bytes_ + threads * own_bytes_;
}

void Program::run(void* scratch, Index threads) const {
  char* const shared = reinterpret_cast<char*>(aligned(reinterpret_cast<Index>(scratch)));
  std::vector<Progress> phases(kernels_.size() * max_phases);

  // Any thread takes any range, so one that starts late or never delays nobody.
  const auto work = [&](Index thread) {
    const Scratch areas{shared, shared + shared_bytes_ + thread * own_bytes_};
    Progress* progress = phases.data();
    for (const Kernel* kernel : kernels_) {
      for (int phase = 0; phase < max_phases; ++phase, ++progress) {
        const Index items = kernel->items[phase];
        const Index ranges = std::min(items, threads);
        for (Index i; (i = progress->taken++) < ranges; ++progress->done) {
          kernel->run(phase, {items * i / ranges, items * (i + 1) / ranges}, areas);
        }
        while (progress->done < ranges) std::this_thread::yield();
      }
    }
  };

  // Helpers live for one run only, which keeps a forked child free of dead threads.
  std::vector<std::thread> helpers;
  helpers.reserve(threads - 1);
  try {
    for (Index thread = 1; thread < threads; ++thread) helpers.emplace_back(work, thread);
  } catch (const std::system_error&) {
    // At the process's thread limit, those that did start do all the work.
  }
  work(0);
  for (std::thread& helper : helpers) helper.join();
}

}  // namespace sparkdl
