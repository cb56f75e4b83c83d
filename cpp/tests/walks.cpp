#include "hqnn/walks.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "hqnn/threads.hpp"

namespace {

using hqnn::WalkGate;

hqnn::AngleLaw uniform_weight() {
  hqnn::AngleLaw law{{}, std::vector(8, 0.125), 1};
  for (int node = 0; node < 8; ++node) law.angles.push_back((node + 0.3) * std::numbers::pi / 4);
  return law;
}

hqnn::WalkCircuit separate_rotations(std::size_t n_wires) {
  hqnn::WalkCircuit circuit{
      .n_wires = n_wires, .gates = {}, .laws = {uniform_weight()}, .dampings = {}};
  for (std::size_t wire = 0; wire < n_wires; ++wire) {
    circuit.gates.push_back({WalkGate::rotation, {{{wire, 'X'}}}, 0});
  }
  return circuit;
}

TEST(Walks, AGlobalCostHasTheVarianceOfCerezoEtAl) {
  const hqnn::WalkObservable all_zeros{{{}}, {1}, {0, 1, 2, 3, 4, 5}};
  const auto found = hqnn::pauli_walks(separate_rotations(6), all_zeros);
  EXPECT_NEAR(found.total_variance, 6 * std::pow(0.375, 5) / 8, 4 * found.total_variance_error);
  EXPECT_LT(found.total_variance_error, 0.01 * found.total_variance);
}

TEST(Walks, TakeAwayTheMeanGradientOverRowsAndNoise) {
  // <Z> = 0.9 cos(x + w), with w = ±0.4 and x from two rows.
  const double rows[] = {0.5, 2.0};
  double mean = 0, square = 0;
  for (const double x : rows) {
    for (const double w : {-0.4, 0.4}) {
      mean += 0.9 * std::sin(x + w) / 4;
      square += std::pow(0.9 * std::sin(x + w), 2) / 4;
    }
  }
  const hqnn::WalkCircuit circuit{1,
                                  {{WalkGate::input, {{{0, 'Y'}}}, 0},
                                   {WalkGate::rotation, {{{0, 'Y'}}}, 0},
                                   {WalkGate::noise, {{{0, 'Z'}}}, 0}},
                                  {{{-0.4, 0.4}, {0.5, 0.5}, 1}},
                                  {rows, 1, 2},
                                  {{1, 0.9, 0.9, 0.9}}};
  const hqnn::WalkObservable z{{{{0, 'Z'}}}, {1}};
  hqnn::set_thread_count(3);
  const auto found = hqnn::pauli_walks(circuit, z, {1 << 20, 1});
  EXPECT_NEAR(found.total_variance, square - mean * mean, 4 * found.total_variance_error);
  hqnn::set_thread_count(1);
  EXPECT_EQ(hqnn::pauli_walks(circuit, z, {1 << 20, 1}).variances, found.variances);
  hqnn::set_thread_count(0);
}

TEST(Walks, RefuseInterferingPathsAndMalformedGates) {
  auto circuit = separate_rotations(2);
  const hqnn::WalkObservable z{{{{0, 'Z'}}}, {1}};
  circuit.laws.push_back({{0.3}, {1}});
  circuit.gates.insert(circuit.gates.begin(), 2, {WalkGate::rotation, {{{0, 'Y'}}}, 1});
  EXPECT_TRUE(hqnn::interfering_gate(circuit, z).has_value());
  EXPECT_THROW((void)hqnn::pauli_walks(circuit, z), std::invalid_argument);
  for (const WalkGate& gate : {WalkGate{WalkGate::cz, {{{0, 'Z'}}}},
                               {WalkGate::input, {{{0, 'X'}}}},
                               {WalkGate::rotation, {{{2, 'X'}}}},
                               {WalkGate::rotation, {}}}) {
    circuit.gates = {gate};
    EXPECT_THROW((void)hqnn::pauli_walks(circuit, z), std::invalid_argument);
  }
}

TEST(LieClosure, OfTheIsingChainIsTheOrthogonalAlgebra) {
  constexpr std::size_t n = 70;
  std::vector<hqnn::PauliWord> generators;
  for (std::size_t wire = 0; wire < n; ++wire) {
    generators.push_back({{wire, 'X'}});
    if (wire > 0) generators.push_back({{wire - 1, 'Z'}, {wire, 'Z'}});
  }
  const auto whole = hqnn::lie_closure(generators, n, n * (2 * n - 1));
  EXPECT_TRUE(whole.is_complete);
  EXPECT_EQ(whole.basis.size(), n * (2 * n - 1));
  EXPECT_FALSE(hqnn::lie_closure(generators, n, 200).is_complete);
}

}  // namespace
