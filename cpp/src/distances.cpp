#include "distances.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "dispatch.hpp"
#include "kernels/distances.hpp"

namespace hqnn {
namespace {

using std::size_t;

/// Rows that meet the panels together: a multiple of every kernel's tile height and panel width.
constexpr size_t kChunkRows = 96;

const kernels::Distances& kernel() { return kernels::active<kernels::Distances>(); }

std::vector<size_t> row_range(size_t first, size_t last) {
  std::vector<size_t> rows(last - first);
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

/// Some rows, scaled and laid out as the kernel's panels.
class Panels {
 public:
  Panels(const Features& features, std::span<const size_t> rows, const Scales& scales)
      : cols_(features.cols()), values_(round_up(rows.size(), width_) * cols_) {
    std::vector<double> points(width_ * cols_);
    for (size_t first = 0; first < rows.size(); first += width_) {
      const size_t count = std::min(width_, rows.size() - first);
      read_rows(features, rows.subspan(first, count), scales.data(), points.data());
      read_columns(MatrixView<double>{points.data(), count, cols_}, 0, count,
                   values_.data() + first * cols_, width_);
    }
  }

  /// `n_rows` row-major points against the panels' points from `first`, a multiple of kChunkRows,
  /// up to `last`.
  [[nodiscard]] kernels::DistanceTile tile(const double* rows, size_t n_rows, size_t first,
                                           size_t last) const {
    return {rows, n_rows, values_.data() + first * cols_, ceil_div(last - first, width_), cols_};
  }

 private:
  size_t width_ = kernel().panel_width;
  size_t cols_;
  AlignedDoubles values_;
};

struct LabelledRows {
  const Features& features;
  Labels labels;
};

/// Rows `first` up to `last` of `ours` against all of `theirs` or, if the two are the same object,
/// against the rows after them.
DistanceSums stripe_sums(const LabelledRows& ours, size_t first, size_t last,
                         const LabelledRows& theirs, const Scales& scales) {
  const bool same = &ours == &theirs;
  const size_t size = last - first, cols = ours.features.cols(), end = theirs.features.rows();
  const Panels panels(ours.features, row_range(first, last), scales);
  std::array<std::vector<double>, 2> sums;  // from each row of the stripe to each class
  sums.fill(std::vector<double>(round_up(size, kChunkRows)));
  std::vector<double> points(std::min(kChunkRows, end) * cols);

  for (size_t start = same ? first : 0; start < end; start += kChunkRows) {
    std::array<size_t, kChunkRows> members[2];
    size_t counts[2] = {};
    for (size_t row = start; row < std::min(start + kChunkRows, end); ++row) {
      const bool positive = theirs.labels[row] > 0;
      members[positive][counts[positive]++] = row;
    }
    const size_t earlier = same ? std::min(start - first, size) : size;
    for (size_t c = 0; c < 2; ++c) {
      read_rows(theirs.features, {members[c].data(), counts[c]}, scales.data(), points.data());
      kernel().add_sums(panels.tile(points.data(), counts[c], 0, earlier), 1, sums[c].data());
      if (earlier == size) continue;
      // The chunk is part of the stripe, and meets each of its own pairs twice.
      const size_t own_end = std::min(earlier + kChunkRows, size);
      kernel().add_sums(panels.tile(points.data(), counts[c], earlier, own_end), 0.5,
                        sums[c].data() + earlier);
    }
    checkpoint();
  }

  DistanceSums total{};
  for (size_t i = 0; i < size; ++i) {
    const bool positive = ours.labels[first + i] > 0;
    total.within += sums[positive][i];
    total.between += sums[!positive][i];
  }
  return total;
}

DistanceSums sum_stripes(const LabelledRows& ours, const LabelledRows& theirs,
                         const Scales& scales) {
  const size_t rows = ours.features.rows(), cols = ours.features.cols();
  // Each stripe reads the other rows anew, so stripes are long: but many enough to share out, and
  // within a few megabytes.
  const size_t longest = std::clamp<size_t>((1 << 20) / cols, 1, 2048);
  const size_t stripe_rows = round_up(std::clamp<size_t>(rows / 16, 1, longest), kChunkRows);
  std::vector<DistanceSums> parts(ceil_div(rows, stripe_rows));

  const auto sum_stripe = [&](size_t stripe, size_t) {
    const size_t first = stripe * stripe_rows;
    parts[stripe] = stripe_sums(ours, first, std::min(first + stripe_rows, rows), theirs, scales);
  };
  const double operations = 1.0 * rows * theirs.features.rows() * (cols + 4);
  parallel_for(parts.size(), worker_count(parts.size(), operations), sum_stripe,
               &ours == &theirs ? TaskSizes::shrinking : TaskSizes::equal);

  DistanceSums total{};
  for (const auto& part : parts) {
    total.within += part.within;
    total.between += part.between;
  }
  return total;
}

/// One row's distances to the later members of one class, which lie side by side in the result.
struct Run {
  size_t first_member;
  double* target;
};

/// Fills the runs of `runs.size()` row-major points to the `n_members` points of `panels`.
void write_runs(const double* points, std::span<const Run> runs, const Panels& panels,
                size_t n_members, double unit) {
  constexpr size_t kSpan = 4 * kChunkRows;
  AlignedDoubles buffer(runs.size() * std::min(kSpan, round_up(n_members, kChunkRows)));
  const size_t start = runs.front().first_member / kChunkRows * kChunkRows;
  for (size_t first = start; first < n_members; first += kSpan) {
    const size_t last = std::min(first + kSpan, n_members);
    const auto tile = panels.tile(points, runs.size(), first, last);
    kernel().write(tile, unit, buffer.data());
    const size_t width = tile.n_panels * kernel().panel_width;
    for (size_t i = 0; i < runs.size(); ++i) {
      const size_t from = std::max(first, runs[i].first_member);
      if (from >= last) break;
      std::copy_n(buffer.data() + i * width + (from - first), last - from,
                  runs[i].target + (from - runs[i].first_member));
    }
    checkpoint();
  }
}

}  // namespace

DistanceScale::DistanceScale(const Bounds& bounds) : columns(bounds.low.size()) {
  double widest = 0;
  for (size_t k = 0; k < columns.size(); ++k) {
    widest = std::max(widest, bounds.high[k] - bounds.low[k]);
  }
  const int exponent = std::clamp(std::ilogb(widest), -1074, 1024);  // also of 0 and of infinity
  const int room = 508 - std::ilogb(static_cast<double>(columns.size())) / 2;
  factor = std::ldexp(1.0, std::min(room - exponent, 1022));
  for (size_t k = 0; k < columns.size(); ++k) {
    if (bounds.low[k] < bounds.high[k]) columns[k] = factor;
  }
}

DistanceSums distance_sums(const Features& features, Labels labels, const Scales& scales) {
  const LabelledRows rows{features, labels};
  return sum_stripes(rows, rows, scales);
}

DistanceSums distance_sums(const Features& features, Labels labels, const Features& others,
                           Labels other_labels, const Scales& scales) {
  return sum_stripes({features, labels}, {others, other_labels}, scales);
}

void write_distances(const Features& features, Labels labels, const DistanceScale& scale,
                     double* within, double* between) {
  const size_t rows = features.rows(), cols = features.cols();
  std::array<std::vector<size_t>, 2> members;
  for (size_t row = 0; row < rows; ++row) members[labels[row] > 0].push_back(row);
  const Panels panels[2] = {{features, members[0], scale.columns},
                            {features, members[1], scale.columns}};

  std::array<std::vector<Run>, 2> runs;
  size_t passed[2] = {};
  for (size_t row = 0; row < rows; ++row) {
    const size_t own = labels[row] > 0;
    ++passed[own];
    for (size_t c = 0; c < 2; ++c) {
      double*& target = c == own ? within : between;
      runs[c].push_back({passed[c], target});
      target += members[c].size() - passed[c];
    }
  }

  const size_t n_chunks = ceil_div(rows, kChunkRows);
  const auto write_chunk = [&](size_t chunk, size_t) {
    const size_t first = chunk * kChunkRows, count = std::min(kChunkRows, rows - first);
    std::vector<double> points(count * cols);
    read_rows(features, row_range(first, first + count), scale.columns.data(), points.data());
    for (size_t c = 0; c < 2; ++c) {
      write_runs(points.data(), {&runs[c][first], count}, panels[c], members[c].size(),
                 1 / scale.factor);
    }
  };
  parallel_for(n_chunks, worker_count(n_chunks, 1.0 * rows * rows * (cols + 16)), write_chunk,
               TaskSizes::shrinking);
}

void paired_distances(const Features& features, std::span<const size_t> left,
                      std::span<const size_t> right, const Scales& scales, double* distances) {
  const size_t cols = features.cols(), task_pairs = ceil_div(4096, cols);
  const size_t n_tasks = ceil_div(left.size(), task_pairs);
  const double operations = 1.0 * left.size() * (cols + 100);  // mostly waiting for memory
  parallel_for(n_tasks, worker_count(n_tasks, operations), [&](size_t task, size_t) {
    const size_t first = task * task_pairs, count = std::min(task_pairs, left.size() - first);
    std::vector<double> from(count * cols), to(count * cols);
    read_rows(features, left.subspan(first, count), scales.data(), from.data());
    read_rows(features, right.subspan(first, count), scales.data(), to.data());
    for (size_t i = 0; i < count; ++i) {
      double sum = 0;
      for (size_t k = i * cols; k < (i + 1) * cols; ++k) {
        sum += (to[k] - from[k]) * (to[k] - from[k]);
      }
      distances[first + i] = std::sqrt(sum);
    }
  });
}

}  // namespace hqnn
