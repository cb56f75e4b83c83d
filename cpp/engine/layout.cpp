#include "layout.hpp"

#include <algorithm>
#include <bit>

#include "hqnn/threads.hpp"
#include "src/parallel.hpp"

namespace hqnn::engine {
namespace {

constexpr size_t kStackAmplitudes = size_t{1} << 11;  // enough to share the cost of a call
constexpr size_t kMaxStackFactors = size_t{1} << 16;  // each has a matrix for every row
constexpr size_t kMaxKeptAmplitudes = size_t{1} << 23, kMaxCarriedAmplitudes = size_t{1} << 22;
constexpr size_t kOpsWorthACopy = 4;
constexpr size_t kMaxCarried = 16;
constexpr double kCallAmplitudes = 16;  // what an op costs beside its amplitudes

}  // namespace

Layout::Layout(const Program& program, const Job& job, const Schedule& schedule)
    : n_qubits(std::max(schedule.n_qubits, kMinQubits)), length(size_t{1} << n_qubits) {
  const size_t most_rows =
      std::min(kStackAmplitudes / length, kMaxStackFactors / (schedule.factors.size() + 1));
  capacity = std::min(std::bit_floor(std::max<size_t>(most_rows, 1)), std::bit_ceil(job.n_rows));
  n_stacks = ceil_div(job.n_rows, capacity);

  const size_t n_readings = schedule.readings.size();
  const size_t full_stack = std::max(length, kStackAmplitudes);
  const bool is_faster = n_readings * kOpsWorthACopy <= schedule.ops.size() &&
                         n_readings <= kMaxKeptAmplitudes / full_stack;
  keeps = !job.tangents && (!schedule.is_reversible || is_faster);
  const auto is_before_end = [&](const Reading& r) { return r.position < schedule.ops.size(); };
  n_kept = keeps ? std::ranges::count_if(schedule.readings, is_before_end) : 0;
  has_identity = program.mixed && job.words;

  n_items = job.tangents ? job.n_targets : job.n_seeds;
  const size_t most_carried =
      std::clamp<size_t>(kMaxCarriedAmplitudes / full_stack, 1, kMaxCarried);
  n_carried = std::min(n_items, keeps ? 1 : most_carried);
  // Seeds share their forward pass, unless there are too few stacks to go round.
  const size_t n_shares = ceil_div(thread_count(), n_stacks);
  task_items = job.tangents ? n_carried : ceil_div(n_items, n_shares);
  n_parts = n_items == 0 ? 1 : ceil_div(n_items, task_items);

  const double passes =
      (job.saved ? 0 : 1) + (job.tangents ? 0.5 : 2) * static_cast<double>(n_items);
  operations = passes * static_cast<double>(job.n_rows) *
               static_cast<double>(schedule.ops.size() + 4) *
               (static_cast<double>(length) + kCallAmplitudes);
}

}  // namespace hqnn::engine
