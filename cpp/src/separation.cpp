#include "separation.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <vector>

#include "spectrum.hpp"

namespace hqnn {
namespace {

using std::size_t;
using std::to_string;

/// The first few distinct labels, as a list.
std::string describe(Labels labels) {
  std::vector<int> found;
  std::string text;
  for (const int label : labels) {
    if (std::ranges::count(found, label) > 0) continue;
    text += (found.empty() ? "" : ", ") + to_string(label);
    found.push_back(label);
    if (found.size() == 6) break;
  }
  return "[" + text + "]";
}

void check(const Features& features, Labels labels, size_t least_rows) {
  const size_t rows = features.rows();
  check_feature_shape(rows, features.cols(), least_rows);
  if (labels.size() != rows) {
    throw std::invalid_argument("y must have one label for each of the " + to_string(rows) +
                                " rows, got " + to_string(labels.size()));
  }
  const auto count = [&](int label) -> size_t { return std::ranges::count(labels, label); };
  const size_t n_others = rows - count(1);
  if (n_others == 0 || n_others == rows || (count(0) != n_others && count(-1) != n_others)) {
    throw std::invalid_argument("y must hold both classes, as 0/1 or -1/+1, got the values " +
                                describe(labels));
  }
}

}  // namespace

void check_feature_shape(size_t rows, size_t cols, size_t least_rows) {
  if (rows >= least_rows && cols > 0) return;
  throw std::invalid_argument("F must have at least " + to_string(least_rows) +
                              (least_rows == 1 ? " row" : " rows") + " and 1 column, got shape (" +
                              to_string(rows) + ", " + to_string(cols) + ")");
}

SeparationMeasures separation_measures(const Summary& summary, DistanceSums sums) {
  const double n0 = summary.counts[0], n1 = summary.counts[1];
  const double within = sums.within / ((n0 * (n0 - 1) + n1 * (n1 - 1)) / 2);
  const double between = sums.between / (n0 * n1);
  const double factor = DistanceScale(summary.bounds).factor;
  const auto [rank, alignment] = covariance_measures(summary);
  return {.n_samples = summary.rows(),
          .n_features = summary.cols(),
          .mean_within_distance = within / factor,
          .mean_between_distance = between / factor,
          .distance_ratio = between / within,
          .fisher_ratio = fisher_discriminant_ratio(summary),
          .effective_rank = rank,
          .kernel_alignment = alignment};
}

std::array<double, 3> rms_distances(const Summary& summary) {
  const DistanceScale scale(summary.bounds);
  std::array<double, 3> rms{};
  for (size_t k = 0; k < summary.cols(); ++k) {
    const double unit = scale.columns[k] / summary.scales[k];
    double between = summary.mean_gap(k) * summary.mean_gap(k);
    for (size_t c = 0; c < 2; ++c) {
      const double squares = summary.columns[k][c].squares, count = summary.counts[c];
      if (count < 2) continue;
      rms[c] = std::hypot(rms[c], unit * std::sqrt(2 * squares / (count - 1)));
      between += squares / count;
    }
    rms[2] = std::hypot(rms[2], unit * std::sqrt(between));
  }
  return rms;
}

SeparationMeasures separation_measures(const Features& features, Labels labels) {
  check(features, labels, 3);
  const Summary summary = summarise(features, labels);
  const DistanceScale scale(summary.bounds);
  return separation_measures(summary, distance_sums(features, labels, scale.columns));
}

double fisher_discriminant_ratio(const Features& features, Labels labels) {
  check(features, labels, 3);
  return fisher_discriminant_ratio(summarise(features, labels));
}

double effective_rank(const Features& features) {
  check_feature_shape(features.rows(), features.cols(), 2);
  return covariance_measures(summarise(features, {})).effective_rank;
}

PairCounts pair_counts(Labels labels) {
  const size_t rows = labels.size(), n_positive = std::ranges::count(labels, 1);
  const size_t between = n_positive * (rows - n_positive);
  return {rows * (rows - 1) / 2 - between, between};
}

void pairwise_distances(const Features& features, Labels labels, std::span<double> within,
                        std::span<double> between) {
  check(features, labels, 1);
  const PairCounts counts = pair_counts(labels);
  if (within.size() != counts.within || between.size() != counts.between) {
    throw std::invalid_argument("within and between must have the sizes " +
                                to_string(counts.within) + " and " + to_string(counts.between) +
                                ", got " + to_string(within.size()) + " and " +
                                to_string(between.size()));
  }
  write_distances(features, labels, DistanceScale(find_bounds(features)), within.data(),
                  between.data());
}

}  // namespace hqnn
