// One call into each family of kernels, on inputs whose answers can be checked by hand.
#include <algorithm>
#include <cmath>
#include <hqnn/hqnn.hpp>
#include <iostream>

int main() {
  bool all_right = true;
  const auto report = [&](const char* what, double value, double expected) {
    std::cout << what << ": " << value << '\n';
    all_right &= std::abs(value - expected) < 1e-12;
  };
  hqnn::set_thread_count(2);

  // RY on wire 0, CNOT, RZ on wire 1 and RX on wire 2, then <Z> of wire 1: the last two do nothing.
  using enum hqnn::GateKind;
  const hqnn::Gate gates[] = {{mixing, {0}}, {cnot, {0, 1}}, {diagonal, {1}}, {mixing, {2}}};
  const hqnn::Content measured[] = {hqnn::Content::none, hqnn::Content::diagonal,
                                    hqnn::Content::none};
  const std::vector<bool> inert = hqnn::inert_gates(gates, measured);
  report("inert gates", std::count(inert.begin(), inert.end(), true), 2);

  const std::complex<double> bell_pair[] = {1, 0, 0, 1};
  report("entanglement", hqnn::meyer_wallach({bell_pair, 1, 4})[0], 1);

  const double features[] = {0, 2, 10, 12};  // four samples of one feature
  const std::int8_t labels[] = {0, 0, 1, 1};
  const hqnn::SeparationMeasures measures = hqnn::separation_measures({features, 4, 1}, labels);
  report("distance ratio", measures.distance_ratio, 5);
  report("Fisher ratio", measures.fisher_ratio, 50);

  // A path kernel of two samples: the mean of J J^T over two steps, with three weights.
  const double jacobians[2][6] = {{1, 0, 2, 0, 1, 1}, {1, 1, 0, 3, 1, 0}};
  double kernel[4] = {};
  for (const auto& step : jacobians) hqnn::add_gram({kernel, 2, 2}, {step, 2, 3}, 0.5);
  report("path kernel", kernel[1], 3);

  return all_right ? 0 : 1;
}
