// A circuit as the walk kernel takes it: only the gates and wires that the observable can reach.
#pragma once

#include <array>
#include <vector>

#include "hqnn/walks.hpp"
#include "kernels/walks.hpp"

namespace hqnn {

constexpr std::size_t kRowBlocks = 4;  // of 512 rows of data

/// What the walks and their check need to know of an `AngleLaw`.
struct Moments {
  explicit Moments(const AngleLaw& law);

  kernels::TurnRule rule;
  /// For each outcome, the mean square and the squared mean of the derivative, over its chance.
  std::array<double, kernels::kOutcomes> square_scores, mean_scores;
  bool always_turns, never_turns;
  bool averages_out;  ///< the means of cos and sin are 0
  bool is_symmetric;  ///< the means of sin and of cos sin are 0
};

/// Throws std::invalid_argument unless the two are well formed.
void check_walk(const WalkCircuit& circuit, const WalkObservable& observable);

/// The positions of the gates that may not commute with what is measured, the last first.
[[nodiscard]] std::vector<std::size_t> gates_in_reach(const WalkCircuit& circuit,
                                                      const WalkObservable& observable);

struct WalkPlan {
  WalkPlan(const WalkCircuit& circuit, const WalkObservable& observable);

  /// What each walk in a count adds to a gate's variance.
  struct Score {
    std::size_t gate;
    double value;
  };

  std::size_t n_wires = 0, n_records = 0;
  std::vector<kernels::WalkStep> steps;
  std::vector<kernels::WalkFactor> factors;
  std::vector<kernels::TurnRule> turn_rules;
  std::array<std::vector<kernels::RowRule>, kRowBlocks> row_rules;
  std::vector<kernels::Chance> survivals;
  std::vector<std::uint32_t> square_tallies;
  std::vector<kernels::MeanTally> mean_tallies;
  std::vector<Score> scores;  ///< for the kernel's counts after the first two
  double largest_score = 0;   ///< of one walk
  double cost = 0;            ///< of one walk, in Clifford gates

  std::vector<PauliWord> starts;
  std::vector<double> summed_squares;  ///< of the coefficients, up to each start

 private:
  std::uint32_t place(std::size_t wire);
  void add_gate(const WalkCircuit& circuit, std::size_t index, const std::vector<Moments>& moments);
  void add_rotation(kernels::WalkStep& step, const WalkGate& gate, std::size_t index,
                    const Moments& moments, bool has_weight);
  void add_factors(kernels::WalkStep& step, const WalkGate& gate);

  std::vector<std::uint32_t> places_;
  std::vector<Score> mean_scores_;
};

}  // namespace hqnn
