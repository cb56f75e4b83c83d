#include "parallel.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <future>
#include <mutex>
#include <system_error>
#include <utility>
#include <vector>

#include "hqnn/threads.hpp"

namespace hqnn {
namespace {

using std::size_t;
using Body = std::function<void(size_t, size_t)>;

/// What the threads of one parallel_for share.
class Loop {
 public:
  Loop(size_t n_tasks, TaskSizes sizes) : n_tasks_(n_tasks), sizes_(sizes) {}

  /// The loop whose task this thread is running, if any.
  static inline thread_local Loop* current = nullptr;

  void work(const Body& body, size_t worker) {
    Loop* outer = std::exchange(current, this);
    for (size_t task; poll() && (task = next_task_++) < n_tasks_; ++n_finished_) {
      try {
        body(task, worker);
      } catch (...) {
        fail(task + 1);
      }
    }
    current = outer;
  }

  /// Reports to this thread's hook, which only the caller has, and tells whether to go on.
  bool poll() {
    if (interrupted_) return false;
    const double share = static_cast<double>(n_finished_) / std::max<size_t>(n_tasks_, 1);
    try {
      ProgressHook::poll(sizes_ == TaskSizes::equal ? share : share * (2 - share));
    } catch (...) {
      fail(0);
      interrupted_ = true;
    }
    return !interrupted_;
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  /// Keeps the current exception, unless one of a lower rank is known.
  void fail(size_t rank) {
    next_task_ = n_tasks_;
    const std::lock_guard lock(failure_mutex_);
    if (failure_ && failure_rank_ < rank) return;
    failure_rank_ = rank;
    failure_ = std::current_exception();
  }

  const size_t n_tasks_;
  const TaskSizes sizes_;
  std::atomic<size_t> next_task_{0}, n_finished_{0};
  std::atomic<bool> interrupted_{false};
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  size_t failure_rank_ = 0;
};

}  // namespace

size_t worker_count(size_t n_tasks, double operations) {
  constexpr double kOperationsPerThread = 1e6;  // about what starting a thread costs
  const double worthwhile = std::min<double>(n_tasks, operations / kOperationsPerThread);
  return std::clamp<double>(worthwhile, 1, thread_count());
}

void parallel_for(size_t n_tasks, size_t n_workers, const Body& body, TaskSizes sizes) {
  Loop loop(n_tasks, sizes);
  std::vector<std::future<void>> others;
  try {
    for (size_t worker = 1; worker < n_workers; ++worker) {
      others.push_back(std::async(std::launch::async, [&, worker] { loop.work(body, worker); }));
    }
  } catch (const std::system_error&) {
    // The system has no more threads to give; those that did start share the tasks.
  }
  loop.work(body, 0);
  for (const auto& other : others) {
    while (other.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) loop.poll();
  }
  loop.rethrow();
}

void checkpoint() {
  struct Abandoned {};  // only ends the task: the loop rethrows the hook's own exception
  if (!Loop::current) {
    ProgressHook::poll(0);
  } else if (!Loop::current->poll()) {
    throw Abandoned{};
  }
}

}  // namespace hqnn
