// Which gates of a circuit can never affect what it measures.
//
// The measured observables are carried backwards through the circuit (the Heisenberg picture),
// keeping for each wire only an upper bound on their Pauli content there.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace hqnn {

/// What the observables may hold on one wire.
enum class Content : std::uint8_t {
  none,      ///< only the identity
  diagonal,  ///< also Z
  any,       ///< also X and Y
};

enum class GateKind : std::uint8_t {
  mixing,       ///< any unitary or trace-preserving channel: the safe choice
  diagonal,     ///< a unitary that is diagonal at all parameter values, such as RZ or CZ
  cnot,         ///< on the wires {control, target}
  measurement,  ///< a mid-circuit measurement, or anything else that does not preserve the trace
};

/// Give a gate of several parameters as its factors: Rot is {diagonal, mixing, diagonal}.
struct Gate {
  GateKind kind;
  std::vector<std::size_t> wires;
};

/// For each of `gates`, in circuit order, whether it is inert: no value of its parameters changes
/// any measurement. What is marked is certainly inert; other gates may be so too.
///
/// `measured` holds the content of the final measurements on each wire of the circuit. A gate is
/// inert if its wires have no content, or if it is diagonal and they have only diagonal content.
/// A gate on no wires is a global phase, which shows in a state vector, and is never marked.
/// Time is linear in the gates. Throws std::invalid_argument for a wire that is out of range or
/// repeated within a gate, and for a CNOT that is not on two wires.
[[nodiscard]] std::vector<bool> inert_gates(std::span<const Gate> gates,
                                            std::span<const Content> measured);

}  // namespace hqnn
