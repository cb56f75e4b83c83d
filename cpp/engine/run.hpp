#pragma once

#include "stack.hpp"

namespace hqnn::engine {

/// A row-major table with a row for each circuit, or (stride 0) one for all. Absent if null.
template <class T>
struct Rows {
  T* data = nullptr;
  std::size_t stride = 0;

  [[nodiscard]] T* operator[](std::size_t row) const { return data + row * stride; }
  explicit operator bool() const { return data != nullptr; }
};

/// One program at many rows of angles, and where its results go. Absent results are not computed.
struct Job {
  std::size_t n_rows = 0;
  std::size_t period = 0;  ///< a hint, at most n_rows: most angles change only at its multiples
  std::vector<Rows<const double>> angles;  ///< a column for each slot
  Rows<const Complex> initial;             ///< the ground state if absent
  std::vector<Word> words;

  Rows<Complex> states;
  Rows<double> values;  ///< the expectation of each word

  /// Each row has `n_seeds` real functions f of its final state to differentiate: weighted sums of
  /// the words' expectations (`seeds`), or any f with df = Re <bra|d state> (`bras`).
  std::size_t n_seeds = 0;
  Rows<const double> seeds;
  Rows<const Complex> bras;
  std::vector<std::ptrdiff_t> targets;  ///< the column that each slot's derivative adds to, or -1
  std::size_t n_targets = 0;
  Rows<double> jacobian;       ///< n_seeds x n_targets
  Rows<Complex> tangents;      ///< the state's own derivatives, n_targets states; needs no seeds
  Rows<Complex> initial_bras;  ///< the bras carried back to the initial state
};

void run(const Program& program, const Job& job);

}  // namespace hqnn::engine
