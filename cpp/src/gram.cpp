#include "hqnn/gram.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "dispatch.hpp"
#include "kernels/gram.hpp"
#include "parallel.hpp"

namespace hqnn {
namespace {

using kernels::Gram;
using kernels::GramTile;
using std::size_t;
using Factor = MatrixView<const double>;

constexpr size_t kUnit = GramTile::kAlignment;
constexpr size_t kMaxTileCols = 8 * kUnit;  // their panels stay in the second-level cache
constexpr size_t kMaxTileRows = 32 * kUnit;

struct alignas(64) CacheLine {
  double values[8];
};

std::string shape(size_t rows, size_t cols) {
  return "(" + std::to_string(rows) + ", " + std::to_string(cols) + ")";
}

bool overlap(MatrixView<double> kernel, Factor factor) {
  const std::less<const double*> before;
  return before(std::max<const double*>(kernel.data, factor.data, before),
                std::min<const double*>(kernel.row(kernel.rows), factor.row(factor.rows), before));
}

void check(MatrixView<double> kernel, Factor left, Factor right, double weight) {
  if (left.cols != right.cols) {
    throw std::invalid_argument("left and right must have as many columns, got the shapes " +
                                shape(left.rows, left.cols) + " and " +
                                shape(right.rows, right.cols));
  }
  if (kernel.rows != left.rows || kernel.cols != right.rows) {
    throw std::invalid_argument("kernel must have the shape " + shape(left.rows, right.rows) +
                                ", got " + shape(kernel.rows, kernel.cols));
  }
  if (!std::isfinite(weight)) {
    throw std::invalid_argument("weight must be finite, got " + std::to_string(weight));
  }
  if (overlap(kernel, left) || overlap(kernel, right)) {
    throw std::invalid_argument("kernel must not share memory with left or right");
  }
}

/// Cuts the kernel, or its lower triangle, into tiles. The cut changes no result, so it may follow
/// the number of workers.
std::vector<GramTile> cut(size_t rows, size_t cols, bool symmetric, size_t n_workers) {
  const size_t wanted = n_workers == 1 ? 1 : 4 * n_workers;
  const size_t width = std::min(kMaxTileCols, kUnit * ceil_div(cols, kUnit * wanted));
  const size_t n_bands = ceil_div(n_workers, ceil_div(cols, width));
  const size_t height = std::min(kMaxTileRows, kUnit * ceil_div(rows, kUnit * n_bands));
  std::vector<GramTile> tiles;
  for (size_t col = 0; col < cols; col += width) {
    for (size_t row = symmetric ? col : 0; row < rows; row += height) {
      tiles.push_back({row, std::min(rows, row + height), col, std::min(cols, col + width)});
    }
  }
  return tiles;
}

}  // namespace

void add_gram(MatrixView<double> kernel, Factor left, double weight) {
  add_gram(kernel, left, left, weight);
}

void add_gram(MatrixView<double> kernel, Factor left, Factor right, double weight) {
  check(kernel, left, right, weight);
  const size_t rows = kernel.rows, cols = kernel.cols, depth = left.cols;
  if (rows == 0 || cols == 0 || depth == 0) return;

  const bool symmetric = left.data == right.data && rows == cols;
  const kernels::GramUpdate update{kernel.data, cols,   left.data, right.data,
                                   depth,       weight, symmetric};
  // A vector instruction does many of these products, and updating an entry costs some twenty.
  const double operations = (depth / (symmetric ? 2.0 : 1.0) + 20) * rows * cols / 4;
  const size_t n_workers = worker_count(ceil_div(rows, kUnit) * ceil_div(cols, kUnit), operations);
  const auto tiles = cut(rows, cols, symmetric, n_workers);

  const size_t n_lines =
      kUnit * ceil_div(tiles[0].col_end, kUnit) * ceil_div(std::min(depth, Gram::kDepthStep), 8);
  const std::unique_ptr<CacheLine[]> scratch(new CacheLine[n_workers * n_lines]);
  const auto add_tile = kernels::active<Gram>().add_tile;
  parallel_for(tiles.size(), n_workers, [&](size_t tile, size_t worker) {
    add_tile(update, tiles[tile], scratch[worker * n_lines].values);
  });
}

}  // namespace hqnn
