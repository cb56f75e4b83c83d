// The build renames Lightning's namespace for each instruction set. See CMakeLists.txt here.
#include "lightning.hpp"

#include <Util.hpp>
using Pennylane::Util::exp2;  // or the loops find the C library's, and run three times slower

#if HQNN_VECTOR_BYTES == 64
#include <cpu_kernels/GateImplementationsAVX512.hpp>
#elif HQNN_VECTOR_BYTES == 32
#include <cpu_kernels/GateImplementationsAVX2.hpp>
#endif
// Not earlier: the vector kernels' headers compile only if they come first.
#include <GateIndices.cpp>
#include <cpu_kernels/GateImplementationsLM.hpp>

namespace hqnn::kernels {
namespace {

using std::size_t;
using Complex = std::complex<double>;
using Scalar = Pennylane::LightningQubit::Gates::GateImplementationsLM;
#if HQNN_VECTOR_BYTES == 64
using Fastest = Pennylane::LightningQubit::Gates::GateImplementationsAVX512;
#elif HQNN_VECTOR_BYTES == 32
using Fastest = Pennylane::LightningQubit::Gates::GateImplementationsAVX2;
#else
using Fastest = Scalar;
#endif

void apply(Method method, Registers registers, const std::vector<size_t>& wires, bool adjoint,
           const double* values, size_t stride) {
  const size_t n = registers.n_qubits;
  const auto state = [&](size_t r) { return registers.data + (r << n); };
  const auto fixed = [&](auto kernel) {
    for (size_t r = 0; r < registers.count; ++r) kernel(state(r), n, wires, adjoint);
  };
  const auto with_angle = [&](auto kernel) {
    for (size_t r = 0; r < registers.count; ++r) {
      kernel(state(r), n, wires, adjoint, values[r * stride]);
    }
  };
  const auto with_matrix = [&](auto kernel, size_t index_mask = ~size_t{0}) {
    for (size_t r = 0; r < registers.count; ++r) {
      const auto* matrix = reinterpret_cast<const Complex*>(values + (r & index_mask) * stride);
      kernel(state(r), n, matrix, wires, adjoint);
    }
  };

  switch (method) {
    case Method::Matrix:
      if (wires.size() == 1) return with_matrix(Fastest::applySingleQubitOp<double>);
      if (wires.size() == 2) return with_matrix(Scalar::applyTwoQubitOp<double>);
      return with_matrix(Scalar::applyMultiQubitOp<double>);
    case Method::Multiplexed:
      return with_matrix(Fastest::applySingleQubitOp<double>, 1);
    case Method::CNOT:
      return fixed(Fastest::applyCNOT<double>);
    case Method::CY:
      return fixed(Fastest::applyCY<double>);
    case Method::CZ:
      return fixed(Fastest::applyCZ<double>);
    case Method::SWAP:
      return fixed(Fastest::applySWAP<double>);
    case Method::Toffoli:
      return fixed(Scalar::applyToffoli<double>);
    case Method::CSWAP:
      return fixed(Scalar::applyCSWAP<double>);
    case Method::CRX:
      return with_angle(Fastest::applyCRX<double, double>);
    case Method::CRY:
      return with_angle(Fastest::applyCRY<double, double>);
    case Method::CRZ:
      return with_angle(Fastest::applyCRZ<double, double>);
    case Method::ControlledPhaseShift:
      return with_angle(Fastest::applyControlledPhaseShift<double, double>);
    case Method::IsingXX:
      return with_angle(Fastest::applyIsingXX<double, double>);
    case Method::IsingXY:
      return with_angle(Fastest::applyIsingXY<double, double>);
    case Method::IsingYY:
      return with_angle(Fastest::applyIsingYY<double, double>);
    case Method::IsingZZ:
      return with_angle(Fastest::applyIsingZZ<double, double>);
    case Method::MultiRZ:
      return with_angle(Scalar::applyMultiRZ<double, double>);
    case Method::SingleExcitation:
      return with_angle(Scalar::applySingleExcitation<double, double>);
    case Method::DoubleExcitation:
      return with_angle(Scalar::applyDoubleExcitation<double, double>);
  }
}

}  // namespace

const Lightning Lightning::HQNN_ISA = {kernels::apply};

}  // namespace hqnn::kernels
