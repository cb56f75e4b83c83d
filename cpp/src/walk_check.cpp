// Whether the paths of a circuit are orthogonal, by elimination over GF(2).
//
// Two paths that have parted differ by a word. Their product averages to zero if that word meets a
// uniform rotation that anticommutes with it, or reaches the ground state with an X or a Y.
#include <algorithm>

#include "packed_word.hpp"
#include "parallel.hpp"
#include "walk_plan.hpp"

namespace hqnn {
namespace {

using std::size_t;

struct Difference {
  PackedWord word;
  size_t gate;  // where the paths parted
};

/// A basis of the sets of partings that nothing has removed yet.
using Differences = std::vector<Difference>;

/// Keeps the combinations for which `is_odd`, a linear function, is false. Returns one of the rest.
template <class Parity>
std::optional<Difference> restrict_to_even(Differences& all, Parity is_odd) {
  const auto odd = [&](const Difference& own) { return is_odd(own.word); };
  const auto first = std::ranges::find_if(all, odd);
  if (first == all.end()) return {};
  Difference pivot = std::move(*first);
  for (auto other = all.erase(first); other != all.end(); ++other) {
    if (odd(*other)) other->word *= pivot.word;
  }
  return pivot;
}

Differences between_terms(const WalkCircuit& circuit, const WalkObservable& observable) {
  Differences all, basis;
  const size_t origin = circuit.gates.size();
  for (size_t term = 1; term < observable.words.size() && !observable.are_separate; ++term) {
    all.push_back({PackedWord(circuit.n_wires, observable.words[0]), origin});
    all.back().word *= observable.words[term];
  }
  // Two terms never differ by the identity, so only independent differences count.
  for (size_t bit = 0; bit < 2 * circuit.n_wires && !all.empty(); ++bit) {
    const auto is_set = [bit](const PackedWord& w) {
      return bit % 2 ? w.x(bit / 2) : w.z(bit / 2);
    };
    if (auto pivot = restrict_to_even(all, is_set)) basis.push_back(std::move(*pivot));
  }
  for (const size_t wire : observable.projected) {
    basis.push_back({PackedWord(circuit.n_wires, {{wire, 'Z'}}), origin});
  }
  return basis;
}

void carry_back(PackedWord& word, const WalkGate& gate) {
  const size_t a = gate.words[0].front().wire, b = gate.words[0].back().wire;
  if (gate.kind == WalkGate::cnot) {
    word.flip(b, word.x(a), false);
    word.flip(a, false, word.z(b));
  } else if (gate.kind == WalkGate::cz) {
    word.flip(a, false, word.x(b));
    word.flip(b, false, word.x(a));
  } else if (gate.kind == WalkGate::prepared) {  // such a state may have a part along every letter
    word.flip(a, word.x(a), false);
  } else {
    for (const PauliWord& generator : gate.words) {
      if (word.anticommutes(generator)) word *= generator;
    }
  }
}

}  // namespace

std::optional<size_t> interfering_gate(const WalkCircuit& circuit,
                                       const WalkObservable& observable) {
  check_walk(circuit, observable);
  const std::vector<Moments> moments(circuit.laws.begin(), circuit.laws.end());
  Differences all = between_terms(circuit, observable);
  for (const size_t index : gates_in_reach(circuit, observable)) {
    const WalkGate& gate = circuit.gates[index];
    const Moments* law = gate.kind == WalkGate::rotation ? &moments[gate.source] : nullptr;
    if (gate.kind == WalkGate::noise || (law && law->never_turns)) continue;
    if (law ? law->always_turns : gate.kind != WalkGate::input) {
      for (Difference& own : all) carry_back(own.word, gate);
      continue;
    }
    const bool has_own_angle = law && gate.words.size() == 1;
    if (has_own_angle && law->averages_out) {
      restrict_to_even(all, [&](const PackedWord& w) { return w.anticommutes(gate.words[0]); });
    }
    if (has_own_angle && law->is_symmetric) continue;
    for (size_t word = 0; word < std::min<size_t>(gate.words.size(), 2); ++word) {
      all.push_back({PackedWord(circuit.n_wires, gate.words[word]), index});
    }
    // With more than a word has bits, some combination is the identity, which nothing removes.
    if (all.size() > 2 * circuit.n_wires) return index;
    checkpoint();
  }
  for (size_t wire = 0; wire < circuit.n_wires; ++wire) {
    restrict_to_even(all, [wire](const PackedWord& word) { return word.x(wire); });
  }
  if (all.empty()) return {};
  return all.front().gate;
}

}  // namespace hqnn
