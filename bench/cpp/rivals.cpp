// The same jobs as a C++ user would write them: Eigen and OpenMP, compiled for this very machine.
#include <Eigen/Dense>

#include "harness.hpp"

namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;
template <class T>
using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr Index kTile = 192;

template <class T>
auto mapped(hqnn::MatrixView<const T> view) {
  return RowMajor<T>::Map(view.data, view.rows, view.cols);
}

double entanglement(const std::complex<double>* state, size_t length) {
  const double norm = Eigen::VectorXcd::Map(state, length).squaredNorm();
  double purity = 0, n_qubits = 0;
  for (size_t bit = 1; bit < length; bit *= 2, ++n_qubits) {
    double zero = 0;
    std::complex<double> coherence = 0;
    for (size_t start = 0; start < length; start += 2 * bit) {
      for (size_t i = start; i < start + bit; ++i) {
        zero += std::norm(state[i]);
        coherence += state[i] * std::conj(state[i + bit]);
      }
    }
    purity += zero * zero + (norm - zero) * (norm - zero) + 2 * std::norm(coherence);
  }
  return 2 * (1 - purity / (norm * norm * n_qubits));
}

void meyer_wallach(State& state) {
  const States states(state);
  std::vector<double> values(states.rows);
  measure_filling(state, values, [&] {
#pragma omp parallel for
    for (size_t i = 0; i < states.rows; ++i) {
      values[i] = entanglement(states.view().row(i), states.cols);
    }
  });
}

/// Only the sum of the distances, from |a|² + |b|² − 2 a·b as one product for each tile.
void distance_sum(State& state) {
  const Samples samples(state);
  const auto F = mapped(samples.view());
  const Index n = F.rows();
  measure(state, [&] {
    RowMajor<double> left(n, F.cols() + 2), right(n, F.cols() + 2);
    left << F, F.rowwise().squaredNorm(), VectorXd::Ones(n);
    right << -2 * F, VectorXd::Ones(n), left.col(F.cols());
    double total = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : total)
    for (Index i = 0; i < n; i += kTile) {
      MatrixXd tile;
      for (Index j = i; j < n; j += kTile) {
        tile.noalias() = left.middleRows(i, std::min(kTile, n - i)) *
                         right.middleRows(j, std::min(kTile, n - j)).transpose();
        if (i == j) tile.triangularView<Eigen::Lower>().setZero();
        total += tile.array().max(0).sqrt().sum();
      }
    }
    return total;
  });
}

void pairwise_distances(State& state) {
  const Samples samples(state);
  const Index n = samples.rows;
  std::vector<double> all(n * (n - 1) / 2);
  measure_filling(state, all, [&] {
    const Eigen::ArrayXXd F = mapped(samples.view());
#pragma omp parallel for schedule(dynamic)
    for (Index first = 0; first < n; first += kTile) {
      for (Index start = first; start < n; start += kTile) {
        for (Index i = first; i < std::min(first + kTile, n); ++i) {
          const Index j = std::max(start, i + 1), count = std::min(start + kTile, n) - j;
          if (count <= 0) continue;
          Eigen::Array<double, Eigen::Dynamic, 1, 0, kTile> squares;
          squares.setZero(count);
          for (Index k = 0; k < F.cols(); ++k) {
            squares += (F.col(k).segment(j, count) - F(i, k)).square();
          }
          Eigen::ArrayXd::Map(&all[i * (2 * n - i - 1) / 2 + j - i - 1], count) = squares.sqrt();
        }
      }
    }
  });
}

