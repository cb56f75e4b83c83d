#include "hqnn/inert.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace hqnn {
namespace {

using std::size_t;

void check(std::span<const Gate> gates, size_t n_wires) {
  std::vector<size_t> last_gate(n_wires, gates.size());
  for (size_t index = 0; index < gates.size(); ++index) {
    const auto refuse = [index](const std::string& fault) {
      throw std::invalid_argument("gates[" + std::to_string(index) + "] " + fault);
    };
    const auto& [kind, wires] = gates[index];
    if (kind == GateKind::cnot && wires.size() != 2) {
      refuse("is a CNOT and must have 2 wires, got " + std::to_string(wires.size()));
    }
    for (const size_t wire : wires) {
      if (wire >= n_wires) {
        refuse("acts on wire " + std::to_string(wire) + ", but measured covers only " +
               std::to_string(n_wires) + " wires");
      }
      if (last_gate[wire] == index) refuse("repeats wire " + std::to_string(wire));
      last_gate[wire] = index;
    }
  }
}

/// Carries the content from after the gate to before it, and tells whether the gate is inert.
bool step_back(const Gate& gate, std::vector<Content>& content) {
  Content most = Content::none;
  for (const size_t wire : gate.wires) most = std::max(most, content[wire]);
  const Content commuting = gate.kind == GateKind::diagonal ? Content::diagonal : Content::none;
  if (gate.kind != GateKind::measurement && most <= commuting) return !gate.wires.empty();

  if (gate.kind == GateKind::cnot) {
    Content& control = content[gate.wires[0]];
    Content& target = content[gate.wires[1]];
    if (control == Content::any) target = Content::any;
    control = std::max(control, Content::diagonal);
  } else {
    const Content least = gate.kind == GateKind::diagonal ? Content::diagonal : Content::any;
    for (const size_t wire : gate.wires) content[wire] = std::max(content[wire], least);
  }
  return false;
}

}  // namespace

std::vector<bool> inert_gates(std::span<const Gate> gates, std::span<const Content> measured) {
  check(gates, measured.size());
  std::vector<Content> content(measured.begin(), measured.end());
  std::vector<bool> inert(gates.size());
  for (size_t index = gates.size(); index-- > 0;) inert[index] = step_back(gates[index], content);
  return inert;
}

}  // namespace hqnn
