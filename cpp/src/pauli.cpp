#include "hqnn/pauli.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "packed_word.hpp"
#include "parallel.hpp"

namespace hqnn {

using std::size_t;

void check_word(const PauliWord& word, size_t n_wires) {
  std::vector<size_t> wires;
  for (const auto& [wire, letter] : word) {
    if (letter < 'X' || letter > 'Z') throw std::invalid_argument("a letter must be X, Y or Z");
    if (wire >= n_wires) throw std::invalid_argument("a word acts on a wire that is out of range");
    wires.push_back(wire);
  }
  std::ranges::sort(wires);
  if (std::ranges::adjacent_find(wires) != wires.end()) {
    throw std::invalid_argument("a word repeats a wire");
  }
}

PauliWord PackedWord::unpacked() const {
  PauliWord word;
  for (size_t i = 0; i < bits_.size(); i += 2) {
    for (std::uint64_t left = bits_[i] | bits_[i + 1]; left != 0; left &= left - 1) {
      const size_t wire = 32 * i + std::countr_zero(left);
      word.push_back({wire, "IXZY"[x(wire) + 2 * z(wire)]});
    }
  }
  return word;
}

PauliClosure lie_closure(std::span<const PauliWord> generators, size_t n_wires,
                         size_t max_dimension) {
  std::set<PackedWord> known;
  std::vector<const PackedWord*> basis;
  const auto add = [&](const PackedWord& word) {
    if (const auto [place, is_new] = known.insert(word); is_new) basis.push_back(&*place);
  };
  for (const PauliWord& word : generators) {
    check_word(word, n_wires);
    if (!word.empty()) add(PackedWord(n_wires, word));
  }
  // Commutators with the generators alone reach the whole algebra.
  const size_t n_generators = basis.size();
  PackedWord product(n_wires, {});
  for (size_t next = 0; next < basis.size() && basis.size() <= max_dimension; ++next) {
    checkpoint();
    for (size_t generator = 0; generator < std::min(next, n_generators); ++generator) {
      if (!basis[next]->anticommutes(*basis[generator])) continue;
      product = *basis[next];
      product *= *basis[generator];
      add(product);
    }
  }
  PauliClosure closure{{}, basis.size() <= max_dimension};
  basis.resize(std::min(basis.size(), max_dimension));
  for (const PackedWord* word : basis) closure.basis.push_back(word->unpacked());
  return closure;
}

}  // namespace hqnn
