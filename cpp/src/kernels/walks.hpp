#pragma once

#include <cstddef>
#include <cstdint>

namespace hqnn::kernels {

/// A bit for each of 512 walks. Every instruction set takes that many, and so gives the same walks.
struct alignas(64) Walks {
  static constexpr std::size_t kWords = 8, kCount = 64 * kWords;
  std::uint64_t words[kWords];
};

/// A probability times 2^32.
using Chance = std::uint64_t;
constexpr Chance kCertain = Chance{1} << 32;

/// What a rotation can do to a word that anticommutes with one of its generators, or with two.
enum Outcome { kStays, kTurns, kStaysTwice, kTurnsOnce, kTurnsTwice, kOutcomes };

struct TurnRule {
  Chance first;
  Chance second[2];  ///< given that the first did not turn, and that it did
  /// The squared mean of an outcome's factor, over its mean square. Thinning the walks by this
  /// leaves those of the squared mean gradient.
  Chance keeps_mean[kOutcomes];
};

/// An input gate at each walk's own row, as the binary digits of probabilities, highest first.
///
/// The squared mean over rows is a mean over pairs of rows, whose factors have signs.
struct RowRule {
  static constexpr std::size_t kDigits = 24;
  Walks turns[kDigits];
  Walks pair_turns[kDigits];
  Walks pair_stays[kDigits];  ///< given that it does not turn; otherwise the walk ends
  Walks turn_signs, stay_signs;
};

struct WalkFactor {
  std::uint32_t wire;
  bool x, z;
  bool ends_word;
};

struct WalkStep {
  enum Kind : std::uint8_t {
    cnot,
    cz,
    coin_x,  ///< a rotation of one wire by a uniform angle
    coin_y,
    coin_z,
    rotation,
    input,
    noise,
    prepared,
    projector,  ///< starts with I or Z
  };
  Kind kind;
  std::uint8_t count;    ///< of a rotation's words, or of a channel's wires
  std::uint32_t a, b;    ///< wires; of a rotation or an input, `a` is its first factor
  std::uint32_t source;  ///< its first rule, or its first chance of surviving
  /// Where a rotation notes the walks of each outcome, and then those that lost the mean there.
  std::uint32_t record;
};

/// Counts a record's walks that lost the mean nowhere, or only at the record `lost`.
struct MeanTally {
  std::uint32_t record, lost;
};

struct WalkBlock {
  const WalkStep* steps;  ///< last gate first
  std::size_t n_steps;
  const WalkFactor* factors;
  const TurnRule* turn_rules;
  const RowRule* row_rules;
  const Chance* survivals;
  bool pairs_rows;

  Walks* x;
  Walks* z;
  std::size_t n_wires;
  Walks* random;  ///< two, the state of the generator
  Walks* records;

  /// Each byte of a count adds up 8 walks, so it holds 31 blocks.
  const std::uint32_t* square_tallies;  ///< records
  std::size_t n_square_tallies;
  const MeanTally* mean_tallies;
  std::size_t n_mean_tallies;
  /// Of the survivors, of those that scored, of each square tally, and of each mean tally's
  /// positive and negative walks.
  Walks* counts;
};

struct PauliWalks {
  /// Carries `x` and `z` through the steps, and adds to the counts.
  void (*walk)(const WalkBlock& block);

  static const PauliWalks baseline, avx2, avx512;
};

}  // namespace hqnn::kernels
