#include "centring.hpp"

#include <Eigen/Core>
#include <algorithm>

#include "parallel.hpp"

namespace hqnn {

CentredProducts centred_products(MatrixView<const double> kernel, std::span<const double> vector) {
  using Eigen::ArrayXd;
  using std::size_t;
  constexpr size_t kBandRows = 128;
  const size_t size = kernel.rows, n_bands = ceil_div(size, kBandRows);
  const size_t n_workers = worker_count(n_bands, 2.0 * size * size);
  const auto end_of = [&](size_t band) { return std::min(size, (band + 1) * kBandRows); };
  // Subtracting an entry is exact for a nearly constant kernel, as subtracting a mean is not.
  const auto row = [&](size_t i) { return ArrayXd::Map(kernel.row(i), size) - kernel.data[0]; };

  Eigen::ArrayXXd column_sums = Eigen::ArrayXXd::Zero(size, n_bands);
  ArrayXd row_means(size), largest(size);
  parallel_for(n_bands, n_workers, [&](size_t band, size_t) {
    for (size_t i = band * kBandRows; i < end_of(band); ++i) {
      column_sums.col(band) += row(i);
      row_means[i] = row(i).mean();
      largest[i] = ArrayXd::Map(kernel.row(i), size).abs().maxCoeff();
    }
  });
  const ArrayXd column_means = column_sums.rowwise().sum() / size - row_means.mean();

  ArrayXd with_vector(size), with_itself(size);
  const auto weights = ArrayXd::Map(vector.data(), size);
  parallel_for(n_bands, n_workers, [&](size_t band, size_t) {
    ArrayXd centred(size);
    for (size_t i = band * kBandRows; i < end_of(band); ++i) {
      centred = row(i) - row_means[i] - column_means;
      with_vector[i] = (centred * weights).sum() * weights[i];
      with_itself[i] = centred.square().sum();
    }
  });
  return {with_vector.sum(), with_itself.sum(), largest.maxCoeff()};
}

}  // namespace hqnn
