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
using States = MatrixView<const std::complex<double>>;

constexpr size_t kUnit = GramTile::kAlignment;
constexpr size_t kMaxTileCols = 8 * kUnit;  // their panels stay in the second-level cache
constexpr size_t kMaxTileRows = 32 * kUnit;
constexpr size_t kMaxFidelityRows = 8 * kUnit;  // so do the two parts of their overlaps

struct alignas(64) CacheLine {
  double values[8];
};

std::string shape(size_t rows, size_t cols) {
  return "(" + std::to_string(rows) + ", " + std::to_string(cols) + ")";
}

template <class T>
bool overlap(MatrixView<double> kernel, MatrixView<const T> factor) {
  const std::less<const void*> before;
  return before(std::max<const void*>(kernel.data, factor.data, before),
                std::min<const void*>(kernel.row(kernel.rows), factor.row(factor.rows), before));
}

template <class T>
void check(MatrixView<double> kernel, MatrixView<const T> left, MatrixView<const T> right) {
  if (left.cols != right.cols) {
    throw std::invalid_argument("left and right must have as many columns, got the shapes " +
                                shape(left.rows, left.cols) + " and " +
                                shape(right.rows, right.cols));
  }
  if (kernel.rows != left.rows || kernel.cols != right.rows) {
    throw std::invalid_argument("kernel must have the shape " + shape(left.rows, right.rows) +
                                ", got " + shape(kernel.rows, kernel.cols));
  }
  if (overlap(kernel, left) || overlap(kernel, right)) {
    throw std::invalid_argument("kernel must not share memory with left or right");
  }
}

/// Cuts the kernel, or its lower triangle, into tiles. The cut changes no result, so it may follow
/// the number of workers.
std::vector<GramTile> cut(size_t rows, size_t cols, bool symmetric, size_t n_workers,
                          size_t max_rows) {
  const size_t wanted = n_workers == 1 ? 1 : 4 * n_workers;
  const size_t width = std::min(kMaxTileCols, kUnit * ceil_div(cols, kUnit * wanted));
  const size_t n_bands = ceil_div(n_workers, ceil_div(cols, width));
  const size_t height = std::min(max_rows, kUnit * ceil_div(rows, kUnit * n_bands));
  std::vector<GramTile> tiles;
  for (size_t col = 0; col < cols; col += width) {
    for (size_t row = symmetric ? col : 0; row < rows; row += height) {
      tiles.push_back({row, std::min(rows, row + height), col, std::min(cols, col + width)});
    }
  }
  return tiles;
}

size_t workers_for(size_t rows, size_t cols, size_t depth, bool symmetric) {
  // A vector instruction does many of these products, and updating an entry costs some twenty.
  const double operations = (depth / (symmetric ? 2.0 : 1.0) + 20) * rows * cols / 4;
  return worker_count(ceil_div(rows, kUnit) * ceil_div(cols, kUnit), operations);
}

size_t panel_lines(const GramTile& widest, size_t depth) {
  return round_up(widest.col_end, kUnit) * ceil_div(std::min(depth, Gram::kDepthStep), 8);
}

Factor as_parts(States states) {
  return {reinterpret_cast<const double*>(states.data), states.rows, 2 * states.cols};
}

}  // namespace

void add_gram(MatrixView<double> kernel, Factor left, double weight) {
  add_gram(kernel, left, left, weight);
}

void add_gram(MatrixView<double> kernel, Factor left, Factor right, double weight) {
  check(kernel, left, right);
  if (!std::isfinite(weight)) {
    throw std::invalid_argument("weight must be finite, got " + std::to_string(weight));
  }
  const size_t rows = kernel.rows, cols = kernel.cols, depth = left.cols;
  if (rows == 0 || cols == 0 || depth == 0) return;

  const bool symmetric = left.data == right.data && rows == cols;
  const kernels::GramUpdate update{kernel.data, cols,   left.data, right.data,
                                   depth,       weight, symmetric};
  const size_t n_workers = workers_for(rows, cols, depth, symmetric);
  const auto tiles = cut(rows, cols, symmetric, n_workers, kMaxTileRows);

  const size_t n_lines = panel_lines(tiles[0], depth);
  const std::unique_ptr<CacheLine[]> scratch(new CacheLine[n_workers * n_lines]);
  const auto add_tile = kernels::active<Gram>().add_tile;
  parallel_for(tiles.size(), n_workers, [&](size_t tile, size_t worker) {
    add_tile(update, tiles[tile], scratch[worker * n_lines].values);
  });
}

void fidelities(MatrixView<double> kernel, States left, States right) {
  check(kernel, left, right);
  const size_t rows = kernel.rows, cols = kernel.cols, depth = 2 * left.cols;
  if (rows == 0 || cols == 0) return;

  const bool symmetric = left.data == right.data && rows == cols;
  const size_t n_workers = workers_for(rows, cols, 2 * depth, symmetric);
  const auto tiles = cut(rows, cols, symmetric, n_workers, kMaxFidelityRows);
  const size_t width = round_up(tiles[0].col_end, kUnit),
               part_size = round_up(tiles[0].row_end, kUnit) * width;
  const size_t n_lines = 2 * part_size / 8 + panel_lines(tiles[0], depth);
  const std::unique_ptr<CacheLine[]> scratch(new CacheLine[n_workers * n_lines]);
  const Gram& gram = kernels::active<Gram>();
  parallel_for(tiles.size(), n_workers, [&](size_t index, size_t worker) {
    const GramTile& tile = tiles[index];
    double* const parts = reinterpret_cast<double*>(scratch.get() + worker * n_lines);
    std::fill_n(parts, 2 * part_size, 0.0);
    // A taller tile has no room for its mirror image.
    const bool on_diagonal =
        symmetric && tile.row_begin == tile.col_begin && tile.row_end <= tile.col_end;
    for (const bool turned : {false, true}) {
      gram.add_tile({parts + turned * part_size, width, as_parts(left).row(tile.row_begin),
                     as_parts(right).row(tile.col_begin), depth, 1.0, on_diagonal, turned},
                    {0, tile.row_end - tile.row_begin, 0, tile.col_end - tile.col_begin},
                    parts + 2 * part_size);
    }
    gram.store_moduli(parts, parts + part_size, width, tile, kernel.data, cols, symmetric);
  });
}

}  // namespace hqnn
