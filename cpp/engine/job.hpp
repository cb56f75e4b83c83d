#pragma once

#include "buffer.hpp"
#include "program.hpp"

namespace hqnn::engine {

/// A row-major table with a row for each circuit, or (stride 0) one for all. Absent if null.
template <class T>
struct Rows {
  T* data = nullptr;
  size_t stride = 0;

  [[nodiscard]] T* operator[](size_t row) const { return data + row * stride; }
  explicit operator bool() const { return data != nullptr; }
};

/// One program at many rows of angles, and where its results go. Absent results are not computed.
struct Job {
  size_t n_rows = 0;
  std::vector<Rows<const double>> angles;  ///< a column for each slot
  Rows<const Complex> initial;             ///< the ground state if absent
  std::optional<std::vector<Word>> words;  ///< absent if the whole final state matters

  Rows<Complex> states;
  Rows<double> values;  ///< the expectation of each word

  /// Each row has `n_seeds` real functions f of its final state to differentiate: weighted sums of
  /// the words' expectations (`seeds`), or any f with df = Re <bra|d state> (`bras`).
  size_t n_seeds = 0;
  Rows<const double> seeds;
  Rows<const Complex> bras;
  /// The column that each slot's derivative adds to, if not negative. Empty if no derivative is
  /// wanted.
  std::vector<std::ptrdiff_t> targets;
  size_t n_targets = 0;
  Rows<double> jacobian;       ///< n_seeds x n_targets, which must start as zeros
  Rows<Complex> initial_bras;  ///< the bras carried back to the initial state

  /// The final states' own derivatives, as n_targets tables of n_rows states. Needs no seeds.
  /// Those of a pure state lose their part along it, which is a change of phase alone.
  Complex* tangents = nullptr;

  /// Asks `run` for the states that the derivatives by `targets` will need.
  bool saves = false;
  /// Those of a run with the same angles, words and targets, in place of a second forward pass.
  const Buffer* saved = nullptr;
};

}  // namespace hqnn::engine
