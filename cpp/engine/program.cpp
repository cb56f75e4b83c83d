#include "program.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <span>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace hqnn::engine {
namespace {

constexpr size_t kMaxQubits = 48;

/// gate(t) = exp(i t Σ coefficient word); a gate with no generator takes no angle.
struct Definition {
  Method method;
  size_t n_wires;
  std::vector<std::pair<double, std::string>> generator = {};
};

const std::map<std::string_view, Definition>& definitions() {
  constexpr double kSixteenth = 0.0625;
  static const std::map<std::string_view, Definition> all = {
      {"CNOT", {Method::CNOT, 2}},
      {"CY", {Method::CY, 2}},
      {"CZ", {Method::CZ, 2}},
      {"SWAP", {Method::SWAP, 2}},
      {"Toffoli", {Method::Toffoli, 3}},
      {"CSWAP", {Method::CSWAP, 3}},
      {"RX", {Method::Matrix, 1, {{-0.5, "X"}}}},
      {"RY", {Method::Matrix, 1, {{-0.5, "Y"}}}},
      {"RZ", {Method::Matrix, 1, {{-0.5, "Z"}}}},
      {"PhaseShift", {Method::Matrix, 1, {{0.5, "I"}, {-0.5, "Z"}}}},
      {"GlobalPhase", {Method::Matrix, 1, {{-1, "I"}}}},
      {"CRX", {Method::CRX, 2, {{-0.25, "IX"}, {0.25, "ZX"}}}},
      {"CRY", {Method::CRY, 2, {{-0.25, "IY"}, {0.25, "ZY"}}}},
      {"CRZ", {Method::CRZ, 2, {{-0.25, "IZ"}, {0.25, "ZZ"}}}},
      {"ControlledPhaseShift",
       {Method::ControlledPhaseShift,
        2,
        {{0.25, "II"}, {-0.25, "IZ"}, {-0.25, "ZI"}, {0.25, "ZZ"}}}},
      {"IsingXX", {Method::IsingXX, 2, {{-0.5, "XX"}}}},
      {"IsingXY", {Method::IsingXY, 2, {{0.25, "XX"}, {0.25, "YY"}}}},
      {"IsingYY", {Method::IsingYY, 2, {{-0.5, "YY"}}}},
      {"IsingZZ", {Method::IsingZZ, 2, {{-0.5, "ZZ"}}}},
      {"SingleExcitation", {Method::SingleExcitation, 2, {{0.25, "XY"}, {-0.25, "YX"}}}},
      {"DoubleExcitation",
       {Method::DoubleExcitation,
        4,
        {{kSixteenth, "XXXY"},
         {kSixteenth, "XXYX"},
         {-kSixteenth, "XYXX"},
         {kSixteenth, "XYYY"},
         {-kSixteenth, "YXXX"},
         {kSixteenth, "YXYY"},
         {-kSixteenth, "YYXY"},
         {-kSixteenth, "YYYX"}}}},
  };
  return all;
}

Definition definition_of(std::string_view name, size_t n_wires) {
  if (name == "MultiRZ") {  // Lightning's kernel for any number of wires is not vectorised
    if (n_wires > 2) return {Method::MultiRZ, n_wires, {{-0.5, std::string(n_wires, 'Z')}}};
    name = n_wires == 1 ? "RZ" : "IsingZZ";
  }
  const auto found = definitions().find(name);
  expect(found != definitions().end() && found->second.n_wires == n_wires, "name of a gate");
  return found->second;
}

Gate named_gate(std::string_view name, const std::vector<size_t>& bits, bool inverse,
                const std::vector<size_t>& slots) {
  const Definition definition = definition_of(name, bits.size());
  expect(slots.size() == (definition.generator.empty() ? 0u : 1u), "number of angles");
  Gate gate{.method = definition.method, .bits = bits, .inverse = inverse};
  for (const auto& [coefficient, letters] : definition.generator) {
    Word word{};
    for (size_t k = 0; k < bits.size(); ++k) {
      if (letters[k] == 'X' || letters[k] == 'Y') word.x |= size_t{1} << bits[k];
      if (letters[k] == 'Z' || letters[k] == 'Y') word.z |= size_t{1} << bits[k];
    }
    gate.terms.push_back({inverse ? -coefficient : coefficient, word});
    gate.slot = slots[0];
  }
  return gate;
}

/// Whether a matrix on a row's and a column's wire keeps populations apart from coherences, as
/// Pauli noise and damping do.
bool keeps_parity(const Gate& gate) {
  for (size_t entry = 0; entry < gate.matrix.size(); ++entry) {
    if (std::popcount(entry) % 2 == 1 && gate.matrix[entry] != 0.0) return false;
  }
  return true;
}

/// After a CNOT the row's wire tells a population from a coherence, and each has a one-wire matrix.
/// That takes a seventh of the time of Lightning's two-wire matrix.
void add_channel(std::vector<Gate>& gates, Gate channel) {
  const std::vector<size_t>& bits = channel.bits;
  // The wires after the row's must hold the column's, and fill a vector.
  if (bits.size() != 2 || bits[0] < bits[1] || bits[0] < kMinQubits || !keeps_parity(channel)) {
    return gates.push_back(std::move(channel));
  }
  const Gate parity{.method = Method::CNOT, .bits = {bits[1], bits[0]}};
  const std::vector<Complex> m = channel.matrix;
  channel.method = Method::Multiplexed;
  channel.matrix = {m[0], m[3], m[12], m[15], m[10], m[9], m[6], m[5]};
  gates.insert(gates.end(), {parity, channel, parity});
}

/// CNOT, RZ, CNOT is how people write IsingZZ, which takes one pass for their three.
bool is_ising_zz(std::span<const Instruction> next) {
  return next.size() >= 3 && next[0].name == "CNOT" && next[1].name == "RZ" &&
         next[2].name == "CNOT" && next[0].wires.size() == 2 && next[0].wires == next[2].wires &&
         next[1].wires == std::vector{next[0].wires[1]};
}

std::vector<size_t> bits_of(const std::vector<size_t>& wires, size_t n_qubits) {
  std::vector<size_t> bits;
  for (const size_t wire : wires) {
    expect(wire < n_qubits && std::ranges::count(wires, wire) == 1, "wires");
    bits.push_back(n_qubits - 1 - wire);
  }
  expect(!bits.empty(), "wires");
  return bits;
}

void add_controlled_word(std::vector<Gate>& gates, size_t control, Word word) {
  for (size_t rest = word.x | word.z; rest != 0; rest &= rest - 1) {
    const auto bit = static_cast<size_t>(std::countr_zero(rest));
    const bool x = word.x >> bit & 1, z = word.z >> bit & 1;
    const Method method = x && z ? Method::CY : x ? Method::CNOT : Method::CZ;
    gates.push_back({.method = method, .bits = {control, bit}});
  }
}

}  // namespace

