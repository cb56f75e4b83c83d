#include "blocks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>

#include "dispatch.hpp"

namespace hqnn {
namespace {

using std::ptrdiff_t;
using std::size_t;

/// How far ahead rows are asked for, as sampled ones each miss the cache.
constexpr size_t kPrefetchRows = 24;

/// Calls `visit(data, group, first_column)` for each group of columns, with `data` of its own type.
template <class Visit>
void for_each_group(const Features& features, Visit visit) {
  size_t first_column = 0;
  for (const auto& group : features.groups()) {
    if (group.is_float) {
      visit(static_cast<const float*>(group.data), group, first_column);
    } else {
      visit(static_cast<const double*>(group.data), group, first_column);
    }
    first_column += group.count;
  }
}

[[noreturn]] void refuse_non_finite(Block& block, size_t cols, size_t first_row) {
  size_t entry = 0;
  const auto value = [&] { return block.column(entry % cols)[entry / cols]; };
  while (entry + 1 < block.rows() * cols && std::isfinite(value())) ++entry;
  throw std::invalid_argument("F must hold only finite values, got " +
                              (std::isnan(value()) ? "nan" : std::to_string(value())) + " in row " +
                              std::to_string(first_row + entry / cols) + ", column " +
                              std::to_string(entry % cols));
}

/// An odd number of cache lines to a column spreads the columns over the cache's sets.
size_t usual_capacity(size_t cols) {
  if (cols <= 8) return 65 * 8;
  return cols <= 4096 ? 33 * 8 : 9 * 8;  // work on one block cannot be interrupted
}

}  // namespace

Block::Block(size_t rows, size_t cols)
    : capacity_(std::min<size_t>(rows, usual_capacity(cols))),
      values_(round_up(capacity_, kernels::kRowStep) * round_up(cols, kernels::kColumnStep)) {}

void Block::read(const Features& features, size_t first, size_t last) {
  const size_t cols = features.cols();
  rows_ = std::min(capacity_, last - first);
  read_columns(features, first, rows_, column(0), height());
  for (size_t k = 0; k < cols; ++k) std::fill(column(k) + rows_, column(k + 1), 0.0);
  std::fill(column(cols), column(round_up(cols, kernels::kColumnStep)), 0.0);
}

void read_columns(const Features& features, size_t first, size_t count, double* target,
                  size_t height) {
  for_each_group(features, [=](auto data, Features::Columns group, size_t first_column) {
    const auto copy = [=](size_t start, ptrdiff_t length, ptrdiff_t row_stride, size_t k = 0) {
      auto source = data + static_cast<ptrdiff_t>(first + start) * row_stride;
      for (; k < group.count; ++k) {
        const auto from = source + static_cast<ptrdiff_t>(k) * group.col_stride;
        double* __restrict to = target + (first_column + k) * height + start;
        for (ptrdiff_t i = 0; i < length; ++i) to[i] = from[i * row_stride];
      }
    };
    if (group.row_stride == 1) return copy(0, count, 1);
    size_t n_done = 0;  // columns that whole vectors have moved
    if constexpr (std::is_same_v<decltype(data), const double*>) {
      if (group.col_stride == 1 && group.row_stride > 0) {
        n_done = group.count / 8 * 8;
        kernels::active<kernels::Scatter>().to_columns(data + first * group.row_stride,
                                                       group.row_stride, count / 8 * 8, n_done,
                                                       target + first_column * height, height);
      }
    }
    // Eight rows at a time fill a cache line of each column, while their own lines stay cached.
    size_t start = 0;
    for (; start + 8 <= count; start += 8) copy(start, 8, group.row_stride, n_done);
    if (start < count) copy(start, count - start, group.row_stride);
  });
}

void read_rows(const Features& features, std::span<const size_t> rows, const double* scales,
               double* target) {
  const size_t cols = features.cols();
  for_each_group(features, [=](auto data, Features::Columns group, size_t first_column) {
    const auto row = [=](size_t i) {
      return data + static_cast<ptrdiff_t>(rows[i]) * group.row_stride;
    };
    const auto copy = [=](ptrdiff_t col_stride) {
      for (size_t i = 0; i < rows.size(); ++i) {
        if (i + kPrefetchRows < rows.size()) {
          const auto later = row(i + kPrefetchRows);
          __builtin_prefetch(later);
          __builtin_prefetch(later + (static_cast<ptrdiff_t>(group.count) - 1) * col_stride);
        }
        const auto from = row(i);
        double* __restrict to = target + i * cols + first_column;
        for (size_t k = 0; k < group.count; ++k) {
          to[k] = from[static_cast<ptrdiff_t>(k) * col_stride] * scales[first_column + k];
        }
      }
    };
    group.col_stride == 1 ? copy(1) : copy(group.col_stride);  // a constant stride vectorises
  });
}

Bounds::Bounds(size_t cols)
    : low(cols, std::numeric_limits<double>::max()),
      high(cols, std::numeric_limits<double>::lowest()) {}

void Bounds::include(Block& block, size_t first_row) {
  const auto widen = kernels::active<kernels::Scatter>().widen;
  for (size_t k = 0; k < low.size(); ++k) {
    if (!widen(block.column(k), block.rows(), low[k], high[k])) {
      refuse_non_finite(block, low.size(), first_row);
    }
  }
}

void Bounds::include(const Bounds& other) {
  for (size_t k = 0; k < low.size(); ++k) {
    low[k] = std::min(low[k], other.low[k]);
    high[k] = std::max(high[k], other.high[k]);
  }
}

double Bounds::magnitude(size_t column) const {
  return std::max({-low[column], high[column], 0.0});
}

Bounds find_bounds(const Features& features, size_t first_row) {
  Bounds bounds(features.cols());
  Block block(features.rows(), features.cols());
  for (size_t first = 0; first < features.rows(); first += block.rows()) {
    block.read(features, first, features.rows());
    bounds.include(block, first_row + first);
    checkpoint();
  }
  return bounds;
}

}  // namespace hqnn
