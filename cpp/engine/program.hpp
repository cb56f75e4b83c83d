// A circuit as gates whose angles are left open.
#pragma once

#include <complex>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "kernels/lightning.hpp"

namespace hqnn::engine {

using Complex = std::complex<double>;
using kernels::Method;
using std::size_t;

/// The least that Lightning's widest vector holds. Narrower programs run with idle wires.
constexpr size_t kMinQubits = 2;

/// A Pauli word as masks over the bits of a basis index. Y sets both; wire 0 is the highest bit.
struct Word {
  size_t x;
  size_t z;
};

/// The factor exp(i * coefficient * angle * word) of a gate.
struct Term {
  double coefficient;
  Word word;
};

/// A set of Pauli letters. Operators commute if they agree on one letter for each shared wire.
using Letters = unsigned;
constexpr Letters kX = 1, kY = 2, kZ = 4;

[[nodiscard]] Letters letters_of(const std::vector<Term>& terms, size_t bit);

/// A gate as the caller writes it.
struct Instruction {
  /// PennyLane's name; or with a matrix, "Unitary", or "Channel" for one that cannot be undone.
  std::string name;
  std::vector<size_t> wires;
  bool inverse = false;
  std::vector<Complex> matrix = {};  ///< row-major
  std::vector<size_t> slots = {};    ///< which of the circuit's angles it takes
};

struct Gate {
  enum Nature { unitary, shear, channel };

  Method method;
  std::vector<size_t> bits;  ///< of a basis index, in the order of the gate's wires
  Nature nature = unitary;
  bool inverse = false;
  std::vector<Complex> matrix = {};
  std::optional<size_t> slot = {};
  std::vector<Term> terms = {};  ///< they commute, and their product is the gate

  [[nodiscard]] size_t mask() const;
  /// Those that the gate may apply to one of its bits.
  [[nodiscard]] Letters letters(size_t bit) const;
};

struct Program {
  /// With `mixed`, the register holds a density matrix: the first half of its wires numbers the
  /// matrix's rows, and the second its columns. Throws std::invalid_argument on a malformed gate.
  Program(size_t n_qubits, bool mixed, size_t n_slots, const std::vector<Instruction>& circuit);

  /// The program of this one's derivative along a direction that moves the angles in `slots`.
  ///
  /// It has a new first wire, which is 0 for the state and 1 for the state's derivative, and a new
  /// slot for the direction's entry at each of `slots`. The expectations that it gives are the
  /// derivatives of this program's. Repeat it for higher derivatives.
  [[nodiscard]] Program along(const std::vector<size_t>& slots) const;

  size_t n_qubits;
  bool mixed;
  size_t n_slots;
  size_t direction_bits = 0;  ///< a mask of the wires that `along` has added
  std::vector<Gate> gates;
};

/// Throws std::invalid_argument unless `condition` holds. No kernel checks its indices.
void expect(bool condition, const char* what);

}  // namespace hqnn::engine
