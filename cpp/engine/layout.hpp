// How a job is cut into tasks, and which states a thread holds.
#pragma once

#include "schedule.hpp"

namespace hqnn::engine {

struct Layout {
  Layout(const Program& program, const Job& job, const Schedule& schedule);

  /// One for the circuit's own state, and then those below.
  [[nodiscard]] size_t n_thread_states() const { return 1 + n_carried + n_kept + has_identity; }

  size_t n_qubits;  ///< of a state as it is held
  size_t length;    ///< its amplitudes
  size_t capacity;  ///< the rows of a stack
  size_t n_stacks;

  /// Whether the forward pass keeps a copy of the state for each reading. Otherwise the backward
  /// pass undoes the gates on it.
  bool keeps;
  size_t n_kept;
  bool has_identity;  ///< the matrix that a density matrix is read against

  size_t n_items;    ///< the seeds or tangents of a row
  size_t n_carried;  ///< how many of them go through the circuit together
  size_t task_items;
  size_t n_parts;  ///< the tasks of one stack

  double operations;  ///< roughly, of the whole job
};

}  // namespace hqnn::engine
