// Eigen's SVD is slow to compile, so it has this file to itself.
#include "svd.hpp"

#include <Eigen/SVD>
#include <chrono>
#include <future>
#include <thread>
#include <utility>

#include "parallel.hpp"

namespace hqnn {
namespace {

using Svd = Eigen::BDCSVD<Eigen::MatrixXd>;

/// Up to this size a decomposition takes well under a second.
constexpr std::size_t kLargestQuickSize = 512;

/// Decomposes the transpose, which is how Eigen reads row-major values.
Svd decompose(MatrixView<const double> matrix, unsigned options) {
  Eigen::MatrixXd transpose = Eigen::MatrixXd::Map(matrix.data, matrix.cols, matrix.rows);
  if (matrix.rows <= kLargestQuickSize) return Svd(transpose, options);

  // Eigen cannot be interrupted. It gets a thread that owns its data, and that an interrupted
  // caller can leave to finish alone.
  std::packaged_task job([copy = std::move(transpose), options] { return Svd(copy, options); });
  auto result = job.get_future();
  std::thread(std::move(job)).detach();
  while (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) checkpoint();
  return result.get();
}

std::vector<double> to_vector(const Eigen::VectorXd& values) {
  return {values.begin(), values.end()};
}

}  // namespace

std::vector<double> singular_values(MatrixView<const double> matrix) {
  return to_vector(decompose(matrix, 0).singularValues());
}

std::vector<double> singular_values(MatrixView<const double> matrix, std::vector<double>& vector) {
  const Svd svd = decompose(matrix, Eigen::ComputeFullU);
  vector = to_vector(svd.matrixU().transpose() * Eigen::VectorXd::Map(vector.data(), matrix.cols));
  return to_vector(svd.singularValues());
}

}  // namespace hqnn
