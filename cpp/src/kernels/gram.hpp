#pragma once

#include <cstddef>

namespace hqnn::kernels {

/// target += weight * left right^T, all row-major and dense.
struct GramUpdate {
  double* target;
  std::size_t target_cols;
  const double* left;
  const double* right;
  std::size_t depth;  // the columns of `left` and of `right`
  double weight;
  bool symmetric;  // `right` is `left`: a product below the diagonal also serves its mirror image
  bool turned = false;  // the rows of `right` hold complex numbers, to be taken times i
};

/// The entries [row_begin, row_end) x [col_begin, col_end) of the target. It starts at multiples of
/// kAlignment, and ends at such multiples or at the target's edge.
struct GramTile {
  static constexpr std::size_t kAlignment = 24;
  std::size_t row_begin, row_end, col_begin, col_end;
};

struct Gram {
  /// Products are summed in order over this many columns and then added to the target, so an
  /// entry's rounding does not depend on the tile that it falls in.
  static constexpr std::size_t kDepthStep = 256;

  /// `scratch` is 64-byte aligned. It holds min(depth, kDepthStep) values for each column of the
  /// tile, with the columns rounded up to kAlignment.
  void (*add_tile)(const GramUpdate& update, const GramTile& tile, double* scratch);
  /// Sets a tile of the target to real² + imaginary², and if `symmetric` its mirror image too. The
  /// two parts hold this tile alone, in rows of `width`, and are padded to kAlignment both ways.
  void (*store_moduli)(const double* real, const double* imaginary, std::size_t width,
                       const GramTile& tile, double* target, std::size_t target_cols,
                       bool symmetric);

  static const Gram baseline, avx2, avx512;
};

}  // namespace hqnn::kernels
