#pragma once

#include <complex>
#include <span>

#include "hqnn/view.hpp"
#include "program.hpp"

namespace hqnn::engine {

using Complex = std::complex<double>;

/// Amplitudes outside Lightning, aligned for the vector kernels.
struct Buffer {
  explicit Buffer(std::size_t n_amplitudes);

  double* data;
  py::object array;  ///< owns `data`
};

/// Up to 2^row_qubits states in one Lightning register, whose last wires number the rows.
///
/// A gate on the circuit's own wires thus reaches every row in one call. Lightning offers no view
/// of its memory, so the amplitudes are copied out and back, only when needed.
class Stack {
 public:
  /// `scratch` has the size of this stack, and may be shared with others.
  Stack(const Program& program, std::size_t row_qubits, Buffer& scratch);

  /// How many numbers the per-row weights of `turn` and `add` hold: two for each row, repeated to
  /// fill the vector kernels.
  static std::size_t weight_count(std::size_t row_qubits);

  void clear();
  void load_ground_state();
  void load_identity_matrix();
  /// Rows start `stride` amplitudes apart; a stride of 0 repeats one state.
  void load(const Complex* states, std::size_t stride, std::size_t n_rows);
  void store(Complex* states, std::size_t stride, std::size_t n_rows);

  /// Applies a gate, with the same angles on every row.
  void apply(const Gate& gate, std::span<const double> angles, bool undo);
  /// Applies exp(i t word), with a t for each row, as cos t + i sin t * word: Lightning applies the
  /// word, and the two results are blended. Row r has the cosines and sines of (-t, t) at 2r.
  void turn(Word word, const double* cos, const double* sin, bool undo);
  /// Adds w * word |source>, with a w for each row: real, given as (w, w), or imaginary, as (-w,
  /// w).
  void add(Word word, Stack& source, const double* weights, bool imaginary);
  /// Re <this| i^quarter_turns word |ket> for each row.
  void overlap(Word word, int quarter_turns, const double* ket, double* values);
  const double* read();

 private:
  double* edit();
  void sync_register();
  void word_into_scratch(Word word);

  const Program& program_;
  std::size_t row_qubits_;
  std::size_t size_;  // in doubles
  py::object register_;
  Buffer buffer_;
  Buffer& scratch_;
  py::object get_state_, update_data_, reset_;
  bool in_register_ = true;
  bool in_buffer_ = false;
};

}  // namespace hqnn::engine
