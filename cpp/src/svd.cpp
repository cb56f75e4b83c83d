// Eigen's decompositions are slow to compile, so they have this file to themselves.
#include "svd.hpp"

#include <Eigen/Eigenvalues>
#include <Eigen/SVD>
#include <chrono>
#include <future>
#include <stdexcept>
#include <thread>
#include <utility>

#include "bidiagonal.hpp"
#include "parallel.hpp"

namespace hqnn {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using Svd = Eigen::BDCSVD<MatrixXd>;

/// Up to this size a decomposition takes well under a second.
constexpr Eigen::Index kLargestQuickSize = 512;

Svd decompose(MatrixXd matrix) {
  if (matrix.rows() <= kLargestQuickSize) return Svd(matrix, Eigen::ComputeFullU);

  // Eigen cannot be interrupted. It gets a thread that owns its data, and that an interrupted
  // caller can leave to finish alone.
  std::packaged_task job([own = std::move(matrix)] { return Svd(own, Eigen::ComputeFullU); });
  auto result = job.get_future();
  std::thread(std::move(job)).detach();
  while (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) checkpoint();
  return result.get();
}

void check_converged(Eigen::ComputationInfo info) {
  if (info != Eigen::Success) throw std::runtime_error("the SVD of the features did not converge");
}

std::vector<double> to_vector(const VectorXd& values) { return {values.begin(), values.end()}; }

}  // namespace

std::vector<double> squared_singular_values(MatrixView<const double> matrix) {
  const auto [diagonal, superdiagonal] = bidiagonalise(matrix);
  const Eigen::Index size = diagonal.size();
  const auto d = Eigen::ArrayXd::Map(diagonal.data(), size);
  const auto e = Eigen::ArrayXd::Map(superdiagonal.data(), size);
  const VectorXd squares = d * d + e * e;  // B B^T is tridiagonal
  const VectorXd neighbours = d.tail(size - 1) * e.head(size - 1);
  const double scale = squares.maxCoeff();  // the solver's tolerances assume entries up to 1
  Eigen::SelfAdjointEigenSolver<MatrixXd> solver;
  solver.computeFromTridiagonal(squares / scale, neighbours / scale, Eigen::EigenvaluesOnly);
  check_converged(solver.info());
  return to_vector(scale * solver.eigenvalues().cwiseMax(0));
}

std::vector<double> singular_values(MatrixView<const double> matrix, std::vector<double>& vector) {
  // Eigen reads row-major values as the transpose, whose left vectors are the ones wanted.
  const Svd svd = decompose(MatrixXd::Map(matrix.data, matrix.cols, matrix.rows));
  check_converged(svd.info());
  vector = to_vector(svd.matrixU().transpose() * VectorXd::Map(vector.data(), matrix.cols));
  return to_vector(svd.singularValues());
}

}  // namespace hqnn
