// The steps of separation_measures, for callers that gather its ingredients in parts.
#pragma once

#include <array>
#include <cstddef>

#include "distances.hpp"
#include "hqnn/separation.hpp"
#include "summary.hpp"

namespace hqnn {

/// Throws std::invalid_argument unless there are `least_rows` rows and a column.
void check_feature_shape(std::size_t rows, std::size_t cols, std::size_t least_rows);

/// `sums` are over all pairs, and scaled by the DistanceScale of the summary's bounds.
[[nodiscard]] SeparationMeasures separation_measures(const Summary& summary, DistanceSums sums);

/// The root mean square of the distances within class 0, within class 1, and between the two,
/// scaled in the same way. It is 0 where there is no pair.
[[nodiscard]] std::array<double, 3> rms_distances(const Summary& summary);

}  // namespace hqnn
