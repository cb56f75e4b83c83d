#include "stack.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "src/dispatch.hpp"
#include "src/parallel.hpp"

namespace hqnn::engine {
namespace {

using kernels::Factor;
using kernels::kMatrixDoubles;

constexpr size_t kCacheQubits = 14;  // 256 KiB; the second-level cache keeps up with the kernels
// Some of Lightning's loops count in 32 bits.
constexpr size_t kMaxCallQubits = 24;

size_t height_for(size_t capacity) { return round_up(capacity, kernels::kRowMultiple); }

}  // namespace

Stack::Stack(const Schedule& schedule, const Job& job, size_t n_qubits, size_t capacity)
    : schedule_(schedule),
      job_(job),
      lightning_(kernels::active<kernels::Lightning>()),
      n_qubits_(n_qubits),
      height_(height_for(capacity)),
      has_axes_(job.jacobian || job.tangents),
      varies_(schedule.ops.size()),
      matrices_(new double[schedule.n_runs * height_ * kMatrixDoubles]),
      axes_(new double[has_axes_ ? 3 * schedule.factors.size() * height_ : 0]) {}

size_t Stack::bytes(const Schedule& schedule, size_t capacity) {
  const size_t n_lines = schedule.n_runs * kMatrixDoubles + 3 * schedule.factors.size();
  return n_lines * height_for(capacity) * sizeof(double);
}

bool Stack::differs(const double* column, size_t stride) const {
  for (size_t row = first_row_ + 1; stride != 0 && row < first_row_ + n_rows_; ++row) {
    if (column[row * stride] != column[first_row_ * stride]) return true;
  }
  return false;
}

void Stack::select(size_t first_row, size_t n_rows) {
  const bool is_first = n_rows_ == 0;
  first_row_ = first_row;
  n_rows_ = n_rows;
  const auto multiply = kernels::active<kernels::Matrices>().multiply;
  for (size_t index = 0; index < schedule_.ops.size(); ++index) {
    const Op& op = schedule_.ops[index];
    if (!op.is_run()) {
      if (const auto slot = op.gate->slot) {
        varies_[index] = differs(job_.angles[*slot].data, job_.angles[*slot].stride);
      }
      continue;
    }
    const auto factors = std::span(schedule_.factors).subspan(op.first_factor, op.n_factors);
    if (!is_first && std::ranges::none_of(factors, &Factor::stride)) continue;
    varies_[index] =
        std::ranges::any_of(factors, [&](const Factor& f) { return differs(f.values, f.stride); });
    double* axes = has_axes_ ? axes_.get() + 3 * op.first_factor * height_ : nullptr;
    multiply(factors.data(), factors.size(), first_row, varies_[index] ? n_rows : 1,
             matrices_of(op), axes, height_);
  }
}

void Stack::load_product(Complex* states) const {
  static constexpr double kIdentity[kMatrixDoubles] = {1, 0, 0, 0, 0, 0, 1, 0};
  std::array<kernels::RowMatrices, std::numeric_limits<size_t>::digits> qubits;
  std::fill_n(qubits.begin(), n_qubits_, kernels::RowMatrices{kIdentity, 0});
  for (size_t index = 0; index < schedule_.n_loaded; ++index) {
    const Op& op = schedule_.ops[index];
    qubits[op.gate->bits[0]] = {matrices_of(op), varies_[index] ? kMatrixDoubles : 0};
  }
  kernels::active<kernels::Amplitudes>().product_states(doubles(states), shape(), qubits.data());
}

void Stack::apply(std::span<const Op> ops, Complex* states, Way way) {
  apply_in_block(ops, states, n_qubits_ + std::bit_width(n_rows_ - 1), way);
}

// Ops in a row that leave the block's first wire alone run on one half and then on the other, and
// so on down, until a half stays in the cache. A stack of several rows is never that large.
void Stack::apply_in_block(std::span<const Op> ops, Complex* block, size_t block_qubits, Way way) {
  const size_t half = size_t{1} << (block_qubits - 1);
  while (!ops.empty()) {
    const auto next = [&](size_t k) -> const Op& {
      return ops[way == Way::forward ? k : ops.size() - 1 - k];
    };
    size_t count = 0;
    while (block_qubits > kCacheQubits && count < ops.size() && next(count).mask < half) ++count;
    if (block_qubits >= kCacheQubits) checkpoint();
    if (count > (block_qubits > kMaxCallQubits ? 0 : 1)) {
      const auto part = way == Way::forward ? ops.first(count) : ops.last(count);
      apply_in_block(part, block, block_qubits - 1, way);
      apply_in_block(part, block + half, block_qubits - 1, way);
    } else {
      apply_op(next(0), block, block_qubits, way);
      count = 1;
    }
    ops = way == Way::forward ? ops.subspan(count) : ops.first(ops.size() - count);
  }
}

void Stack::set_wires(const Gate& gate, size_t register_qubits) {
  wires_.resize(gate.bits.size());
  for (size_t k = 0; k < wires_.size(); ++k) wires_[k] = register_qubits - 1 - gate.bits[k];
}

// Each call takes a sine, which costs more than a narrow row. So neighbours that have the same
// angle, as the rows of one set of weights do, share a call.
void Stack::apply_by_angle(const Gate& gate, Complex* states, bool adjoint) {
  const Rows<const double> column = job_.angles[*gate.slot];
  const Rows<const double> angles{column[first_row_], column.stride};
  for (size_t row = 0; row < n_rows_;) {
    size_t end = row + 1;
    while (end < n_rows_ && *angles[end] == *angles[row]) ++end;
    size_t row_qubits = std::bit_width(end - row) - 1, count = 1;
    if (row_qubits == 0) {  // all the lone rows that follow go along
      while (row + count + 1 < n_rows_ && *angles[row + count] != *angles[row + count + 1]) ++count;
    }
    set_wires(gate, n_qubits_ + row_qubits);
    lightning_.apply(gate.method, {states + (row << n_qubits_), count, n_qubits_ + row_qubits},
                     wires_, adjoint, angles[row], angles.stride);
    row += count << row_qubits;
  }
}

void Stack::apply_op(const Op& op, Complex* block, size_t block_qubits, Way way) {
  const Gate& gate = *op.gate;
  const bool varies = varies_[&op - schedule_.ops.data()];
  kernels::Registers registers{block, varies ? n_rows_ : 1, varies ? n_qubits_ : block_qubits};
  bool adjoint = way != Way::forward;

  if (gate.method == Method::Multiplexed) {  // the first wire tells even registers from odd ones
    registers = {block, size_t{1} << (block_qubits - gate.bits[0]), gate.bits[0]};
    wires_.assign(1, registers.n_qubits - 1 - gate.bits[1]);
    return lightning_.apply(gate.method, registers, wires_, adjoint, doubles(gate.matrix.data()),
                            kMatrixDoubles);
  }
  if (varies && !op.is_run()) return apply_by_angle(gate, block, adjoint != gate.inverse);
  set_wires(gate, registers.n_qubits);

  if (op.is_run()) {
    const double* matrices = matrices_of(op);
    if (gate.nature == Gate::shear && way == Way::inverse) {  // which is its complex conjugate
      inverses_.assign(matrices, matrices + registers.count * kMatrixDoubles);
      for (size_t j = 1; j < inverses_.size(); j += 2) inverses_[j] = -inverses_[j];
      matrices = inverses_.data();
      adjoint = false;
    }
    lightning_.apply(Method::Matrix, registers, wires_, adjoint, matrices, kMatrixDoubles);
  } else if (gate.slot) {
    const Rows<const double> angles = job_.angles[*gate.slot];
    lightning_.apply(gate.method, registers, wires_, adjoint != gate.inverse, angles[first_row_],
                     angles.stride);
  } else {
    lightning_.apply(gate.method, registers, wires_, adjoint, doubles(gate.matrix.data()), 0);
  }
}

}  // namespace hqnn::engine