/// The scatter about each row's mean, a tile at a time. By QR it keeps all digits, as ours does.
template <bool kByQr>
MatrixXd scatter(const Samples& samples, const RowMajor<double>& means) {
  const auto F = mapped(samples.view());
  const Index d = F.cols(), height = 4 * kTile;
  MatrixXd total = MatrixXd::Zero(d, d);
#pragma omp parallel
  {
    MatrixXd stack = MatrixXd::Zero(d + height, d);
#pragma omp for
    for (Index first = 0; first < F.rows(); first += height) {
      stack.bottomRows(height).setZero();
      for (Index i = first; i < std::min(first + height, F.rows()); ++i) {
        stack.row(d + i - first) = F.row(i) - means.row(samples.labels[i] % means.rows());
      }
      if constexpr (kByQr) {
        const Eigen::HouseholderQR<Eigen::Ref<MatrixXd>> in_place(stack);
        stack.topRows(d).triangularView<Eigen::StrictlyLower>().setZero();
      } else {
        stack.topRows(d).selfadjointView<Eigen::Lower>().rankUpdate(
            stack.bottomRows(height).transpose());
      }
    }
#pragma omp critical
    total += kByQr ? MatrixXd(stack.topRows(d).transpose() * stack.topRows(d)) : stack.topRows(d);
  }
  return total;
}

RowMajor<double> means_of(const Samples& samples, Index n_classes) {
  RowMajor<double> sums = RowMajor<double>::Zero(n_classes, samples.cols);
  const auto F = mapped(samples.view());
  for (Index i = 0; i < F.rows(); ++i) sums.row(n_classes == 1 ? 0 : samples.labels[i]) += F.row(i);
  return sums * n_classes / F.rows();  // the classes are of one size
}

template <bool kByQr>
void fisher_ratio(State& state) {
  const Samples samples(state);
  measure(state, [&] {
    const auto means = means_of(samples, 2);
    const VectorXd gap = means.row(1) - means.row(0);
    return (samples.rows - 2) * gap.dot(scatter<kByQr>(samples, means).ldlt().solve(gap));
  });
}

template <bool kByQr>
void effective_rank(State& state) {
  const Samples samples(state);
  measure(state, [&] {
    const Eigen::SelfAdjointEigenSolver<MatrixXd> solver(
        scatter<kByQr>(samples, means_of(samples, 1)), Eigen::EigenvaluesOnly);
    const Eigen::ArrayXd shares = solver.eigenvalues() / solver.eigenvalues().sum();
    return std::exp(-(shares * shares.log()).sum());
  });
}

void add_gram(State& state) {
  const Samples jacobian(state);
  const auto J = mapped(jacobian.view());
  std::vector<double> kernel(J.rows() * J.rows());
  auto K = MatrixXd::Map(kernel.data(), J.rows(), J.rows());
  measure_filling(state, kernel, [&] { K.noalias() += 0.5 * J * J.transpose(); });
}

void fidelities(State& state) {
  const States states(state);
  const auto S = mapped(states.view());
  const Index n = S.rows();
  std::vector<double> kernel(n * n);
  auto K = MatrixXd::Map(kernel.data(), n, n);
  measure_filling(state, kernel, [&] {
#pragma omp parallel for schedule(dynamic)
    for (Index i = 0; i < n; i += kTile) {
      Eigen::MatrixXcd tile;
      for (Index j = i; j < n; j += kTile) {
        const Index height = std::min(kTile, n - i), width = std::min(kTile, n - j);
        tile.noalias() = S.middleRows(i, height) * S.middleRows(j, width).adjoint();
        K.block(i, j, height, width) = tile.cwiseAbs2();
        if (i != j) K.block(j, i, width, height) = K.block(i, j, height, width).transpose();
      }
    }
  });
}

}  // namespace

void add_rivals() {
  add("meyer_wallach", "loops", meyer_wallach);
  add("separation_measures", "Eigen", distance_sum);
  add("pairwise_distances", "Eigen", pairwise_distances);
  add("fisher_discriminant_ratio", "QR", fisher_ratio<true>);
  add("fisher_discriminant_ratio", "covariance", fisher_ratio<false>);
  add("effective_rank", "QR", effective_rank<true>);
  add("effective_rank", "covariance", effective_rank<false>);
  add("add_gram", "Eigen", add_gram);
  add("fidelities", "Eigen", fidelities);
}
