#include "runtime/program.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "runtime/crew.h"
#include "runtime/float_mode.h"

namespace sparkdl {
namespace {

constexpr Index cache_line = 64;

Index aligned(Index bytes) { return (bytes + cache_line - 1) / cache_line * cache_line; }

Index count_ranges(Index items, Index grain, Index threads) {
  const Index each = threads == 1 ? 1 : std::clamp<Index>(items / (grain * threads), 1, 8);
  return std::min(items, each * threads);
}

// Where range `i` starts. Each thread's part is cut into ranges that shrink to one grain, so that
// the threads finish close together.
Index start_of(Index i, Index ranges, Index items, Index grain, Index threads) {
  const Index each = ranges / threads;
  if (each <= 1) return items * i / ranges;
  const Index part = i / each, before = i % each, left = each - before;
  const Index begin = items * part / threads, size = items * (part + 1) / threads - begin;
  const Index spare = size / grain - each;  // grains beyond one a range
  const Index spare_left = spare * left * (left - 1) / (each * (each - 1));
  return begin + (before + spare - spare_left) * grain;
}

struct alignas(cache_line) Counter {
  std::atomic<Index> value{0};
};

// Takes the next number below `end`, but none below `begin`. Gives -1 when there is none left.
Index take(Counter& next, Index begin, Index end) {
  for (Index seen = next.value; seen < end;) {
    const Index mine = std::max(seen, begin);
    if (next.value.compare_exchange_weak(seen, mine + 1)) return mine;
  }
  return -1;
}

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

  // Ranges are numbered through the whole program. A thread takes those of its own part of a phase,
  // whose memory it has probably cached, and then helps the others, so a slow one delays nobody.
  std::vector<Counter> next(threads);
  Counter done;
  const auto work = [&](Index thread) {
    const FlushSubnormals flush;
    const Scratch areas{shared, shared + shared_bytes_ + thread * own_bytes_};
    Index first = 0;
    for (const Kernel* kernel : kernels_) {
      for (int phase = 0; phase < max_phases; ++phase) {
        const Index items = kernel->items[phase];
        const Index grain = kernel->grain[phase], ranges = count_ranges(items, grain, threads);
        const auto start = [&](Index i) { return start_of(i, ranges, items, grain, threads); };
        for (Index turn = 0; turn < threads && done.value < first + ranges; ++turn) {
          const Index part = (thread + turn) % threads;
          const Index begin = ranges * part / threads, end = ranges * (part + 1) / threads;
          for (Index i; begin < end && (i = take(next[part], first + begin, first + end)) >= 0;) {
            i -= first;
            kernel->run(phase, {start(i), start(i + 1)}, areas);
            ++done.value;
          }
        }
        first += ranges;
        while (done.value < first) std::this_thread::yield();
      }
    }
  };
  run_with_helpers(threads, std::cref(work));
}

}  // namespace sparkdl
