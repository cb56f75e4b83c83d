#include "walks.hpp"

namespace hqnn::kernels {
namespace {

using std::size_t;
using std::uint64_t;
using Part = uint64_t __attribute__((vector_size(HQNN_VECTOR_BYTES), may_alias));
constexpr size_t kParts = sizeof(Walks) / sizeof(Part);

/// `Walks` in vector registers.
struct __attribute__((may_alias)) Bits {
  Part parts[kParts];
};

inline Bits& bits(Walks& walks) { return reinterpret_cast<Bits&>(walks); }
inline const Bits& bits(const Walks& walks) { return reinterpret_cast<const Bits&>(walks); }

template <class Function>
[[gnu::always_inline]] inline Bits each(Function function) {
  Bits result;
#pragma GCC unroll 4
  for (size_t i = 0; i < kParts; ++i) result.parts[i] = function(i);
  return result;
}

inline Bits operator&(const Bits& a, const Bits& b) {
  return each([&](size_t i) { return a.parts[i] & b.parts[i]; });
}
inline Bits operator|(const Bits& a, const Bits& b) {
  return each([&](size_t i) { return a.parts[i] | b.parts[i]; });
}
inline Bits operator^(const Bits& a, const Bits& b) {
  return each([&](size_t i) { return a.parts[i] ^ b.parts[i]; });
}
inline Bits operator~(const Bits& a) {
  return each([&](size_t i) { return ~a.parts[i]; });
}
inline void operator&=(Bits& a, const Bits& b) { a = a & b; }
inline void operator|=(Bits& a, const Bits& b) { a = a | b; }
inline void operator^=(Bits& a, const Bits& b) { a = a ^ b; }

inline bool any(const Bits& a) {
  Part joined = a.parts[0];
  for (size_t i = 1; i < kParts; ++i) joined |= a.parts[i];
  uint64_t word = 0;
  for (size_t lane = 0; lane < sizeof(Part) / 8; ++lane) word |= joined[lane];
  return word != 0;
}

/// Adds the number of walks in each byte to that byte of `count`.
inline void tally(Walks& count, const Bits& walks) {
  bits(count) = each([&](size_t i) {
    Part sums = walks.parts[i] - (walks.parts[i] >> 1 & 0x5555555555555555);
    sums = (sums & 0x3333333333333333) + (sums >> 2 & 0x3333333333333333);
    return bits(count).parts[i] + ((sums + (sums >> 4)) & 0x0f0f0f0f0f0f0f0f);
  });
}

/// Blackman and Vigna's xoroshiro128++, with a stream for each 64 walks.
struct Random {
  Bits first, second;

  [[gnu::always_inline]] Bits coins() {
    return each([&](size_t i) {
      const auto rotated = [](Part value, int by) { return value << by | value >> (64 - by); };
      const Part a = first.parts[i], b = second.parts[i], mixed = a ^ b;
      first.parts[i] = rotated(a, 49) ^ mixed ^ mixed << 21;
      second.parts[i] = rotated(mixed, 28);
      return rotated(a + b, 17) + a;
    });
  }

  /// Some of the `open` walks. Each draws the digits of a number until it differs from the chance.
  [[gnu::always_inline]] Bits some_of(Bits open, Chance chance) {
    if (chance == kCertain) return open;
    Bits chosen{};
    for (auto left = static_cast<std::uint32_t>(chance); left != 0 && any(open); left <<= 1) {
      const Bits heads = coins();
      if (left >> 31) chosen |= open & ~heads;
      open &= left >> 31 ? heads : ~heads;
    }
    return chosen;
  }

  [[gnu::always_inline]] Bits some_of(Bits open, const Walks (&digits)[RowRule::kDigits]) {
    Bits chosen{};
    for (size_t place = 0; place < RowRule::kDigits && any(open); ++place) {
      const Bits differs = coins();
      chosen |= open & differs & bits(digits[place]);
      open &= ~differs;
    }
    return chosen;
  }
};

template <bool kTracksMean>
struct Walker {
  const WalkBlock& block;
  Walks *x, *z, *records;
  Random random;
  Bits alive = ~Bits{}, lost_once{}, lost_twice{}, signs{};

  [[gnu::always_inline]] Bits anticommuting(const WalkFactor*& factor) const {
    Bits odd{};
    do {
      if (factor->x) odd ^= bits(z[factor->wire]);
      if (factor->z) odd ^= bits(x[factor->wire]);
    } while (!factor++->ends_word);
    return odd;
  }

  [[gnu::always_inline]] void multiply(const WalkFactor*& factor, const Bits& turning) {
    do {
      if (factor->x) bits(x[factor->wire]) ^= turning;
      if (factor->z) bits(z[factor->wire]) ^= turning;
    } while (!factor++->ends_word);
  }

  /// Those that hold a letter, numbered as I, X, Z, Y.
  [[gnu::always_inline]] Bits holding(size_t wire, unsigned letter) const {
    return (letter & 1 ? bits(x[wire]) : ~bits(x[wire])) &
           (letter & 2 ? bits(z[wire]) : ~bits(z[wire]));
  }

  [[gnu::always_inline]] void lose_mean(const Bits& walks) {
    lost_twice |= lost_once & walks;
    lost_once |= walks;
  }

  [[gnu::always_inline]] Bits toss(const WalkStep& step, const Bits& met) {
    bits(records[step.record]) = met;
    if constexpr (kTracksMean) lose_mean(met);
    return met & random.coins();
  }

