#include "spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "svd.hpp"

namespace hqnn {
namespace {

using std::size_t;

constexpr double kEpsilon = std::numeric_limits<double>::epsilon();

double square(double value) { return value * value; }

double squared_norm(const std::vector<double>& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

/// n0 n1 / M: the scatter between the classes is this times the squared gap between their means.
double gap_weight(const Summary& summary) {
  return static_cast<double>(summary.counts[0]) * summary.counts[1] / summary.rows();
}

/// The norm of the scaled differences that a column's statistics were computed from.
double spread(const Summary& summary, size_t k) {
  double sum = gap_weight(summary) * square(summary.mean_gap(k));
  for (size_t c = 0; c < 2; ++c) {
    sum += summary.columns[k][c].squares + summary.counts[c] * square(summary.columns[k][c].mean);
  }
  return std::sqrt(sum);
}

/// The scatter of all rows about their mean, as within^T within + between between^T.
struct Scatter {
  size_t size;
  std::vector<double> within;  ///< square, row-major
  std::vector<double> between;

  [[nodiscard]] MatrixView<const double> within_view() const { return {within.data(), size, size}; }
};

/// With column k multiplied by `weights[k]`. Wide rows are turned into a basis of their own span.
Scatter weighted_scatter(const Summary& summary, const std::vector<double>& weights) {
  const size_t rows = summary.within.rows, cols = summary.cols();
  std::vector<double> stacked((rows + 1) * cols);
  for (size_t i = 0; i < rows; ++i) {
    for (size_t k = 0; k < cols; ++k) stacked[i * cols + k] = summary.within.at(i, k) * weights[k];
  }
  for (size_t k = 0; k < cols; ++k) {
    const double between = std::sqrt(gap_weight(summary)) * summary.mean_gap(k);
    const bool is_rounding = std::abs(between) <= 4 * kEpsilon * spread(summary, k);
    stacked[rows * cols + k] = is_rounding ? 0 : between * weights[k];
  }

  const size_t size = std::min(rows + 1, cols);
  if (size < cols) {
    Features transpose(cols);
    transpose.add_columns(stacked.data(), size, 1, cols);
    Factor basis{size};
    basis.append(transpose);
    stacked.resize(size * size);
    for (size_t i = 0; i < size; ++i) {
      for (size_t k = 0; k < size; ++k) stacked[i * size + k] = basis.at(k, i);
    }
  }
  std::vector<double> between(stacked.end() - size, stacked.end());
  stacked.resize(rows * size);
  stacked.resize(size * size, 0.0);
  return {size, std::move(stacked), std::move(between)};
}

/// The weights that bring each column's rounding error to at most 1, whatever its unit.
std::vector<double> inverse_errors(const Summary& summary) {
  const double rows = summary.rows(), cols = summary.cols();
  const double arithmetic = std::max({rows, cols, 16.0}) * std::sqrt(cols) * kEpsilon;
  // The values come rounded too, which is all that sets x + 273.15 apart from x...
  const auto stored_error = [&](size_t k) {
    const double magnitude = summary.bounds.magnitude(k) * summary.scales[k];
    return 4 * kEpsilon * magnitude * (std::sqrt(rows) + std::sqrt(cols));
  };
  // ...unless every column varies only in its last digits. Those are then taken as exact.
  bool any_is_clear = false;
  for (size_t k = 0; k < summary.cols(); ++k) {
    any_is_clear |= spread(summary, k) > 1e3 * stored_error(k);
  }

  std::vector<double> weights(summary.cols());
  for (size_t k = 0; k < summary.cols(); ++k) {
    const double size = spread(summary, k);
    if (size > 0) weights[k] = 1 / (arithmetic * size + (any_is_clear ? stored_error(k) : 0));
  }
  return weights;
}

/// The weights that undo the columns' scales, but for one factor that brings the widest to about 1.
std::vector<double> common_unit(const Summary& summary) {
  std::vector<double> weights(summary.cols());
  int widest = std::numeric_limits<int>::min();
  for (size_t k = 0; k < summary.cols(); ++k) {
    const double size = spread(summary, k);
    if (size > 0) widest = std::max(widest, std::ilogb(size) - std::ilogb(summary.scales[k]));
  }
  for (size_t k = 0; k < summary.cols(); ++k) {
    if (spread(summary, k) == 0) continue;
    weights[k] = std::ldexp(1.0, -std::ilogb(summary.scales[k]) - widest);
  }
  return weights;
}

bool all_rows_equal(const Summary& summary) { return summary.bounds.low == summary.bounds.high; }

}  // namespace

double fisher_discriminant_ratio(const Summary& summary) {
  if (all_rows_equal(summary)) return std::numeric_limits<double>::quiet_NaN();
  Scatter scatter = weighted_scatter(summary, inverse_errors(summary));
  const auto spreads = singular_values(scatter.within_view(), scatter.between);

  double ratio = 0, gap_without_spread = 0;
  for (size_t a = 0; a < scatter.size; ++a) {
    if (spreads[a] > 1) {
      ratio += square(scatter.between[a] / spreads[a]);
    } else {
      gap_without_spread += square(scatter.between[a]);
    }
  }
  // Rounding tilts a direction without spread towards the others, and so lends it up to `ratio`.
  if (gap_without_spread > 1 + ratio) return std::numeric_limits<double>::infinity();
  return ratio * (summary.rows() - 2) / gap_weight(summary);
}

CovarianceMeasures covariance_measures(const Summary& summary) {
  if (all_rows_equal(summary)) return {1, 0};
  const Scatter scatter = weighted_scatter(summary, common_unit(summary));
  const size_t size = scatter.size;
  Factor total{size};
  total.append(scatter.within_view());
  total.append(MatrixView<const double>{scatter.between.data(), 1, size});

  auto variances = singular_values({total.values.data(), total.stride(), total.stride()});
  for (double& value : variances) value *= value;
  const double trace = std::accumulate(variances.begin(), variances.end(), 0.0);
  double entropy = 0;
  for (const double variance : variances) {
    if (const double share = variance / trace; share > 0) entropy -= share * std::log(share);
  }
  const double highest_rank = std::min(summary.cols(), summary.rows() - 1);
  const double alignment = squared_norm(scatter.between) / std::sqrt(squared_norm(variances));
  return {std::clamp(std::exp(entropy), 1.0, highest_rank), std::min(alignment, 1.0)};
}

}  // namespace hqnn
