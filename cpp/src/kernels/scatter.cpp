#include "scatter.hpp"

#include "shuffle.hpp"

namespace hqnn::kernels {
namespace {

/// Trailing columns that are reflected together: as many as keep their sums in registers.
constexpr size_t kTileColumns = kLanes == 8 ? 4 : 2;

void to_columns(const double* source, std::ptrdiff_t stride, size_t rows, size_t cols,
                double* target, size_t height) {
  for (size_t row = 0; row < rows; row += kLanes) {
    for (size_t col = 0; col < cols; col += kLanes) {
      Vector columns[kLanes];
      load_columns(source + row * stride + col, stride, kLanes, columns);
      for (size_t k = 0; k < kLanes; ++k) store(target + (col + k) * height + row, columns[k]);
    }
  }
}

bool widen(const double* values, size_t count, double& low, double& high) {
  Vector lows = Vector{} + low, highs = Vector{} + high;
  Vector zeros{};  // x - x is NaN unless x is finite
  const auto include = [&](Vector value) {
    lows = value < lows ? value : lows;
    highs = value > highs ? value : highs;
    zeros += value - value;
  };
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) include(load(values + i));
  for (; i < count; ++i) include(Vector{} + values[i]);
  for (size_t lane = 0; lane < kLanes; ++lane) {
    low = lows[lane] < low ? lows[lane] : low;
    high = highs[lane] > high ? highs[lane] : high;
  }
  return sum_of_lanes(zeros) == 0;
}

void centre(double* column, size_t height, double scale, const ClassRows rows[2],
            ClassColumn classes[2]) {
  const double *mask0 = rows[0].mask, *mask1 = rows[1].mask;
  const double origins[2] = {classes[0].origin * scale, classes[1].origin * scale};
  Vector sums[2] = {};
  for (size_t i = 0; i < height; i += kLanes) {
    const Vector in0 = load(mask0 + i), in1 = load(mask1 + i);
    const Vector value = load(column + i) * scale - (in0 * origins[0] + in1 * origins[1]);
    store(column + i, value);
    sums[0] += in0 * value;
    sums[1] += in1 * value;
  }

  // Deviations from a point between the block's mean and the earlier one carry the scatter that
  // the gap between those two means adds.
  double centres[2] = {};
  for (size_t c = 0; c < 2; ++c) {
    if (rows[c].count == 0) continue;
    const double mean = sum_of_lanes(sums[c]) / rows[c].count, gap = mean - classes[c].mean;
    centres[c] = mean - rows[c].pull * gap;
    classes[c].mean += rows[c].share * gap;
  }

  Vector squares[2] = {};
  for (size_t i = 0; i < height; i += kLanes) {
    const Vector in0 = load(mask0 + i), in1 = load(mask1 + i);
    const Vector value = load(column + i) - (in0 * centres[0] + in1 * centres[1]);
    store(column + i, value);
    squares[0] += in0 * value * value;
    squares[1] += in1 * value * value;
  }
  for (size_t c = 0; c < 2; ++c) classes[c].squares += sum_of_lanes(squares[c]);
}

/// products[i][j] = column i of `left` times column j of `right`.
template <size_t N, size_t M>
inline void multiply(const double* left, const double* right, size_t height,
                     double (&products)[N][M]) {
  Vector sums[N][M] = {};
  for (size_t row = 0; row < height; row += kLanes) {
    for (size_t i = 0; i < N; ++i) {
      for (size_t j = 0; j < M; ++j) {
        sums[i][j] += load(left + i * height + row) * load(right + j * height + row);
      }
    }
  }
  for (size_t i = 0; i < N; ++i) {
    for (size_t j = 0; j < M; ++j) products[i][j] = sum_of_lanes(sums[i][j]);
  }
}

/// Takes weights[i][j] times column i of `left` off column j of `right`.
template <size_t N, size_t M>
inline void subtract(const double* __restrict left, double* __restrict right, size_t height,
                     const double (&weights)[N][M]) {
  for (size_t row = 0; row < height; row += kLanes) {
    for (size_t j = 0; j < M; ++j) {
      Vector value = load(right + j * height + row);
      for (size_t i = 0; i < N; ++i) value -= weights[i][j] * load(left + i * height + row);
      store(right + j * height + row, value);
    }
  }
}

/// The reflection I - tau u u^T, where u is `head` in one row of the triangle above one column of
/// the block.
struct Reflection {
  double head, tau;
  double overlaps[1][kColumnStep];  ///< of that column with each column of its panel

  /// The multiple of u to take off a column, given its `top` entry and its product with u's tail.
  double apply(double& top, double product) const {
    const double weight = tau * (head * top + product);
    top -= weight * head;
    return weight;
  }
};

/// Clears a panel of the block's columns into the triangle, whose diagonal it meets at `corner`.
/// Tells whether there was anything to clear.
inline bool reflect_panel(double* corner, size_t cols, double* panel, size_t height,
                          Reflection (&reflections)[kColumnStep]) {
  bool any = false;
  for (size_t i = 0; i < kColumnStep; ++i) {
    Reflection& reflection = reflections[i] = {};
    double *tops = corner + i * cols, *tail = panel + i * height;
    multiply(tail, panel, height, reflection.overlaps);
    const double* products = reflection.overlaps[0];
    if (products[i] < kNegligibleSquares) continue;
    any = true;

    const double norm = __builtin_sqrt(tops[i] * tops[i] + products[i]);
    const double diagonal = tops[i] > 0 ? -norm : norm;
    reflection.head = tops[i] - diagonal;
    reflection.tau = -1 / (diagonal * reflection.head);
    tops[i] = diagonal;
    for (size_t j = i + 1; j < kColumnStep; ++j) {
      const double weight[1][1] = {{reflection.apply(tops[j], products[j])}};
      subtract(tail, panel + j * height, height, weight);
    }
  }
  return any;
}

void fold(double* triangle, size_t cols, double* block, size_t height) {
  for (size_t first = 0; first < cols; first += kColumnStep) {
    double *tops = triangle + first * cols, *panel = block + first * height;
    Reflection reflections[kColumnStep];
    if (!reflect_panel(tops + first, cols, panel, height, reflections)) continue;

    // The panel's reflections reach the other columns together, in one read and one write.
    for (size_t column = first + kColumnStep; column < cols; column += kTileColumns) {
      double weights[kColumnStep][kTileColumns];
      multiply(panel, block + column * height, height, weights);
      for (size_t i = 0; i < kColumnStep; ++i) {
        for (size_t j = 0; j < kTileColumns; ++j) {
          double product = weights[i][j];
          for (size_t k = 0; k < i; ++k) product -= reflections[i].overlaps[0][k] * weights[k][j];
          weights[i][j] = reflections[i].apply(tops[i * cols + column + j], product);
        }
      }
      subtract(panel, block + column * height, height, weights);
    }
  }
}

}  // namespace

const Scatter Scatter::HQNN_ISA{kernels::to_columns, kernels::widen, kernels::centre,
                                kernels::fold};

}  // namespace hqnn::kernels