  [[gnu::always_inline]] void rotate(const WalkStep& step) {
    const TurnRule& rule = block.turn_rules[step.source];
    const WalkFactor* factor = block.factors + step.a;
    Bits met[3] = {};
    for (size_t word = 0; word < step.count; ++word) met[word] = anticommuting(factor) & alive;
    const Bits some = met[0] | met[1], two = some & ~(met[0] ^ met[1] ^ met[2]);
    const Bits first = random.some_of(some, rule.first);
    Walks* noted = records + step.record;
    bits(noted[kStays]) = some & ~two & ~first;
    bits(noted[kTurns]) = first & ~two;
    Bits second{};
    if (step.count > 1) {
      second = random.some_of(two & ~first, rule.second[0]);
      second |= random.some_of(two & first, rule.second[1]);
      bits(noted[kStaysTwice]) = two & ~(first | second);
      bits(noted[kTurnsOnce]) = two & (first ^ second);
      bits(noted[kTurnsTwice]) = first & second;
    }
    factor = block.factors + step.a;
    Bits earlier{};
    for (size_t word = 0; word < step.count; ++word) {
      multiply(factor, met[word] & ((earlier & second) | (~earlier & first)));
      earlier |= met[word];
    }
    if constexpr (kTracksMean) {
      const size_t n_outcomes = step.count > 1 ? kOutcomes : kStaysTwice;
      Bits lost = some;
      for (size_t outcome = 0; outcome < n_outcomes; ++outcome) {
        lost &= ~random.some_of(bits(noted[outcome]), rule.keeps_mean[outcome]);
      }
      lose_mean(bits(noted[n_outcomes]) = lost);
    }
  }

  /// Those of `met` that turn at their own row's angle.
  [[gnu::always_inline]] Bits turning(const Bits& met, const RowRule& rule) {
    if (!kTracksMean || !block.pairs_rows) return random.some_of(met, rule.turns);
    const Bits turns = random.some_of(met, rule.pair_turns);
    const Bits stays = random.some_of(met & ~turns, rule.pair_stays);
    alive &= ~met | turns | stays;
    signs ^= (turns & bits(rule.turn_signs)) | (stays & bits(rule.stay_signs));
    return turns;
  }

  [[gnu::always_inline]] void take(const WalkStep& step) {
    switch (step.kind) {
      case WalkStep::cnot:
        bits(x[step.b]) ^= bits(x[step.a]);
        bits(z[step.a]) ^= bits(z[step.b]);
        return;
      case WalkStep::cz:
        bits(z[step.a]) ^= bits(x[step.b]);
        bits(z[step.b]) ^= bits(x[step.a]);
        return;
      case WalkStep::coin_x:
        return bits(x[step.a]) ^= toss(step, bits(z[step.a]));
      case WalkStep::coin_z:
        return bits(z[step.a]) ^= toss(step, bits(x[step.a]));
      case WalkStep::coin_y: {
        const Bits turns = toss(step, bits(x[step.a]) ^ bits(z[step.a]));
        bits(x[step.a]) ^= turns;
        bits(z[step.a]) ^= turns;
        return;
      }
      case WalkStep::rotation:
        return rotate(step);
      case WalkStep::input: {
        const WalkFactor *word = block.factors + step.a, *again = word;
        return multiply(again, turning(anticommuting(word) & alive, block.row_rules[step.source]));
      }
      case WalkStep::noise:
        for (unsigned word = 1; word < 1u << 2 * step.count; ++word) {
          Bits met = alive & holding(step.b, word & 3);
          if (step.count > 1) met &= holding(step.a, word >> 2);
          alive &= ~random.some_of(met, kCertain - block.survivals[step.source + word]);
        }
        return;
      case WalkStep::prepared:
        for (unsigned letter = 1; letter < 4; ++letter) {
          const RowRule& rule = block.row_rules[step.source + letter - 1];
          const Bits turns = turning(alive & holding(step.a, letter), rule);
          alive &= ~turns;
        }
        bits(x[step.a]) = Bits{};
        return;
      case WalkStep::projector:
        bits(z[step.a]) = random.coins();
        return;
    }
  }

  [[gnu::always_inline]] void count() {
    for (size_t wire = 0; wire < block.n_wires; ++wire) alive &= ~bits(x[wire]);
    if (!any(alive)) return;
    Walks* next = block.counts + 2;
    Bits scored{};
    for (size_t i = 0, end = block.n_square_tallies; i < end; ++i, ++next) {
      const Bits walks = bits(records[block.square_tallies[i]]) & alive;
      scored |= walks;
      if (!kTracksMean || !block.pairs_rows) tally(*next, walks);
    }
    if (!block.pairs_rows) {
      tally(block.counts[0], alive);
      tally(block.counts[1], scored);
    }
    for (size_t i = 0; kTracksMean && i < block.n_mean_tallies; ++i) {
      const auto [record, lost] = block.mean_tallies[i];
      const Bits kept = ~lost_once | (~lost_twice & bits(records[lost]));
      const Bits walks = bits(records[record]) & alive & kept;
      tally(*next++, walks & ~signs);
      tally(*next++, walks & signs);
    }
  }
};

template <bool kTracksMean>
void walk_block(const WalkBlock& block) {
  const Random random{bits(block.random[0]), bits(block.random[1])};
  Walker<kTracksMean> walker{block, block.x, block.z, block.records, random};
  for (const WalkStep *step = block.steps, *end = step + block.n_steps; step != end; ++step) {
    walker.take(*step);
  }
  walker.count();
  bits(block.random[0]) = walker.random.first;
  bits(block.random[1]) = walker.random.second;
}

void walk(const WalkBlock& block) {
  if (block.n_mean_tallies > 0) return walk_block<true>(block);
  walk_block<false>(block);
}

}  // namespace

const PauliWalks PauliWalks::HQNN_ISA{kernels::walk};

}  // namespace hqnn::kernels
