// The order in which a job's gates run, and the places where its derivatives are read.
//
// Nothing here depends on the number of rows or threads, so neither do a row's results.
#pragma once

#include <span>

#include "job.hpp"
#include "kernels/matrices.hpp"
#include "words.hpp"

namespace hqnn::engine {

/// What one call of Lightning applies: a gate, or a run of gates on one wire as one matrix.
struct Op {
  const Gate* gate;  ///< or the first of the run
  size_t mask;
  size_t first_factor = 0;
  size_t n_factors = 0;  ///< 0 unless it is a run
  size_t run = 0;        ///< its number among the runs

  [[nodiscard]] bool is_run() const { return n_factors != 0; }
};

/// A part of the derivative that goes to column `target`: by a factor of a run, or a gate's term.
struct Slope {
  size_t op;
  size_t target;
  size_t factor = 0;
};

/// One look at the states, after the first `position` ops. It gives the derivatives of all the ops
/// that commute with what lies between them and it.
struct Reading {
  size_t position;
  std::vector<Slope> of_factors;
  std::vector<Slope> of_terms;
  Words terms;  ///< the generators of `of_terms`, times i
};

struct Schedule {
  /// Keeps pointers into `program` and to the job's angles.
  Schedule(const Program& program, const Job& job);
  Schedule(const Schedule&) = delete;

  [[nodiscard]] std::span<const Op> between(size_t begin, size_t end) const {
    return std::span(ops).subspan(begin, end - begin);
  }

  size_t n_qubits;  ///< fewer than the program's, where some wires cannot affect the words
  std::vector<Gate> moved_gates;
  std::vector<Op> ops;
  std::vector<kernels::Factor> factors;
  size_t n_runs = 0;
  /// Without an initial state, the first run on each wire is loaded as part of a product state.
  size_t n_loaded = 0;
  std::vector<Reading> readings;  ///< first to last
  std::vector<Term> words;        ///< the job's words, as seen before the gates that were left out
  Words readout;
  bool is_reversible = true;
};

}  // namespace hqnn::engine
