#pragma once

#include <functional>
#include <memory>

#include "job.hpp"

namespace hqnn::engine {

/// Given the bytes that each thread takes and a number of threads, says how many of them to use.
/// It may throw.
using ThreadsThatFit = std::function<size_t(size_t bytes, size_t n_threads)>;

/// Fills the job's results, on up to `thread_count()` threads. A row's results are the same bits
/// for any number of threads, and beside any other rows.
///
/// Returns the states that `job.saves` asks for, or null where they would take too much memory.
/// Throws std::invalid_argument if the parts of the job do not go together.
std::shared_ptr<Buffer> run(const Program& program, const Job& job, const ThreadsThatFit& fit = {});

}  // namespace hqnn::engine
