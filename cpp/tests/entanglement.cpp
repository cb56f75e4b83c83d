#include <cmath>
#include <complex>

#include "support.hpp"

namespace {

using Amplitude = std::complex<double>;

Matrix<Amplitude> random_states(size_t n_states, size_t n_qubits) {
  Matrix<Amplitude> states{n_states, size_t{1} << n_qubits};
  const auto parts = random_matrix(states.values.size(), 2);
  for (size_t i = 0; i < parts.rows; ++i) states.values[i] = {1 + parts(i, 0), parts(i, 1)};
  return states;
}

double from_partial_traces(const Amplitude* state, size_t n_qubits) {
  double purity = 0;
  for (size_t bit = 1; bit < size_t{1} << n_qubits; bit *= 2) {
    double diagonal[2] = {};
    Amplitude corner;
    for (size_t i = 0; i < size_t{1} << n_qubits; ++i) {
      diagonal[(i & bit) != 0] += std::norm(state[i]);
      if (i & bit) corner += state[i] * std::conj(state[i ^ bit]);
    }
    purity += (diagonal[0] * diagonal[0] + diagonal[1] * diagonal[1] + 2 * std::norm(corner)) /
              std::pow(diagonal[0] + diagonal[1], 2);
  }
  return 2 * (1 - purity / n_qubits);
}

TEST(MeyerWallach, MatchesPartialTraces) {
  for (size_t n_qubits = 1; n_qubits <= 14; ++n_qubits) {
    const auto states = random_states(n_qubits < 9 ? 19 : 1, n_qubits);
    const auto values = hqnn::meyer_wallach(states.view());
    ASSERT_EQ(values.size(), states.rows);
    for (size_t row = 0; row < states.rows; ++row) {
      EXPECT_NEAR(values[row], from_partial_traces(&states(row, 0), n_qubits), 1e-12) << n_qubits;
    }
  }
}

TEST(MeyerWallach, KnowsTheWStateAtAnyScaleAndBeyondOneBlock) {
  for (const auto& [n, amplitude] : {std::pair{3, 1e-320}, {9, 1e308}, {19, 1.0}}) {
    Matrix<Amplitude> w{1, size_t{1} << n};
    for (size_t bit = 1; bit < w.cols; bit *= 2) w(0, bit) = amplitude;
    EXPECT_NEAR(hqnn::meyer_wallach(w.view())[0], 4.0 * (n - 1) / (n * n), 1e-14);
  }
}

TEST(MeyerWallach, DoesNotDependOnTheThreadCount) {
  const auto states = random_states(12'001, 5);
  expect_same_for_any_thread_count([&] { return hqnn::meyer_wallach(states.view()); });
}

TEST(MeyerWallach, NamesBadInput) {
  Matrix<Amplitude> states{2, 4};
  states(0, 0) = 1;
  expect_refusal("row 1 is zero", [&] { return hqnn::meyer_wallach(states.view()); });
  expect_refusal("got 3", [&] { return hqnn::meyer_wallach({states.values.data(), 2, 3}); });
  EXPECT_TRUE(hqnn::meyer_wallach({nullptr, 0, 4}).empty());
}

}  // namespace
