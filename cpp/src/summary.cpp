#include "summary.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>
#include <utility>

#include "dispatch.hpp"

namespace hqnn {
namespace {

using std::size_t;

constexpr double kLargestScale = 0x1p1022;

/// Lowers the scale of each column that has outgrown it.
void rescale(Summary& summary) {
  std::vector<double> changes;
  for (size_t k = 0; k < summary.cols(); ++k) {
    const double magnitude = summary.bounds.magnitude(k);
    if (magnitude * summary.scales[k] < 1) continue;
    const double scale = std::ldexp(0.5, -std::ilogb(magnitude));
    changes.resize(summary.cols(), 1.0);
    changes[k] = scale / std::exchange(summary.scales[k], scale);
    for (auto& column : summary.columns[k]) {
      column.mean *= changes[k];
      column.squares *= changes[k] * changes[k];
    }
  }
  if (!changes.empty()) summary.within.scale_columns(changes);
}

/// Adds a block, with a mask of each class's rows in it.
void include(Summary& summary, Block& block, const std::array<double*, 2>& masks,
             const std::array<size_t, 2>& counts) {
  kernels::ClassRows classes[2] = {{masks[0], 0, 0, 0}, {masks[1], 0, 0, 0}};
  for (size_t c = 0; c < 2; ++c) {
    if (counts[c] == 0) continue;
    if (summary.counts[c] == 0) {
      const size_t row = std::find(masks[c], masks[c] + block.rows(), 1.0) - masks[c];
      for (size_t k = 0; k < summary.cols(); ++k) {
        summary.columns[k][c].origin = block.column(k)[row];
      }
    }
    const double count = counts[c], earlier = summary.counts[c];
    classes[c] = {masks[c], count, count / (earlier + count),
                  std::sqrt(earlier / (earlier + count))};
    summary.counts[c] += counts[c];
  }
  const auto centre = kernels::active<kernels::Scatter>().centre;
  for (size_t k = 0; k < summary.cols(); ++k) {
    centre(block.column(k), block.height(), summary.scales[k], classes, summary.columns[k].data());
  }
  summary.within.append(block);
}

Summary summarise_range(const Features& features, Labels labels, size_t first, size_t last,
                        size_t first_row) {
  Summary summary(features.cols());
  Block block(last - first, features.cols());
  const size_t mask_size = round_up(block.capacity(), kernels::kRowStep);
  AlignedDoubles mask_values(2 * mask_size);
  const std::array masks{mask_values.data(), mask_values.data() + mask_size};

  for (; first < last; first += block.rows()) {
    block.read(features, first, last);
    summary.bounds.include(block, first_row + first);
    rescale(summary);

    size_t n_positive = 0;
    for (size_t i = 0; i < block.rows(); ++i) {
      const int positive = !labels.empty() && labels[first + i] > 0;
      masks[0][i] = 1 - positive;
      masks[1][i] = positive;
      n_positive += positive;
    }
    for (double* mask : masks) std::fill(mask + block.rows(), mask + block.height(), 0.0);
    include(summary, block, masks, {block.rows() - n_positive, n_positive});
    checkpoint();
  }
  return summary;
}

/// The scaled mean of `to` less that of `from`. Origins that are close cancel exactly.
double gap(const kernels::ClassColumn& from, const kernels::ClassColumn& to, double scale) {
  return (to.origin * scale - from.origin * scale) + (to.mean - from.mean);
}

}  // namespace

Summary::Summary(size_t cols)
    : bounds(cols), scales(cols, kLargestScale), columns(cols), within{cols} {}

double Summary::mean_gap(size_t k) const {
  return counts[0] && counts[1] ? gap(columns[k][0], columns[k][1], scales[k]) : 0;
}

void Summary::merge(Summary other) {
  if (rows() == 0) {
    *this = std::move(other);
    return;
  }
  bounds.include(other.bounds);
  other.bounds = bounds;
  rescale(*this);
  rescale(other);
  within.append(other.within.view());

  std::vector<double> gaps;  // a row for each class: the scatter of its two means about their own
  for (size_t c = 0; c < 2; ++c) {
    if (other.counts[c] == 0) continue;
    const double share = static_cast<double>(other.counts[c]) / (counts[c] + other.counts[c]);
    const double weight = std::sqrt(counts[c] * share);
    for (size_t k = 0; k < cols(); ++k) {
      auto &ours = columns[k][c], &theirs = other.columns[k][c];
      if (counts[c] == 0) {
        ours = theirs;
        continue;
      }
      const double step = gap(ours, theirs, scales[k]);
      gaps.push_back(weight * step);
      ours.mean += share * step;
      ours.squares += theirs.squares + gaps.back() * gaps.back();
    }
    counts[c] += other.counts[c];
  }
  within.append(MatrixView<double>{gaps.data(), gaps.size() / cols(), cols()});
}

Summary summarise(const Features& features, Labels labels, size_t first_row) {
  const size_t rows = features.rows(), cols = features.cols();
  // A merge costs as much as `cols` rows do. The split follows the shape, never the thread count.
  const size_t wanted_rows = std::max(std::clamp<size_t>(rows / 32, 1024, 1 << 16), 16 * cols);
  const size_t n_tasks = rows < 2 * cols ? 1 : round_up(ceil_div(rows, wanted_rows), 2);

  Summary total(cols);
  std::mutex merging;
  std::map<size_t, Summary> waiting;
  size_t n_merged = 0;
  const double operations = 2.0 * rows * cols * (cols + 16);
  parallel_for(n_tasks, worker_count(n_tasks, operations), [&](size_t task, size_t) {
    Summary part = summarise_range(features, labels, rows * task / n_tasks,
                                   rows * (task + 1) / n_tasks, first_row);
    const std::lock_guard lock(merging);
    waiting.emplace(task, std::move(part));
    while (auto next = waiting.extract(n_merged)) {
      total.merge(std::move(next.mapped()));
      ++n_merged;
    }
  });
  return total;
}

}  // namespace hqnn
