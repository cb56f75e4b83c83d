// A few rows of a job, whose states lie end to end. To Lightning they are also one register, whose
// first wires number the rows, so a gate that is the same for all of them takes one call.
#pragma once

#include "schedule.hpp"

namespace hqnn::engine {

enum class Way { forward, adjoint, inverse };

class Stack {
 public:
  /// States have `n_qubits` of at least 2. Arrays of them have room for `capacity`, a power of two.
  Stack(const Schedule& schedule, const Job& job, size_t n_qubits, size_t capacity);

  /// The memory that the constructor takes.
  static size_t bytes(const Schedule& schedule, size_t capacity);

  /// Moves on to other rows, and works out their matrices.
  void select(size_t first_row, size_t n_rows);

  [[nodiscard]] Shape shape() const { return {size_t{2} << n_qubits_, n_rows_, height_}; }

  /// The product states that the loaded runs make.
  void load_product(Complex* states) const;
  /// With any `way` but forward, the last op comes first.
  void apply(std::span<const Op> ops, Complex* states, Way way);

  /// The X, Y and Z parts of a slope's generator: those of row r are at data[r * stride], a line
  /// of the table apart.
  [[nodiscard]] Rows<const double> axis(const Slope& slope) const {
    return {axes_.get() + 3 * slope.factor * height_, varies_[slope.op] ? 1u : 0u};
  }

 private:
  [[nodiscard]] bool differs(const double* column, size_t stride) const;
  [[nodiscard]] double* matrices_of(const Op& op) const {
    return matrices_.get() + op.run * height_ * kernels::kMatrixDoubles;
  }
  void apply_in_block(std::span<const Op> ops, Complex* block, size_t block_qubits, Way way);
  void set_wires(const Gate& gate, size_t register_qubits);
  void apply_by_angle(const Gate& gate, Complex* states, bool adjoint);
  void apply_op(const Op& op, Complex* block, size_t block_qubits, Way way);

  const Schedule& schedule_;
  const Job& job_;
  const kernels::Lightning& lightning_;
  const size_t n_qubits_, height_;
  const bool has_axes_;
  size_t first_row_ = 0, n_rows_ = 0;
  std::vector<char> varies_;  // whether each op differs between the selected rows
  std::unique_ptr<double[]> matrices_, axes_;
  std::vector<double> inverses_;
  std::vector<size_t> wires_;
};

}  // namespace hqnn::engine
