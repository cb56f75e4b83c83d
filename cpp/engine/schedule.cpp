#include "schedule.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <utility>

namespace hqnn::engine {
namespace {

using kernels::Factor;
constexpr size_t kNone = std::numeric_limits<size_t>::max();
constexpr size_t kBits = std::numeric_limits<size_t>::digits;

size_t support_of(const std::vector<Term>& words) {
  size_t support = 0;
  for (const Term& term : words) support |= term.word.x | term.word.z;
  return support;
}

/// Replaces a word P by G P G, for a CNOT or a CZ.
void conjugate(Term& term, const Gate& gate) {
  auto& [x, z] = term.word;
  const size_t a = gate.bits[0], b = gate.bits[1];
  const size_t xa = x >> a & 1, za = z >> a & 1, xb = x >> b & 1, zb = z >> b & 1;
  if (gate.method == Method::CNOT) {
    if (xa && zb && xb == za) term.coefficient = -term.coefficient;
    x ^= xa << b;
    z ^= zb << a;
  } else {
    if (xa && xb && za != zb) term.coefficient = -term.coefficient;
    z ^= xb << a | xa << b;
  }
}

bool clash(Letters a, Letters b) { return a != 0 && b != 0 && std::popcount(a | b) > 1; }

/// The gates that can affect the words: not those that commute with them and with all the later
/// ones. Final CNOTs and CZs change the words instead.
std::vector<const Gate*> gates_before(const Program& program, std::vector<Term>& words) {
  std::vector<const Gate*> gates;
  std::array<Letters, kBits> met{};
  for (size_t bit = 0; bit < program.n_qubits; ++bit) met[bit] = letters_of(words, bit);
  size_t later = 0;
  for (size_t index = program.gates.size(); index-- > 0;) {
    const Gate* gate = &program.gates[index];
    const auto clashes = [&](size_t bit) { return clash(met[bit], gate->letters(bit)); };
    if (std::ranges::none_of(gate->bits, clashes)) continue;
    if ((gate->mask() & later) == 0 &&
        (gate->method == Method::CNOT || gate->method == Method::CZ)) {
      for (Term& word : words) conjugate(word, *gate);
      for (const size_t bit : gate->bits) met[bit] = letters_of(words, bit);
    } else {
      gates.push_back(gate);
      later |= gate->mask();
      for (const size_t bit : gate->bits) met[bit] |= gate->letters(bit);
    }
  }
  std::ranges::reverse(gates);
  return gates;
}

/// Leaves out the idle wires and returns the number of the others. Gates that move go to `moved`.
size_t narrow(size_t n_qubits, std::vector<const Gate*>& gates, std::vector<Term>& words,
              std::vector<Gate>& moved) {
  size_t used = support_of(words);
  for (const Gate* gate : gates) used |= gate->mask();
  if (std::cmp_equal(std::popcount(used), n_qubits)) return n_qubits;

  const auto place = [&](size_t bit) { return std::popcount(used & ((size_t{1} << bit) - 1)); };
  const auto packed = [&](size_t mask) {
    size_t result = 0;
    for (; mask != 0; mask &= mask - 1) result |= size_t{1} << place(std::countr_zero(mask));
    return result;
  };
  const auto pack = [&](std::vector<Term>& terms) {
    for (Term& term : terms) term.word = {packed(term.word.x), packed(term.word.z)};
  };
  pack(words);
  moved.reserve(gates.size());
  for (const Gate*& gate : gates) {
    Gate& copy = moved.emplace_back(*gate);
    for (size_t& bit : copy.bits) bit = place(bit);
    pack(copy.terms);
    gate = &copy;
  }
  return std::popcount(used);
}

/// Gates that become one op. Those after the first are linked by `next`.
struct Chain {
  size_t first;
  size_t mask;
  bool is_first_on_wire;
  size_t stage = 0;
};

struct Chains {
  explicit Chains(std::vector<const Gate*> all) : gates(std::move(all)), next(gates.size(), kNone) {
    std::array<size_t, kBits> open;  // the last gate of each wire's run, while it may grow
    open.fill(kNone);
    size_t touched = 0;
    for (size_t g = 0; g < gates.size(); ++g) {
      const Gate& gate = *gates[g];
      const bool joins = gate.bits.size() == 1 && gate.nature == Gate::unitary;
      if (joins && open[gate.bits[0]] != kNone) {
        next[open[gate.bits[0]]] = g;
      } else {
        chains.push_back({g, gate.mask(), joins && (touched & gate.mask()) == 0});
      }
      for (const size_t bit : gate.bits) open[bit] = joins ? g : kNone;
      touched |= chains.back().mask;
    }
  }

  [[nodiscard]] Letters letters(const Chain& chain, size_t bit) const {
    Letters found = 0;
    for (size_t g = chain.first; g != kNone; g = next[g]) found |= gates[g]->letters(bit);
    return found;
  }

