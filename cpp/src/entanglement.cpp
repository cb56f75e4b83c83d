#include "hqnn/entanglement.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <string>

#include "dispatch.hpp"
#include "kernels/entanglement.hpp"
#include "parallel.hpp"

namespace hqnn {
namespace {

using kernels::Entanglement;
using kernels::QubitState;
using std::size_t;
using Amplitude = std::complex<double>;
using States = MatrixView<const Amplitude>;

constexpr size_t kBlockQubits = Entanglement::kMaxQubits;
constexpr size_t kBlockSize = size_t{1} << kBlockQubits;
constexpr size_t kQubitsPerPass = 10;  // leaves runs of 4 kB to gather

const double* parts(const Amplitude* amplitudes) {
  return reinterpret_cast<const double*>(amplitudes);
}

/// Q of a state of more than one block. The first pass reduces the blocks as they lie. Each further
/// pass gathers blocks whose top qubits are the next ones of the state.
double wide_state(const Entanglement& kernel, const Amplitude* state, size_t n_qubits) {
  const size_t n_blocks = size_t{1} << (n_qubits - kBlockQubits);
  const size_t n_workers = worker_count(n_blocks, 8.0 * n_blocks * kBlockSize);
  std::vector<std::array<QubitState, kBlockQubits>> shares(n_blocks);
  std::vector<std::vector<Amplitude>> gathered(n_workers);
  std::vector<QubitState> qubits;

  while (qubits.size() < n_qubits) {
    const size_t done = qubits.size();
    const size_t count = done == 0 ? kBlockQubits : std::min(kQubitsPerPass, n_qubits - done);
    const size_t first = kBlockQubits - count, run = size_t{1} << first, stride = size_t{1} << done;
    parallel_for(n_blocks, n_workers, [&](size_t block, size_t worker) {
      const size_t offset = block * run;
      const Amplitude* source = state + ((offset - offset % stride) << count) + offset % stride;
      if (done > 0) {
        gathered[worker].resize(kBlockSize);
        for (size_t i = 0; i < kBlockSize / run; ++i) {
          std::copy_n(source + i * stride, run, gathered[worker].data() + i * run);
        }
        source = gathered[worker].data();
      }
      kernel.reduce_block(parts(source), first, shares[block].data());
    });
    for (size_t k = first; k < kBlockQubits; ++k) {
      QubitState& sum = qubits.emplace_back();
      for (const auto& share : shares) {
        const auto [zero, one, real, imag] = share[k];
        sum = {sum.zero + zero, sum.one + one, sum.real + real, sum.imag + imag};
      }
    }
  }
  return kernel.combine(qubits.data(), n_qubits);
}

/// Writes Q of each row, or NaN where its squared norm is out of the kernels' range.
void measure(const Entanglement& kernel, States states, double* result) {
  const size_t n_qubits = std::countr_zero(states.cols);
  if (n_qubits > kBlockQubits) {
    for (size_t row = 0; row < states.rows; ++row) {
      result[row] = wide_state(kernel, states.row(row), n_qubits);
    }
    return;
  }
  const size_t task_rows = std::max<size_t>(1, kBlockSize / 8 / states.cols);
  const size_t n_tasks = ceil_div(states.rows, task_rows);
  const size_t n_workers = worker_count(n_tasks, 8.0 * states.rows * states.cols);
  parallel_for(n_tasks, n_workers, [&](size_t task, size_t) {
    const size_t row = task * task_rows, count = std::min(task_rows, states.rows - row);
    kernel.meyer_wallach(parts(states.row(row)), count, n_qubits, result + row);
  });
}

/// Copies a row, scaled by the power of two that brings its largest part near 1.
void rescale(States states, size_t row, std::vector<Amplitude>& scaled) {
  scaled.assign(states.row(row), states.row(row + 1));
  const auto refusal = [row](const char* fault) {
    return std::invalid_argument("states must be finite and nonzero, but row " +
                                 std::to_string(row) + fault);
  };
  double largest = 0;
  for (const Amplitude value : scaled) {
    if (!std::isfinite(value.real()) || !std::isfinite(value.imag())) {
      throw refusal(" holds NaN or an infinity");
    }
    largest = std::max({largest, std::abs(value.real()), std::abs(value.imag())});
  }
  if (largest == 0) throw refusal(" is zero");
  const double scale = std::ldexp(1.0, -std::clamp(std::ilogb(largest), -1000, 1000));
  for (Amplitude& value : scaled) value *= scale;
}

}  // namespace

std::vector<double> meyer_wallach(States states) {
  if (states.cols < 2 || !std::has_single_bit(states.cols)) {
    throw std::invalid_argument(
        "states must have 2**n columns for a number of qubits n of at least 1, got " +
        std::to_string(states.cols));
  }
  const auto& kernel = kernels::active<Entanglement>();
  std::vector<double> result(states.rows);
  measure(kernel, states, result.data());

  std::vector<Amplitude> scaled;
  for (size_t row = 0; row < states.rows; ++row) {
    if (!std::isnan(result[row])) continue;
    rescale(states, row, scaled);
    measure(kernel, {scaled.data(), 1, states.cols}, &result[row]);
  }
  return result;
}

}  // namespace hqnn
