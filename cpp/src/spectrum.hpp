// The measures that follow from a summary of the rows.
#pragma once

#include "summary.hpp"

namespace hqnn {

[[nodiscard]] double fisher_discriminant_ratio(const Summary& summary);

struct CovarianceMeasures {
  double effective_rank;
  double kernel_alignment;
};

[[nodiscard]] CovarianceMeasures covariance_measures(const Summary& summary);

}  // namespace hqnn
