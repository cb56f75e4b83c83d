// A Pauli word without its sign, as bits. The product of two words is their exclusive or.
#pragma once

#include <bit>
#include <compare>
#include <cstdint>
#include <vector>

#include "hqnn/pauli.hpp"

namespace hqnn {

[[nodiscard]] inline bool has_x(const PauliFactor& factor) { return factor.letter != 'Z'; }
[[nodiscard]] inline bool has_z(const PauliFactor& factor) { return factor.letter != 'X'; }

/// Throws std::invalid_argument for a strange letter, or a wire that repeats or is out of range.
void check_word(const PauliWord& word, std::size_t n_wires);

class PackedWord {
 public:
  PackedWord(std::size_t n_wires, const PauliWord& word) : bits_(2 * (n_wires / 64 + 1)) {
    *this *= word;
  }

  [[nodiscard]] bool x(std::size_t wire) const { return bits_[wire / 64 * 2] >> wire % 64 & 1; }
  [[nodiscard]] bool z(std::size_t wire) const { return bits_[wire / 64 * 2 + 1] >> wire % 64 & 1; }

  void flip(std::size_t wire, bool x, bool z) {
    bits_[wire / 64 * 2] ^= std::uint64_t{x} << wire % 64;
    bits_[wire / 64 * 2 + 1] ^= std::uint64_t{z} << wire % 64;
  }

  void operator*=(const PauliWord& word) {
    for (const PauliFactor& factor : word) flip(factor.wire, has_x(factor), has_z(factor));
  }

  void operator*=(const PackedWord& other) {
    for (std::size_t i = 0; i < bits_.size(); ++i) bits_[i] ^= other.bits_[i];
  }

  [[nodiscard]] bool anticommutes(const PauliWord& word) const {
    bool is_odd = false;
    for (const PauliFactor& f : word) is_odd ^= (has_x(f) && z(f.wire)) != (has_z(f) && x(f.wire));
    return is_odd;
  }

  [[nodiscard]] bool anticommutes(const PackedWord& other) const {
    std::uint64_t clashes = 0;
    for (std::size_t i = 0; i < bits_.size(); ++i) clashes ^= bits_[i] & other.bits_[i ^ 1];
    return std::popcount(clashes) % 2 == 1;
  }

  [[nodiscard]] PauliWord unpacked() const;

  auto operator<=>(const PackedWord&) const = default;

 private:
  std::vector<std::uint64_t> bits_;  // the X and the Z parts of 64 wires, in turn
};

}  // namespace hqnn
