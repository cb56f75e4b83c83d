#pragma once

#include <complex>
#include <vector>

#include "hqnn/view.hpp"

namespace hqnn {

/// The Meyer-Wallach entanglement Q = 2 (1 - mean_k Tr rho_k^2) of each row, where rho_k is the
/// reduced state of qubit k: 0 for a product state, 1 if every qubit is maximally mixed.
///
/// A row holds the 2^n amplitudes of a pure state of n >= 1 qubits, in either qubit order and with
/// any norm. It takes O(n 2^n) time, and is read from memory once up to 18 qubits, twice up to 28.
/// Throws std::invalid_argument for any other width, and for a row that is zero or not finite.
[[nodiscard]] std::vector<double> meyer_wallach(MatrixView<const std::complex<double>> states);

}  // namespace hqnn
