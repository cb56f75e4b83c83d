#include "parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "hqnn/threads.hpp"

namespace hqnn {

std::size_t worker_count(std::size_t n_tasks, double operations) {
  constexpr double kOperationsPerThread = 1e6;  // about what starting a thread costs
  const double worthwhile = std::min<double>(n_tasks, operations / kOperationsPerThread);
  return std::clamp<double>(worthwhile, 1, thread_count());
}

void parallel_for(std::size_t n_tasks, std::size_t n_workers,
                  const std::function<void(std::size_t, std::size_t)>& body) {
  std::atomic<std::size_t> next_task{0};
  std::mutex failure_mutex;
  std::exception_ptr failure;
  std::size_t failed_task = n_tasks;

  const auto work = [&](std::size_t worker) {
    for (std::size_t task; (task = next_task++) < n_tasks;) {
      try {
        body(task, worker);
        if (worker == 0) ProgressHook::poll(static_cast<double>(task + 1) / n_tasks);
      } catch (...) {
        next_task = n_tasks;
        const std::lock_guard lock(failure_mutex);
        if (task < failed_task) {
          failed_task = task;
          failure = std::current_exception();
        }
      }
    }
  };

  std::vector<std::thread> helpers;
  helpers.reserve(n_workers);
  try {
    while (helpers.size() + 1 < n_workers) helpers.emplace_back(work, helpers.size() + 1);
  } catch (const std::system_error&) {
    // The system has no more threads to give; those that did start share the tasks.
  }
  work(0);
  for (auto& helper : helpers) helper.join();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace hqnn
