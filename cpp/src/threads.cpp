#include "hqnn/threads.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

namespace hqnn {
namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kReportInterval{100};

std::atomic<std::size_t> fixed_count{0};
thread_local std::size_t local_count = 0;
thread_local ProgressHook* innermost_hook = nullptr;

std::size_t usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1u, std::thread::hardware_concurrency());
}

std::string_view environment(const char* name) {
  const char* text = std::getenv(name);
  return text ? text : "";
}

/// The number that `text` spells, or 0 if it spells none.
std::size_t parse_count(std::string_view text) {
  std::size_t count = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, count).ptr == end ? count : 0;
}

}  // namespace

std::size_t thread_count() {
  if (local_count != 0) return local_count;
  if (const std::size_t count = fixed_count) return count;
  const auto ours = environment("HQNN_NUM_THREADS");
  const auto openmp = environment("OMP_NUM_THREADS");  // a list, outermost level first
  const std::size_t cap = parse_count(ours.empty() ? openmp.substr(0, openmp.find(',')) : ours);
  if (cap == 0 && !ours.empty()) {
    throw std::invalid_argument("HQNN_NUM_THREADS must be a positive integer, got '" +
                                std::string(ours) + "'");
  }
  return cap == 0 ? usable_cores() : std::min(cap, usable_cores());
}

void set_thread_count(std::size_t count) { fixed_count = count; }

std::size_t set_local_thread_count(std::size_t count) { return std::exchange(local_count, count); }

ProgressHook::ProgressHook(std::function<void(double)> report)
    : report_(std::move(report)),
      due_(Clock::now() + kReportInterval),
      outer_(std::exchange(innermost_hook, this)) {}

ProgressHook::~ProgressHook() { innermost_hook = outer_; }

void ProgressHook::poll(double share) {
  ProgressHook* hook = innermost_hook;
  if (!hook || Clock::now() < hook->due_) return;
  hook->due_ = Clock::now() + kReportInterval;
  hook->report_(share);
}

}  // namespace hqnn
