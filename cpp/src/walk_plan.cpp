#include "walk_plan.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <set>
#include <stdexcept>

#include "packed_word.hpp"
#include "parallel.hpp"

namespace hqnn {
namespace {

using kernels::Chance;
using kernels::RowRule;
using kernels::Walks;
using kernels::WalkStep;
using std::size_t;

constexpr double kNegligible = 1e-12;  // the square of an angle's rounding in single precision
constexpr std::uint32_t kNowhere = std::numeric_limits<std::uint32_t>::max();
constexpr double kSlowStep = 8;  // a draw of any other chance than a half takes about so many coins

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

bool are_finite(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

double share(double part, double whole) { return whole > 0 ? part / whole : 0; }

Chance chance_of(double probability) {
  return static_cast<Chance>(std::llround(std::clamp(probability, 0.0, 1.0) * kernels::kCertain));
}

void set_bit(Walks& walks, size_t walk, bool value) {
  walks.words[walk / 64] |= std::uint64_t{value} << walk % 64;
}

void set_digits(Walks* digits, size_t walk, double probability) {
  const Chance chance = std::min(chance_of(probability), kernels::kCertain - 1);
  for (size_t place = 0; place < RowRule::kDigits; ++place) {
    set_bit(digits[place], walk, chance >> (31 - place) & 1);
  }
}

/// For the walks from `first` on, each of which has a row and, if needed, a partner row.
RowRule row_rule(std::span<const double> angles, size_t first, std::span<const size_t> partners) {
  RowRule rule{};
  for (size_t walk = 0; walk < Walks::kCount; ++walk) {
    const double own = angles[(first + walk) % angles.size()];
    set_digits(rule.turns, walk, std::sin(own) * std::sin(own));
    if (partners.empty()) continue;
    const double other = angles[partners[first + walk]];
    const double turns = std::sin(own) * std::sin(other), stays = std::cos(own) * std::cos(other);
    set_digits(rule.pair_turns, walk, std::abs(turns));
    set_digits(rule.pair_stays, walk, share(std::abs(stays), 1 - std::abs(turns)));
    set_bit(rule.turn_signs, walk, turns < 0);
    set_bit(rule.stay_signs, walk, stays < 0);
  }
  return rule;
}

void check_rotation(const WalkCircuit& circuit, const WalkGate& gate) {
  require(gate.source < circuit.laws.size(), "a rotation names no law");
  require(gate.words.size() <= 3, "a rotation has at most three words");
  if (gate.words.size() == 1) return;
  PackedWord product(circuit.n_wires, gate.words[0]);
  require(!product.anticommutes(gate.words[1]), "a rotation's words must commute");
  product *= gate.words[1];
  require(!product.unpacked().empty(), "a rotation's words must differ");
  require(gate.words.size() == 2 || product == PackedWord(circuit.n_wires, gate.words[2]),
          "a rotation's third word must be the product of the others");
}

void check_gate(const WalkCircuit& circuit, const WalkGate& gate) {
  require(!gate.words.empty(), "a gate has no word");
  for (const PauliWord& word : gate.words) {
    require(!word.empty(), "a gate acts on no wire");
    check_word(word, circuit.n_wires);
  }
  if (gate.kind == WalkGate::rotation) return check_rotation(circuit, gate);
  require(gate.words.size() == 1, "only a rotation has several words");
  const size_t width = gate.words[0].size(), n_inputs = circuit.inputs.rows;
  if (gate.kind == WalkGate::input) {
    require(gate.source < n_inputs, "an input gate names no row of inputs");
  } else if (gate.kind == WalkGate::prepared) {
    require(width == 1 && gate.source < n_inputs && n_inputs - gate.source >= 3,
            "a prepared wire takes three rows of inputs");
  } else if (gate.kind == WalkGate::noise) {
    require(width <= 2 && gate.source < circuit.dampings.size() &&
                circuit.dampings[gate.source].size() == size_t{1} << 2 * width,
            "noise takes a factor for each word on one or two wires");
  } else {
    require(gate.kind <= WalkGate::cz && width == 2, "a CNOT or a CZ takes two wires");
  }
}

unsigned letter_bit(char letter) { return 1u << (letter - 'X'); }

/// What a gate may apply to one of its wires.
unsigned letters_at(const WalkGate& gate, const PauliFactor& factor) {
  if (gate.kind == WalkGate::rotation || gate.kind == WalkGate::input) {
    return letter_bit(factor.letter);
  }
  if (gate.kind == WalkGate::noise || gate.kind == WalkGate::prepared) return 7;
  const bool is_target = gate.kind == WalkGate::cnot && factor.wire == gate.words[0][1].wire;
  return letter_bit(is_target ? 'X' : 'Z');
}

}  // namespace

Moments::Moments(const AngleLaw& law) {
  using kernels::kOutcomes;
  std::array<double, kOutcomes> means{}, squares{}, slopes{}, slope_squares{};
  for (size_t node = 0; node < law.angles.size(); ++node) {
    const double c = std::cos(law.angles[node]), s = std::sin(law.angles[node]);
    const std::array factor{c, s, c * c, c * s, s * s};
    const std::array slope{-s, c, -2 * c * s, c * c - s * s, 2 * c * s};
    for (size_t outcome = 0; outcome < kOutcomes; ++outcome) {
      means[outcome] += law.chances[node] * factor[outcome];
      squares[outcome] += law.chances[node] * factor[outcome] * factor[outcome];
      slopes[outcome] += law.chances[node] * slope[outcome];
      slope_squares[outcome] += law.chances[node] * slope[outcome] * slope[outcome];
    }
  }
  const auto squared = [](double value) { return value * value < kNegligible ? 0 : value * value; };
  const double stays = squares[kernels::kStays], turns = squares[kernels::kTurns];
  never_turns = turns < kNegligible;
  always_turns = stays < kNegligible;
  require(law.slope == 0 || !(never_turns || always_turns),
          "a weight must not be fixed at a multiple of a quarter turn");
  averages_out = squared(means[kernels::kStays]) + squared(means[kernels::kTurns]) == 0;
  is_symmetric = squared(means[kernels::kTurns]) + squared(means[kernels::kTurnsOnce]) == 0;
  rule.first = chance_of(turns);
  rule.second[0] = chance_of(share(squares[kernels::kTurnsOnce], stays));
  rule.second[1] = chance_of(share(squares[kernels::kTurnsTwice], turns));
  for (size_t outcome = 0; outcome < kOutcomes; ++outcome) {
    const double scale = share(law.slope * law.slope, squares[outcome]);
    rule.keeps_mean[outcome] = chance_of(share(squared(means[outcome]), squares[outcome]));
    square_scores[outcome] = scale * slope_squares[outcome];
    mean_scores[outcome] = scale * squared(slopes[outcome]);
  }
}

void check_walk(const WalkCircuit& circuit, const WalkObservable& observable) {
  require(circuit.n_wires <= size_t{1} << 24 && circuit.gates.size() <= size_t{1} << 28,
          "the circuit has too many wires or gates");
  for (const AngleLaw& law : circuit.laws) {
    const double total = std::accumulate(law.chances.begin(), law.chances.end(), 0.0);
    require(law.angles.size() == law.chances.size() && std::abs(total - 1) < 1e-9 &&
                std::ranges::min(law.chances) >= 0,
            "a law needs a chance for each angle, and these must sum to 1");
    require(are_finite(law.angles) && std::isfinite(law.slope), "a law must be finite");
  }
  const auto [angles, n_inputs, n_rows] = circuit.inputs;
  require(n_inputs == 0 || (n_rows > 0 && are_finite({angles, n_inputs * n_rows})),
          "inputs must hold finite angles");
  require(std::ranges::all_of(circuit.dampings, are_finite), "dampings must be finite");
  std::vector<bool> is_used(circuit.n_wires);
  for (const WalkGate& gate : circuit.gates) {
    check_gate(circuit, gate);
    require(gate.kind != WalkGate::prepared || !is_used[gate.words[0][0].wire],
            "a wire is prepared before any gate acts on it");
    for (const PauliWord& word : gate.words) {
      for (const PauliFactor& factor : word) is_used[factor.wire] = true;
    }
  }
  require(!observable.words.empty() && observable.words.size() == observable.coefficients.size() &&
              are_finite(observable.coefficients),
          "the observable needs words, and a finite coefficient for each");
  std::set<PackedWord> distinct;
  for (PauliWord word : observable.words) {
    for (const size_t wire : observable.projected) word.push_back({wire, 'Z'});
    check_word(word, circuit.n_wires);
    require(distinct.emplace(circuit.n_wires, word).second, "the observable repeats a word");
  }
}

std::vector<size_t> gates_in_reach(const WalkCircuit& circuit, const WalkObservable& observable) {
  std::vector<unsigned> held(circuit.n_wires);
  for (const PauliWord& word : observable.words) {
    for (const auto& [wire, letter] : word) held[wire] |= letter_bit(letter);
  }
  for (const size_t wire : observable.projected) held[wire] |= letter_bit('Z');
  std::vector<size_t> reached;
  for (size_t index = circuit.gates.size(); index-- > 0;) {
    const WalkGate& gate = circuit.gates[index];
    bool clashes = false;
    for (const PauliWord& word : gate.words) {
      for (const PauliFactor& factor : word) {
        const unsigned letters = held[factor.wire];
        clashes |= letters != 0 && std::popcount(letters | letters_at(gate, factor)) > 1;
      }
    }
    if (clashes) reached.push_back(index);
    if (!clashes || gate.kind == WalkGate::noise) continue;
    for (const PauliWord& word : gate.words) {
      for (const PauliFactor& factor : word) held[factor.wire] |= letters_at(gate, factor);
    }
  }
  return reached;
}

WalkPlan::WalkPlan(const WalkCircuit& circuit, const WalkObservable& observable)
    : starts(observable.words), places_(circuit.n_wires, kNowhere) {
  double sum = 0;
  for (size_t term = 0; term < starts.size(); ++term) {
    for (PauliFactor& factor : starts[term]) factor.wire = place(factor.wire);
    summed_squares.push_back(sum += observable.coefficients[term] * observable.coefficients[term]);
  }
  for (const size_t wire : observable.projected) {
    steps.push_back({WalkStep::projector, 1, place(wire), 0, 0, 0});
  }
  const std::vector<Moments> moments(circuit.laws.begin(), circuit.laws.end());
  for (const Moments& own : moments) turn_rules.push_back(own.rule);
  for (const size_t index : gates_in_reach(circuit, observable)) add_gate(circuit, index, moments);
  scores.insert(scores.end(), mean_scores_.begin(), mean_scores_.end());
  cost += static_cast<double>(steps.size() + n_wires);

  const auto reads_rows = [](const WalkStep& step) {
    return step.kind == WalkStep::input || step.kind == WalkStep::prepared;
  };
  if (std::ranges::none_of(steps, reads_rows)) return;
  const MatrixView<const double> inputs = circuit.inputs;
  std::vector<size_t> partners(mean_tallies.empty() ? 0 : kRowBlocks * Walks::kCount);
  std::mt19937_64 random;
  for (size_t& partner : partners) partner = random() % inputs.cols;
  for (auto& rules : row_rules) rules.resize(inputs.rows);
  const size_t n_tasks = kRowBlocks * inputs.rows;
  parallel_for(n_tasks, worker_count(n_tasks, 1e5 * n_tasks), [&](size_t task, size_t) {
    const size_t input = task / kRowBlocks, block = task % kRowBlocks;
    row_rules[block][input] =
        row_rule({inputs.row(input), inputs.cols}, block * Walks::kCount, partners);
  });
}

std::uint32_t WalkPlan::place(size_t wire) {
  if (places_[wire] == kNowhere) places_[wire] = n_wires++;
  return places_[wire];
}

void WalkPlan::add_gate(const WalkCircuit& circuit, size_t index,
                        const std::vector<Moments>& moments) {
  const WalkGate& gate = circuit.gates[index];
  WalkStep step{};
  step.a = place(gate.words[0].front().wire);
  step.b = place(gate.words[0].back().wire);
  step.source = gate.source;
  switch (gate.kind) {
    case WalkGate::cnot:
      step.kind = WalkStep::cnot;
      break;
    case WalkGate::cz:
      step.kind = WalkStep::cz;
      break;
    case WalkGate::rotation:
      add_rotation(step, gate, index, moments[gate.source], circuit.laws[gate.source].slope != 0);
      break;
    case WalkGate::input:
      step.kind = WalkStep::input;
      add_factors(step, gate);
      break;
    case WalkGate::prepared:
      step.kind = WalkStep::prepared;
      break;
    case WalkGate::noise:
      step.kind = WalkStep::noise;
      step.count = gate.words[0].size();
      step.source = survivals.size();
      for (const double factor : circuit.dampings[gate.source]) {
        survivals.push_back(chance_of(factor * factor));
      }
      break;
  }
  if (step.kind >= WalkStep::rotation) cost += kSlowStep * gate.words.size();
  steps.push_back(step);
}

void WalkPlan::add_rotation(WalkStep& step, const WalkGate& gate, size_t index,
                            const Moments& moments, bool has_weight) {
  const bool is_coin = gate.words.size() == 1 && gate.words[0].size() == 1 &&
                       moments.averages_out && moments.rule.first == kernels::kCertain / 2;
  const size_t n_general = gate.words.size() > 1 ? kernels::kOutcomes : kernels::kStaysTwice;
  const size_t n_outcomes = is_coin ? 1 : n_general;
  step.record = n_records;
  n_records += n_outcomes + !is_coin;
  if (is_coin) {
    step.kind = static_cast<WalkStep::Kind>(WalkStep::coin_x + gate.words[0][0].letter - 'X');
  } else {
    step.kind = WalkStep::rotation;
    add_factors(step, gate);
  }
  if (!has_weight) return;
  largest_score += std::ranges::max(std::span(moments.square_scores).first(n_outcomes));
  for (std::uint32_t outcome = 0; outcome < n_outcomes; ++outcome) {
    square_tallies.push_back(step.record + outcome);
    scores.push_back({index, moments.square_scores[outcome]});
    if (moments.mean_scores[outcome] == 0) continue;
    mean_tallies.push_back({step.record + outcome, static_cast<std::uint32_t>(n_records - 1)});
    mean_scores_.push_back({index, -moments.mean_scores[outcome]});
    mean_scores_.push_back({index, moments.mean_scores[outcome]});
  }
}

void WalkPlan::add_factors(WalkStep& step, const WalkGate& gate) {
  step.a = factors.size();
  step.count = gate.words.size();
  for (const PauliWord& word : gate.words) {
    for (const PauliFactor& factor : word) {
      factors.push_back(
          {place(factor.wire), has_x(factor), has_z(factor), &factor == &word.back()});
    }
  }
}

}  // namespace hqnn
