#include "distances.hpp"

#if HQNN_VECTOR_BYTES == 64
#include <immintrin.h>
#endif

#include "vector.hpp"

namespace hqnn::kernels {
namespace {

// The largest tile whose squared distances stay in registers.
constexpr size_t kTileRows = kLanes == 8 ? 6 : 4;
constexpr size_t kTileVectors = kLanes == 8 ? 4 : 2;
constexpr size_t kPanelWidth = kTileVectors * kLanes;

inline Vector square_root(Vector value) {
  Vector root;
  for (size_t lane = 0; lane < kLanes; ++lane) root[lane] = __builtin_sqrt(value[lane]);
  return root;
}

/// Within one unit in the last place. AVX-512 multiplies its way there in half the divider's time.
inline Vector quick_square_root(Vector value) {
#if HQNN_VECTOR_BYTES == 64
  const __mmask8 positive = _mm512_cmp_pd_mask(value, Vector{}, _CMP_GT_OQ);
  const Vector inverse = _mm512_maskz_rsqrt14_pd(positive, value);  // each step doubles its 14 bits
  Vector root = value * inverse, half_inverse = 0.5 * inverse;
  const Vector error = 0.5 - root * half_inverse;
  root += root * error;
  half_inverse += half_inverse * error;
  return root + (value - root * root) * half_inverse;
#else
  return square_root(value);
#endif
}

/// Calls `take(row, vector, squares)` for `Rows` rows from `first` on and each vector of a panel.
template <size_t Rows, class Take>
inline void measure_rows(const DistanceTile& tile, const double* panel, size_t first, Take take) {
  const size_t cols = tile.cols;
  const double* rows = tile.rows + first * cols;
  Vector squares[Rows][kTileVectors] = {};
  for (size_t k = 0; k < cols; ++k) {
    for (size_t i = 0; i < Rows; ++i) {
      for (size_t j = 0; j < kTileVectors; ++j) {
        const Vector step = rows[i * cols + k] - load(panel + k * kPanelWidth + j * kLanes);
        squares[i][j] += step * step;
      }
    }
  }
#pragma GCC unroll 8
  for (size_t i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
    for (size_t j = 0; j < kTileVectors; ++j) take(first + i, j, squares[i][j]);
  }
}

template <class Take>
inline void measure_panel(const DistanceTile& tile, size_t index, Take take) {
  const double* panel = tile.panels + index * kPanelWidth * tile.cols;
  size_t row = 0;
  for (; row + kTileRows <= tile.n_rows; row += kTileRows) {
    measure_rows<kTileRows>(tile, panel, row, take);
  }
  for (; row + 2 <= tile.n_rows; row += 2) measure_rows<2>(tile, panel, row, take);
  if (row < tile.n_rows) measure_rows<1>(tile, panel, row, take);
}

void add_sums(const DistanceTile& tile, double weight, double* sums) {
  for (size_t panel = 0; panel < tile.n_panels; ++panel) {
    Vector totals[kTileVectors] = {};
    measure_panel(tile, panel, [&](size_t, size_t j, Vector squares) {
      // One root in four keeps the divider busy beside the multipliers.
      totals[j] += j == 0 ? square_root(squares) : quick_square_root(squares);
    });
    for (size_t j = 0; j < kTileVectors; ++j, sums += kLanes) {
      store(sums, load(sums) + weight * totals[j]);
    }
  }
}

void write(const DistanceTile& tile, double weight, double* matrix) {
  const size_t width = tile.n_panels * kPanelWidth;
  for (size_t panel = 0; panel < tile.n_panels; ++panel) {
    measure_panel(tile, panel, [=](size_t row, size_t j, Vector squares) {
      store(matrix + row * width + panel * kPanelWidth + j * kLanes, weight * square_root(squares));
    });
  }
}

}  // namespace

const Distances Distances::HQNN_ISA{kPanelWidth, kernels::add_sums, kernels::write};

}  // namespace hqnn::kernels