  [[nodiscard]] bool has_slope(const Chain& chain) const {
    for (size_t g = chain.first; g != kNone; g = next[g]) {
      if (gates[g]->slot && gates[g]->nature == Gate::unitary) return true;
    }
    return false;
  }

  /// Numbers the stages from the last. A chain with an angle joins a stage only if it commutes with
  /// the stage's later chains.
  void sort_into_stages(bool loads_product) {
    std::array<size_t, kBits> level{};
    std::array<Letters, kBits> met{};  // the letters on each wire, in the stage of its level
    for (auto chain = chains.rbegin(); chain != chains.rend(); ++chain) {
      if (loads_product && chain->is_first_on_wire) {
        chain->stage = kNone;
        continue;
      }
      const std::vector<size_t>& bits = gates[chain->first]->bits;
      size_t stage = 0;
      for (const size_t bit : bits) stage = std::max(stage, level[bit]);
      const auto clashes = [&](size_t bit) {
        return level[bit] == stage && clash(met[bit], letters(*chain, bit));
      };
      if (has_slope(*chain) && std::ranges::any_of(bits, clashes)) ++stage;
      for (const size_t bit : bits) {
        met[bit] = letters(*chain, bit) | (level[bit] == stage ? met[bit] : 0);
        level[bit] = stage;
      }
      chain->stage = stage;
    }
    std::ranges::stable_sort(chains, std::greater{}, &Chain::stage);
  }

  std::vector<const Gate*> gates;
  std::vector<size_t> next;
  std::vector<Chain> chains;
};

Factor factor_of(const Gate& gate, const Job& job) {
  if (!gate.slot) return {Factor::fixed, 0, 0, doubles(gate.matrix.data()), 0};
  const Rows<const double> angles = job.angles[*gate.slot];
  Factor factor{Factor::z, 0, 0, angles.data, angles.stride};
  for (const auto& [coefficient, word] : gate.terms) {
    if (gate.nature == Gate::unitary && (word.x | word.z) == 0) {
      factor.phase = coefficient;
    } else {
      factor.rate = coefficient;
    }
    if (word.x != 0) factor.kind = word.z != 0 ? Factor::y : Factor::x;
  }
  if (gate.nature == Gate::shear) factor.kind = Factor::shear;
  return factor;
}

std::optional<size_t> target_of(const Gate& gate, const Job& job) {
  if (!gate.slot || job.targets.empty() || job.targets[*gate.slot] < 0) return {};
  expect(gate.nature == Gate::unitary, "a derivative by a direction");
  return job.targets[*gate.slot];
}

}  // namespace

Schedule::Schedule(const Program& program, const Job& job) : n_qubits(program.n_qubits) {
  std::vector<const Gate*> gates;
  if (job.words) {
    // Of a product of two states, the derivative pairs each one's derivative with the other.
    const size_t pairing = program.mixed ? 0 : program.direction_bits;
    for (const Word& word : *job.words) words.push_back({1, {word.x | pairing, word.z}});
  }
  if (job.words && !program.mixed) {
    gates = gates_before(program, words);
    if (!job.initial) n_qubits = narrow(program.n_qubits, gates, words, moved_gates);
  } else {
    for (const Gate& gate : program.gates) gates.push_back(&gate);
  }
  readout = Words(words, Times::one);

  Chains all(std::move(gates));
  all.sort_into_stages(!job.initial);
  ops.reserve(all.chains.size());
  factors.reserve(all.gates.size());
  Reading reading{};
  std::vector<Term> terms;
  for (const Chain& chain : all.chains) {
    const Gate& first = *all.gates[chain.first];
    Op op{&first, chain.mask, factors.size()};
    if (first.bits.size() == 1) {
      for (size_t g = chain.first; g != kNone; g = all.next[g], ++op.n_factors) {
        if (const auto target = target_of(*all.gates[g], job)) {
          reading.of_factors.push_back({ops.size(), *target, factors.size()});
        }
        factors.push_back(factor_of(*all.gates[g], job));
      }
      op.run = n_runs++;
    } else if (const auto target = target_of(first, job)) {
      reading.of_terms.insert(reading.of_terms.end(), first.terms.size(), {ops.size(), *target});
      terms.insert(terms.end(), first.terms.begin(), first.terms.end());
    }
    ops.push_back(op);
    if (chain.stage == kNone) ++n_loaded;
    if (first.nature == Gate::channel) is_reversible = false;

    const bool ends_stage = ops.size() == all.chains.size() || (&chain)[1].stage != chain.stage;
    if (ends_stage && !(reading.of_factors.empty() && terms.empty())) {
      reading.position = ops.size();
      reading.terms = Words(terms, Times::i);
      readings.push_back(std::exchange(reading, {}));
      terms.clear();
    }
  }
}

}  // namespace hqnn::engine
