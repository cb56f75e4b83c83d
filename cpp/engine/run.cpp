#include "run.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "src/parallel.hpp"
#include "worker.hpp"

namespace hqnn::engine {
namespace {

// Past the first, 30 MiB, the C library takes fresh pages, which cost what a second forward pass
// does. The second bounds what a model that calls its circuit many times holds until its backward
// pass.
constexpr size_t kMaxSavedAmplitudes = size_t{15} << 17, kMaxAllSavedAmplitudes = size_t{1} << 23;
std::atomic<size_t> n_saved_amplitudes{0};
// A thread takes neighbouring tasks together, or two would clear the same new page of the results.
constexpr size_t kMaxChunk = 256;

void check(const Program& program, const Job& job) {
  expect(job.angles.size() == program.n_slots, "angles");
  const auto fits = [&](std::ptrdiff_t target) { return std::cmp_less(target, job.n_targets); };
  const bool differentiates = job.jacobian || job.tangents;
  expect(job.targets.size() == (differentiates || job.saves || job.saved ? program.n_slots : 0) &&
             (!differentiates || std::ranges::all_of(job.targets, fits)),
         "targets");
  if (job.words) {
    const auto is_inside = [&](Word word) { return (word.x | word.z) >> program.n_qubits == 0; };
    expect(std::ranges::all_of(*job.words, is_inside), "Pauli word");
    expect(!job.states && !job.bras && !job.tangents, "states beside words");
  } else {
    expect(!job.values && !job.seeds, "no words");
  }
  expect(job.jacobian ? bool(job.seeds) != bool(job.bras) && !job.tangents : job.n_seeds == 0,
         "either seeds or bras");
  expect(!job.initial_bras || (job.initial && job.jacobian), "bras of no initial state");
  expect(job.saves ? !differentiates && !job.saved : !job.saved || !job.tangents, "saved states");
}

std::shared_ptr<Buffer> room_to_save(size_t n_rows, size_t row_size) {
  if (n_rows > kMaxSavedAmplitudes / row_size) return nullptr;
  const size_t size = n_rows * row_size;
  if (n_saved_amplitudes + size > kMaxAllSavedAmplitudes) return nullptr;
  auto* buffer = new Buffer(size);
  n_saved_amplitudes += size;
  return {buffer, [](Buffer* done) {
            n_saved_amplitudes -= done->size();
            delete done;
          }};
}

size_t thread_bytes(const Schedule& schedule, const Layout& layout) {
  size_t bytes = 0;
  const size_t stack_bytes = layout.capacity * layout.length * sizeof(Complex);
  if (__builtin_mul_overflow(layout.n_thread_states(), stack_bytes, &bytes)) throw std::bad_alloc();
  return bytes + Stack::bytes(schedule, layout.capacity);
}

}  // namespace

std::shared_ptr<Buffer> run(const Program& program, const Job& job, const ThreadsThatFit& fit) {
  if (job.n_rows == 0) return nullptr;
  check(program, job);
  const Schedule schedule(program, job);
  Layout layout(program, job, schedule);

  const size_t saved_row_size = (layout.n_kept + 1) * layout.length;
  expect(!job.saved || job.saved->size() == job.n_rows * saved_row_size, "saved states");
  const auto saving = job.saves ? room_to_save(job.n_rows, saved_row_size) : nullptr;
  if (job.saves && !saving) layout.n_kept = 0;

  const size_t n_tasks = layout.n_stacks * layout.n_parts, bytes = thread_bytes(schedule, layout);
  size_t n_workers = worker_count(n_tasks, layout.operations);
  if (fit) n_workers = std::clamp<size_t>(fit(bytes, n_workers), 1, n_workers);

  std::vector<std::unique_ptr<Worker>> workers(n_workers);
  const size_t chunk = std::clamp<size_t>(n_tasks / (16 * n_workers), 1, kMaxChunk);
  parallel_for(ceil_div(n_tasks, chunk), n_workers, [&](size_t number, size_t index) {
    if (!workers[index]) {
      workers[index] = std::make_unique<Worker>(program, job, schedule, layout,
                                                saving ? saving->data() : nullptr);
    }
    for (size_t task = number * chunk; task < std::min((number + 1) * chunk, n_tasks); ++task) {
      if (task % chunk != 0) checkpoint();
      workers[index]->run(task);
    }
  });
  return saving;
}

}  // namespace hqnn::engine
