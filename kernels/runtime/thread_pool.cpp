#include "runtime/thread_pool.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <thread>
#include <vector>

namespace sparkdl {
namespace {

using Clock = std::chrono::steady_clock;
using Work = std::function<void(Index)>;

// Starting and joining a thread takes about 0.2 ms, so a helper stays for the Python between one
// program and the next. It then ends, which leaves an idle process without threads.
constexpr std::chrono::milliseconds linger{2};

class Helper : public std::enable_shared_from_this<Helper> {
 public:
  explicit Helper(Index number) : number_(number) {}

  void offer(const Work& work) {
    work_ = &work;
    if (state_.exchange(offered) != gone) return;
    try {
      std::thread(&Helper::serve, shared_from_this()).detach();
    } catch (const std::exception&) {  // the process is at its limit of threads or of memory
      state_ = gone;
    }
  }

  void withdraw() {
    change(offered, idle);
    while (state_ == working) std::this_thread::yield();
  }

 private:
  enum State { gone, idle, offered, working };

  bool change(State from, State to) {
    return state_ == from && state_.compare_exchange_strong(from, to);
  }

  void serve() {
    for (auto last = Clock::now(); Clock::now() < last + linger || !change(idle, gone);) {
      if (change(offered, working)) {
        (*work_)(number_);
        state_ = idle;
        last = Clock::now();
      }
      std::this_thread::yield();
    }
  }

  const Index number_;
  const Work* work_ = nullptr;
  std::atomic<State> state_{gone};
};

struct ThreadPool {
  const pid_t process = getpid();  // a forked child has none of the threads
  std::vector<std::shared_ptr<Helper>> helpers;
};

// Left by the last caller for the next, so that callers who take turns share their helpers.
std::atomic<ThreadPool*> spare{nullptr};

std::unique_ptr<ThreadPool> acquire_pool(Index count) {
  std::unique_ptr<ThreadPool> pool(spare.exchange(nullptr));
  if (!pool || pool->process != getpid()) pool = std::make_unique<ThreadPool>();
  for (Index have = pool->helpers.size(); have < count; ++have) {
    pool->helpers.push_back(std::make_shared<Helper>(have + 1));
  }
  return pool;
}

}  // namespace

void run_with_helpers(Index threads, const Work& work) {
  if (threads == 1) return work(0);
  std::unique_ptr<ThreadPool> pool = acquire_pool(threads - 1);
  for (Index i = 0; i < threads - 1; ++i) pool->helpers[i]->offer(work);
  work(0);
  for (Index i = 0; i < threads - 1; ++i) pool->helpers[i]->withdraw();
  delete spare.exchange(pool.release());
}

}  // namespace sparkdl
