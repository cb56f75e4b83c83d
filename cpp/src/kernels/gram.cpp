// The target is cut into squares of kLanes x kLanes entries, of which a strip of three fills the
// registers. Rows of `right` are transposed into panels once for each tile; `left` is read in
// place.
#include "gram.hpp"

#include "shuffle.hpp"

namespace hqnn::kernels {
namespace {

constexpr size_t kStripSquares = 3;
constexpr size_t kStripCols = kStripSquares * kLanes;
static_assert(GramTile::kAlignment % kStripCols == 0);

constexpr size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

/// Vector k of the panel gets column k of up to kLanes rows.
void pack_panel(const double* rows, size_t stride, size_t n_rows, size_t depth, Vector* panel) {
  size_t k = 0;
  for (; k + kLanes <= depth; k += kLanes) load_columns(rows + k, stride, n_rows, panel + k);
  for (; k < depth; ++k) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      panel[k][lane] = rows[smaller(lane, n_rows - 1) * stride + k];
    }
  }
}

void multiply_by_i(Vector* panel, size_t depth) {
  for (size_t k = 0; k < depth; k += 2) {
    const Vector real = panel[k];
    panel[k] = -panel[k + 1];
    panel[k + 1] = real;
  }
}

[[gnu::always_inline]] inline void add_square(const Vector* square, double* corner, size_t stride,
                                              size_t n_rows, size_t n_cols, double weight) {
#pragma GCC unroll 8
  for (size_t row = 0; row < kLanes; ++row) {
    if (row >= n_rows) break;
    double* target = corner + row * stride;
    if (n_cols >= kLanes) {
      store(target, load(target) + weight * square[row]);
    } else {  // the same vector arithmetic as above, so that an entry and its mirror round alike
      Vector edge{};
      __builtin_memcpy(&edge, target, n_cols * sizeof(double));
      edge += weight * square[row];
      __builtin_memcpy(target, &edge, n_cols * sizeof(double));
    }
  }
}

/// Adds the products over `depth` columns from `first` on to kSquares squares, from (row, col) on.
template <size_t kSquares>
void add_strip(const GramUpdate& update, const GramTile& tile, size_t row, size_t col, size_t first,
               size_t depth, const Vector* panels) {
  const size_t n_rows = tile.row_end - row, stride = update.target_cols;
  const size_t n_cols = smaller(tile.col_end - col, kSquares * kLanes);
  double* const target = update.target;
  const double* left[kLanes];
#pragma GCC unroll 8
  for (size_t i = 0; i < kLanes; ++i) {
    const size_t source = row + smaller(i, n_rows - 1);
    left[i] = update.left + source * update.depth + first;
    for (size_t j = 0; j < kSquares; ++j) {
      __builtin_prefetch(target + source * stride + col + smaller(j * kLanes + 7, n_cols - 1));
    }
  }
  for (size_t j = 0; update.symmetric && j < n_cols; ++j) {
    __builtin_prefetch(target + (col + j) * stride + row + smaller(kLanes, n_rows) - 1);
  }

  Vector sums[kSquares][kLanes] = {};
#pragma GCC unroll 2
  for (size_t k = 0; k < depth; ++k) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kLanes; ++i) {
#pragma GCC unroll 3
      for (size_t j = 0; j < kSquares; ++j) sums[j][i] += left[i][k] * panels[j * depth + k];
    }
  }

  const double weight = update.weight;
#pragma GCC unroll 3
  for (size_t j = 0; j < kSquares; ++j) {
    const size_t at = col + j * kLanes, width = tile.col_end - at;
    add_square(sums[j], target + row * stride + at, stride, n_rows, width, weight);
    if (update.symmetric && at < row) {
      transpose(sums[j]);
      add_square(sums[j], target + at * stride + row, stride, width, n_rows, weight);
    }
  }
}

void add_tile(const GramUpdate& update, const GramTile& tile, double* scratch) {
  Vector* const panels = reinterpret_cast<Vector*>(scratch);
  for (size_t first = 0; first < update.depth; first += Gram::kDepthStep) {
    const size_t depth = smaller(Gram::kDepthStep, update.depth - first);
    const auto panel = [&](size_t col) { return panels + (col - tile.col_begin) / kLanes * depth; };
    for (size_t col = tile.col_begin; col < tile.col_end; col += kLanes) {
      pack_panel(update.right + col * update.depth + first, update.depth, tile.col_end - col, depth,
                 panel(col));
      if (update.turned) multiply_by_i(panel(col), depth);
    }
    for (size_t row = tile.row_begin; row < tile.row_end; row += kLanes) {
      const size_t end = update.symmetric ? smaller(tile.col_end, row + kLanes) : tile.col_end;
      for (size_t col = tile.col_begin; col < end; col += kStripCols) {
        const auto add = end - col > 2 * kLanes ? add_strip<3>
                         : end - col > kLanes   ? add_strip<2>
                                                : add_strip<1>;
        add(update, tile, row, col, first, depth, panel(col));
      }
    }
  }
}

void store_square(const Vector* square, double* corner, size_t stride, size_t n_rows,
                  size_t n_cols) {
  for (size_t row = 0; row < smaller(n_rows, kLanes); ++row) {
    if (n_cols >= kLanes) {
      store(corner + row * stride, square[row]);
    } else {
      __builtin_memcpy(corner + row * stride, square + row, n_cols * sizeof(double));
    }
  }
}

void store_moduli(const double* real, const double* imaginary, size_t width, const GramTile& tile,
                  double* target, size_t stride, bool symmetric) {
  for (size_t row = tile.row_begin; row < tile.row_end; row += kLanes) {
    const size_t end = symmetric ? smaller(tile.col_end, row + kLanes) : tile.col_end;
    for (size_t col = tile.col_begin; col < end; col += kLanes) {
      const size_t n_rows = tile.row_end - row, n_cols = tile.col_end - col;
      Vector square[kLanes];
      for (size_t i = 0; i < kLanes; ++i) {
        const size_t at = (row - tile.row_begin + i) * width + col - tile.col_begin;
        const Vector x = load(real + at), y = load(imaginary + at);
        square[i] = x * x + y * y;
      }
      for (size_t i = 0; symmetric && col == row && i < kLanes; ++i) {
        for (size_t j = 0; j < i; ++j) square[j][i] = square[i][j];
      }
      store_square(square, target + row * stride + col, stride, n_rows, n_cols);
      if (symmetric && col < row) {
        transpose(square);
        store_square(square, target + col * stride + row, stride, n_cols, n_rows);
      }
    }
  }
}

}  // namespace

const Gram Gram::HQNN_ISA{kernels::add_tile, kernels::store_moduli};

}  // namespace hqnn::kernels
