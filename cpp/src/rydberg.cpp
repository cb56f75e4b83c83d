#include "rydberg.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>
#include <vector>

#include "dispatch.hpp"
#include "kernels/rydberg.hpp"
#include "parallel.hpp"

namespace hqnn {
namespace {

using kernels::Rydberg;
using kernels::RydbergOperator;
using std::size_t;

/// A real state x, and the room to find cos(z A) x and sin(z A) x.
class Workspace {
 public:
  explicit Workspace(size_t length) : lines_(length / 8 + kStagger), memory_(4 * lines_) {}

  double* state() { return part(0); }
  double* cosine() { return part(1); }
  double* sine() { return part(2); }

  /// Fills cosine() and sine(), and leaves state() spoiled.
  void sum_series(const RydbergOperator& a, std::span<const double> weights) {
    const auto& kernel = kernels::active<Rydberg>();
    double *older = state(), *newer = part(3);
    kernel.start_series(a, older, newer, weights.data(), cosine(), sine());
    for (size_t order = 2; order < weights.size(); ++order) {
      kernel.add_term(a, newer, older, weights[order], order % 2 ? sine() : cosine());
      std::swap(older, newer);
    }
  }

 private:
  struct alignas(64) CacheLine {
    double values[8];
  };
  static constexpr size_t kStagger = 13;  // parts a power of two apart would share cache sets

  double* part(size_t index) { return memory_[index * lines_].values; }

  size_t lines_;
  std::vector<CacheLine> memory_;
};

/// Calls `evolve(sample, its operator, a workspace that holds state 0)` for each sample.
template <class T, class Evolve>
void for_each_sample(const RydbergSeries& series, bool square, size_t n_steps, MatrixView<T> states,
                     const Evolve& evolve) {
  const size_t size = series.energies.cols, n_atoms = std::countr_zero(size);
  if (!std::has_single_bit(size) || n_atoms < RydbergOperator::kMinAtoms ||
      n_atoms > RydbergOperator::kMaxAtoms) {
    throw std::invalid_argument("energies must have 2^n columns, for n from 3 to 10");
  }
  if (states.rows != series.energies.rows || states.cols != (square ? size * size : size)) {
    throw std::invalid_argument("states must have room for one state for each row of energies");
  }
  if (series.weights.size() < 2) throw std::invalid_argument("weights must hold two or more");

  const double operations = 0.5 * states.rows * states.cols * n_atoms * series.weights.size();
  const size_t n_workers = worker_count(states.rows, operations * n_steps);
  std::vector<Workspace> workspaces(n_workers, Workspace(states.cols));
  parallel_for(states.rows, n_workers, [&](size_t sample, size_t worker) {
    Workspace& work = workspaces[worker];
    std::fill_n(work.state(), states.cols, 0.0);
    work.state()[0] = 1;
    const RydbergOperator a{n_atoms, square, series.energies.row(sample), series.coupling};
    evolve(sample, a, work);
  });
}

}  // namespace

void evolve_pure(const RydbergSeries& series, MatrixView<std::complex<double>> states) {
  for_each_sample(series, false, 1, states, [&](size_t sample, const auto& a, Workspace& work) {
    work.sum_series(a, series.weights);  // on a row A is -H, so cos + i sin is exp(-i z H)
    for (size_t index = 0; index < states.cols; ++index) {
      states.row(sample)[index] = {work.cosine()[index], work.sine()[index]};
    }
  });
}

// With A the commutator and x = Re rho + Im rho, the equation of motion is dx/dz = -A (x^T).
// A anticommutes with transposition, so the solution is cos(z A) x + (sin(z A) x)^T.
void evolve_dephased(const RydbergSeries& series, MatrixView<const double> decay, size_t n_steps,
                     MatrixView<double> states) {
  const size_t size = series.energies.cols;
  if (decay.rows != size || decay.cols != size) {
    throw std::invalid_argument("decay must have the shape of a density matrix");
  }
  const auto combine = kernels::active<Rydberg>().combine;
  const auto evolve = [&](size_t sample, const auto& a, Workspace& work) {
    // The first damping leaves state 0 as it is; later ones join that which ends the step before.
    for (size_t step = 1; step <= n_steps; ++step) {
      work.sum_series(a, series.weights);
      combine(size, work.cosine(), work.sine(), decay.data, step < n_steps, work.state());
      if (size >= 128 || step % 256 == 0) checkpoint();  // one sample can take long
    }
    std::copy_n(work.state(), states.cols, states.row(sample));
  };
  for_each_sample(series, true, n_steps, states, evolve);
}

}  // namespace hqnn
