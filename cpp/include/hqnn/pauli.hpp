// Pauli words on any number of wires, and the Lie algebra that they generate.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace hqnn {

struct PauliFactor {
  std::size_t wire;
  char letter;  ///< 'X', 'Y' or 'Z'
};

/// Each wire occurs at most once.
using PauliWord = std::vector<PauliFactor>;

struct PauliClosure {
  std::vector<PauliWord> basis;
  bool is_complete;  ///< false if the algebra has more words than were asked for
};

/// The words that nested commutators of `generators` reach, the generators first.
///
/// It stops at `max_dimension` words. Time is their number times that of the distinct generators.
[[nodiscard]] PauliClosure lie_closure(std::span<const PauliWord> generators, std::size_t n_wires,
                                       std::size_t max_dimension);

}  // namespace hqnn
