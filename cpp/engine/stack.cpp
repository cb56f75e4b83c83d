#include "stack.hpp"

#include <pybind11/complex.h>
#include <pybind11/numpy.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "src/dispatch.hpp"
#include "src/kernels/amplitudes.hpp"

namespace hqnn::engine {
namespace {

// Below this many amplitudes, a second copy costs less than a NumPy view of the destination.
constexpr std::size_t kWorthAView = 2048;

const kernels::Amplitudes& kernel() { return kernels::active<kernels::Amplitudes>(); }

// pybind11's own call builds a tuple of the arguments, which costs as much as a narrow gate.
template <class... Handles>
void call(py::handle method, const Handles&... arguments) {
  const std::array<PyObject*, sizeof...(arguments)> pointers{arguments.ptr()...};
  PyObject* result = PyObject_Vectorcall(method.ptr(), pointers.data(), pointers.size(), nullptr);
  if (result == nullptr) throw py::error_already_set();
  Py_DECREF(result);
}

}  // namespace

Buffer::Buffer(std::size_t n_amplitudes) {
  constexpr std::size_t kAlignment = 64;
  py::array_t<Complex> owner(static_cast<py::ssize_t>(n_amplitudes + kAlignment / sizeof(Complex)));
  void* start = owner.mutable_data();
  auto space = static_cast<std::size_t>(owner.nbytes());
  data = static_cast<double*>(std::align(kAlignment, n_amplitudes * sizeof(Complex), start, space));
  array = py::array_t<Complex>(static_cast<py::ssize_t>(n_amplitudes),
                               reinterpret_cast<Complex*>(data), owner);
}

Stack::Stack(const Program& program, std::size_t row_qubits, Buffer& scratch)
    : program_(program),
      row_qubits_(row_qubits),
      size_(std::size_t{2} << (program.n_qubits + row_qubits)),
      register_(program.state_vector(program.n_qubits + row_qubits)),
      buffer_(size_ / 2),
      scratch_(scratch),
      get_state_(register_.attr("getState")),
      update_data_(register_.attr("updateData")),
      reset_(register_.attr("resetStateVector")) {}

std::size_t Stack::weight_count(std::size_t row_qubits) {
  return std::max(std::size_t{2} << row_qubits, kernels::kMinStackSize);
}

void Stack::clear() {
  std::fill_n(buffer_.data, size_, 0.0);
  in_buffer_ = true;
  in_register_ = false;
}

void Stack::load_ground_state() {
  if (row_qubits_ == 0) {
    call(reset_);
    in_register_ = true;
    in_buffer_ = false;
    return;
  }
  clear();
  std::fill_n(reinterpret_cast<Complex*>(buffer_.data), std::size_t{1} << row_qubits_, 1.0);
}

void Stack::load_identity_matrix() {
  clear();
  const std::size_t side = std::size_t{1} << program_.n_qubits / 2;
  for (std::size_t i = 0; i < side; ++i) {
    Complex* diagonal = reinterpret_cast<Complex*>(buffer_.data) + (i * (side + 1) << row_qubits_);
    std::fill_n(diagonal, std::size_t{1} << row_qubits_, 1.0);
  }
}

void Stack::load(const Complex* states, std::size_t stride, std::size_t n_rows) {
  clear();
  auto* stacked = reinterpret_cast<Complex*>(buffer_.data);
  const std::size_t length = std::size_t{1} << program_.n_qubits;
  for (std::size_t row = 0; row < n_rows; ++row) {
    for (std::size_t i = 0; i < length; ++i) {
      stacked[(i << row_qubits_) + row] = states[row * stride + i];
    }
  }
}

void Stack::store(Complex* states, std::size_t stride, std::size_t n_rows) {
  const std::size_t length = std::size_t{1} << program_.n_qubits;
  if (row_qubits_ == 0 && in_register_ && length >= kWorthAView) {
    return call(get_state_,
                py::array_t<Complex>(static_cast<py::ssize_t>(length), states, py::none()));
  }
  const auto* stacked = reinterpret_cast<const Complex*>(read());
  if (row_qubits_ == 0) {
    std::copy_n(stacked, length, states);
    return;
  }
  for (std::size_t row = 0; row < n_rows; ++row) {
    for (std::size_t i = 0; i < length; ++i) {
      states[row * stride + i] = stacked[(i << row_qubits_) + row];
    }
  }
}

void Stack::apply(const Gate& gate, std::span<const double> angles, bool undo) {
  sync_register();
  in_buffer_ = false;
  const py::bool_ inverse(gate.inverse != undo);
  if (!gate.matrix.is_none()) return call(gate.method, register_, gate.matrix, gate.wires, inverse);
  py::tuple parameters(gate.slots.size());
  for (std::size_t i = 0; i < gate.slots.size(); ++i) {
    PyTuple_SET_ITEM(parameters.ptr(), i, py::float_(angles[gate.slots[i]]).release().ptr());
  }
  call(gate.method, register_, gate.wires, inverse, parameters);
}

void Stack::turn(Word word, const double* cos, const double* sin, bool undo) {
  word_into_scratch(word);
  kernel().blend(edit(), scratch_.data, size_, cos, sin, undo ? -1 : 1, weight_count(row_qubits_),
                 true);
}

void Stack::add(Word word, Stack& source, const double* weights, bool imaginary) {
  const std::vector<double> ones(weight_count(row_qubits_), 1);
  source.word_into_scratch(word);
  kernel().blend(edit(), source.scratch_.data, size_, ones.data(), weights, 1, ones.size(),
                 imaginary);
}

// (word ket)[i] = (-i)^(number of Ys) (-1)^popcount(i & z) ket[i ^ x]. An odd power of i exchanges
// the real and imaginary parts, which is one more bit in both masks.
void Stack::overlap(Word word, int quarter_turns, const double* ket, double* values) {
  const auto phase = static_cast<unsigned>(quarter_turns - std::popcount(word.x & word.z)) % 4;
  const std::size_t shift = row_qubits_ + 1, n_rows = std::size_t{1} << row_qubits_;
  kernel().overlap(read(), ket, size_, 2 * n_rows, word.x << shift | phase % 2,
                   word.z << shift | phase % 2, values);
  if (phase == 1 || phase == 2) std::transform(values, values + n_rows, values, std::negate{});
}

const double* Stack::read() {
  if (!in_buffer_) call(get_state_, buffer_.array);
  in_buffer_ = true;
  return buffer_.data;
}

double* Stack::edit() {
  read();
  in_register_ = false;
  return buffer_.data;
}

void Stack::sync_register() {
  if (!in_register_) call(update_data_, buffer_.array);
  in_register_ = true;
}

void Stack::word_into_scratch(Word word) {
  read();
  sync_register();
  in_register_ = false;
  for (std::size_t bits = word.x | word.z; bits != 0; bits &= bits - 1) {
    const int bit = std::countr_zero(bits);
    const std::size_t letter = (word.x >> bit & 1) + 2 * (word.z >> bit & 1);
    call(program_.paulis[letter - 1], register_, py::make_tuple(program_.n_qubits - 1 - bit),
         py::bool_(false), py::tuple());
  }
  call(get_state_, scratch_.array);
}

}  // namespace hqnn::engine
