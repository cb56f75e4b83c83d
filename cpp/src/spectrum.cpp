#include "spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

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
    if (!(spread(summary, k) > 0)) continue;  // it is NaN without rows
    weights[k] = std::ldexp(1.0, -std::ilogb(summary.scales[k]) - widest);
  }
  return weights;
}

bool all_rows_equal(const Summary& summary) { return summary.bounds.low == summary.bounds.high; }

/// The sum of (v . between / s)^2 over the singular values s of `within` that exceed rounding
/// error, and their vectors v; infinite if `between` has more than rounding error along the others.
double ratio_from_svd(Scatter scatter) {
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
  return gap_without_spread > 1 + ratio ? std::numeric_limits<double>::infinity() : ratio;
}

/// The same sum by substitution, where `within` is an upper triangle R whose singular values are
/// all far above rounding error, but for those of constant columns. Else nothing.
std::optional<double> ratio_from_triangle(const Scatter& scatter,
                                          const std::vector<double>& weights) {
  const auto triangle = scatter.within_view();
  const size_t size = scatter.size;
  const auto solve_transposed = [&](std::vector<double> x) {
    for (size_t i = 0; i < size; ++i) {
      const double solved = x[i] = weights[i] > 0 ? x[i] / triangle.row(i)[i] : 0;
      for (size_t k = i + 1; k < size; ++k) x[k] -= solved * triangle.row(i)[k];
    }
    return x;
  };
  const auto solve = [&](std::vector<double> x) {
    for (size_t i = size; i-- > 0;) {
      const double* row = triangle.row(i);
      const double rest = std::inner_product(row + i + 1, row + size, x.data() + i + 1, 0.0);
      x[i] = weights[i] > 0 ? (x[i] - rest) / row[i] : 0;
    }
    return x;
  };

  // Four solves divide each component of a probe by s^4. A singular value below 1 would show unless
  // the probe held less than 1e-16 of its direction.
  std::vector<double> probe(size);
  for (size_t k = 0; k < size; ++k) probe[k] = std::sin(square(k + 1.0));
  probe = solve(solve_transposed(solve(solve_transposed(probe))));
  if (!(squared_norm(probe) < 1e-32)) return std::nullopt;  // also after a division by 0
  return squared_norm(solve_transposed(scatter.between));
}

}  // namespace

double fisher_discriminant_ratio(const Summary& summary) {
  if (all_rows_equal(summary)) return std::numeric_limits<double>::quiet_NaN();
  const auto weights = inverse_errors(summary);
  Scatter scatter = weighted_scatter(summary, weights);
  const bool is_triangle = summary.within.rows == summary.cols();
  const auto quick = is_triangle ? ratio_from_triangle(scatter, weights) : std::nullopt;
  const double ratio = quick ? *quick : ratio_from_svd(std::move(scatter));
  return ratio * (summary.rows() - 2) / gap_weight(summary);
}

CovarianceMeasures covariance_measures(const Summary& summary) {
  if (all_rows_equal(summary)) return {1, 0};
  Scatter scatter = weighted_scatter(summary, common_unit(summary));
  std::vector<double>& total = scatter.within;
  total.insert(total.end(), scatter.between.begin(), scatter.between.end());
  const auto variances = squared_singular_values({total.data(), scatter.size + 1, scatter.size});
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
