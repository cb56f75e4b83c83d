#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

namespace hqnn {

/// The most threads that one call uses, its caller's included. No result depends on it.
///
/// Unless set_thread_count has fixed it, it is the number of cores that the process may use, capped
/// by the environment variable HQNN_NUM_THREADS or, without that, by OMP_NUM_THREADS.
/// Throws std::invalid_argument if HQNN_NUM_THREADS is not a positive integer.
[[nodiscard]] std::size_t thread_count();

/// Fixes the thread count of later calls in the whole process; 0 brings the default back.
void set_thread_count(std::size_t count);

/// Fixes the thread count of this thread's later calls, ahead of all else; 0 lifts it. Returns the
/// count that it replaces.
std::size_t set_local_thread_count(std::size_t count);

/// Follows, and can stop, the long calls that this thread makes while the object lives.
///
/// `report` runs on this thread about ten times a second, with the finished share of the call's
/// current pass over its input, from 0 to 1. If it throws, the call stops and throws the same.
class ProgressHook {
 public:
  explicit ProgressHook(std::function<void(double)> report);
  ~ProgressHook();
  ProgressHook(const ProgressHook&) = delete;
  ProgressHook& operator=(const ProgressHook&) = delete;

  /// Reports to this thread's innermost hook, if there is one and a report is due.
  static void poll(double share);

 private:
  std::function<void(double)> report_;
  std::chrono::steady_clock::time_point due_;
  ProgressHook* outer_;
};

}  // namespace hqnn
