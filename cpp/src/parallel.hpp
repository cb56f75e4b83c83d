// Threads start and end within each loop. With no pool there is nothing to repair after fork, and
// nothing for calls from several threads to share.
#pragma once

#include <cstddef>
#include <functional>

namespace hqnn {

/// How many threads `n_tasks` tasks of `operations` arithmetic operations in all are worth.
[[nodiscard]] std::size_t worker_count(std::size_t n_tasks, double operations);

/// How a loop's tasks compare, for its progress reports. Shrinking ones fall evenly to nothing.
enum class TaskSizes { equal, shrinking };

/// Calls `body(task, worker)` for each task below `n_tasks`, on up to `n_workers` threads.
///
/// `worker` is below `n_workers`, and suits indexing scratch memory. Which worker gets which task
/// varies, so store results by task and combine them in task order. Tasks start in ascending order.
/// The caller is worker 0 and polls its ProgressHook between tasks: keep each well under a second,
/// or let it call `checkpoint`. After an exception no further task starts, and that of the lowest
/// task is rethrown.
void parallel_for(std::size_t n_tasks, std::size_t n_workers,
                  const std::function<void(std::size_t task, std::size_t worker)>& body,
                  TaskSizes sizes = TaskSizes::equal);

/// Throws if the caller's ProgressHook wants the call stopped. For long work, in a task or not.
void checkpoint();

/// The number of pieces of at most `size` items that `count` items make.
[[nodiscard]] constexpr std::size_t ceil_div(std::size_t count, std::size_t size) {
  return (count + size - 1) / size;
}

[[nodiscard]] constexpr std::size_t round_up(std::size_t count, std::size_t step) {
  return ceil_div(count, step) * step;
}

}  // namespace hqnn
