// A circuit as calls into Lightning. Lightning's bindings are Python callables, so everything in
// this folder runs with the GIL held.
#pragma once

#include <pybind11/pybind11.h>

#include <array>
#include <cstddef>
#include <vector>

namespace hqnn::engine {

namespace py = pybind11;

/// A Pauli word as masks over the bits of a basis index. Y sets both; wire 0 is the highest bit.
struct Word {
  std::size_t x;
  std::size_t z;

  bool operator==(const Word&) const = default;
};

/// The factor exp(i * coefficient * angle * word) of a gate.
struct Term {
  std::size_t slot;  ///< which of the circuit's angles
  double coefficient;
  Word word;
};

struct Gate {
  py::object method;  ///< an unbound method of Lightning's state vector
  py::object wires;
  std::size_t bits;  ///< the wires, as a mask like a Word's
  bool inverse;
  py::object matrix;  ///< None, but for applyMatrix
  std::vector<std::size_t> slots;
  std::vector<std::size_t>
      terms;  ///< indices of the terms whose product it is, first applied first

  /// Rot = RZ(omega) RY(theta) RZ(phi) is the one gate whose terms do not commute.
  [[nodiscard]] bool is_rot() const { return slots.size() == 3 && terms.size() == 3; }
};

struct Program {
  py::object state_vector;           ///< Lightning's class
  std::array<py::object, 3> paulis;  ///< its methods for X, Z and Y
  std::size_t n_qubits;
  /// Whether the register holds a density matrix: the first half of its wires numbers the matrix's
  /// rows, and the second its columns. Gates may then be channels, which cannot be undone.
  bool mixed;
  std::size_t n_slots;
  std::vector<Term> terms;
  std::vector<Gate> gates;
  /// The same gates, last first, in stages. A gate's terms commute with the gates before it in its
  /// stage, so one reading of the states gives the derivatives of a whole stage.
  std::vector<std::vector<Gate>> stages;
};

}  // namespace hqnn::engine