void expect(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(std::string("inconsistent circuit: ") + what);
}

size_t Gate::mask() const {
  size_t all = 0;
  for (const size_t bit : bits) all |= size_t{1} << bit;
  return all;
}

Letters Gate::letters(size_t bit) const {
  if (method == Method::CZ || (method == Method::CNOT && bit == bits[0])) return kZ;
  if (method == Method::CNOT) return kX;
  if (!slot || nature != unitary) return kX | kY | kZ;
  return letters_of(terms, bit);
}

Letters letters_of(const std::vector<Term>& terms, size_t bit) {
  Letters found = 0;
  for (const Term& term : terms) {
    const bool x = term.word.x >> bit & 1, z = term.word.z >> bit & 1;
    found |= x && z ? kY : x ? kX : z ? kZ : 0;
  }
  return found;
}

Program::Program(size_t n_qubits, bool mixed, size_t n_slots,
                 const std::vector<Instruction>& circuit)
    : n_qubits(n_qubits), mixed(mixed), n_slots(n_slots) {
  expect(n_qubits <= kMaxQubits && !(mixed && n_qubits % 2 == 1), "qubit count");
  for (const Instruction& gate : circuit) {
    expect(std::ranges::all_of(gate.slots, [&](size_t slot) { return slot < n_slots; }), "slots");
  }
  for (size_t index = 0; index < circuit.size(); ++index) {
    const auto& [name, wires, inverse, matrix, slots] = circuit[index];
    const std::vector<size_t> bits = bits_of(wires, n_qubits);
    if (is_ising_zz(std::span(circuit).subspan(index))) {
      const Instruction& turn = circuit[index + 1];
      gates.push_back(named_gate("IsingZZ", bits, turn.inverse, turn.slots));
      index += 2;
    } else if (name == "Unitary" || name == "Channel") {
      expect(bits.size() < 32 && matrix.size() == size_t{1} << 2 * bits.size(), "matrix");
      expect(!inverse && slots.empty(), "use of a matrix");
      const auto nature = name == "Unitary" ? Gate::unitary : Gate::channel;
      Gate gate{.method = Method::Matrix, .bits = bits, .nature = nature, .matrix = matrix};
      if (mixed && nature == Gate::channel) {
        add_channel(gates, std::move(gate));
      } else {
        gates.push_back(std::move(gate));
      }
    } else if (name == "Rot") {
      expect(!inverse && slots.size() == 3, "angles of a Rot");
      for (size_t k = 0; k < 3; ++k) {
        gates.push_back(named_gate(k == 1 ? "RY" : "RZ", bits, false, {slots[k]}));
      }
    } else {
      gates.push_back(named_gate(name, bits, inverse, slots));
    }
  }
}

// With ε² = 0, exp(i c (t + ε v) P) is (1 + ε i c v P) exp(i c t P). A product with ε moves
// amplitude from 0 to 1 on the new wire, so the first factor is a shear between controlled Ps.
Program Program::along(const std::vector<size_t>& slots) const {
  Program result(n_qubits + 1, false, n_slots + slots.size(), {});
  result.mixed = mixed;
  result.direction_bits = direction_bits | size_t{1} << n_qubits;
  std::multimap<size_t, size_t> entry_of;
  for (const size_t slot : slots) entry_of.emplace(slot, n_slots + entry_of.size());

  for (const Gate& gate : gates) {
    result.gates.push_back(gate);
    const auto entry = gate.slot ? entry_of.find(*gate.slot) : entry_of.end();
    if (entry == entry_of.end()) continue;
    expect(gate.nature == Gate::unitary, "a direction along another");
    for (const Term& term : gate.terms) {
      add_controlled_word(result.gates, n_qubits, term.word);
      result.gates.push_back({.method = Method::Matrix,
                              .bits = {n_qubits},
                              .nature = Gate::shear,
                              .slot = entry->second,
                              .terms = {{term.coefficient, {}}}});
      add_controlled_word(result.gates, n_qubits, term.word);
    }
  }
  return result;
}

}  // namespace hqnn::engine
