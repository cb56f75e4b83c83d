// Random circuits, and their states from textbook matrices applied one amplitude at a time.
#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "../support.hpp"
#include "engine/run.hpp"

using hqnn::engine::Complex;
using hqnn::engine::Instruction;
using hqnn::engine::Word;
using Amplitudes = std::vector<Complex>;

constexpr Complex kI{0, 1};

inline Amplitudes rotation(char axis, double angle) {
  const double c = std::cos(angle / 2), s = std::sin(angle / 2);
  if (axis == 'X') return {c, -kI * s, -kI * s, c};
  if (axis == 'Y') return {c, -s, s, c};
  return {c - kI * s, 0, 0, c + kI * s};
}

inline Amplitudes controlled(const Amplitudes& u) {
  return {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, u[0], u[1], 0, 0, u[2], u[3]};
}

inline Amplitudes matrix_of(const Instruction& gate, double angle) {
  const std::string& name = gate.name;
  if (!gate.matrix.empty()) return gate.matrix;
  if (name == "CNOT") return controlled({0, 1, 1, 0});
  if (name == "CY") return controlled({0, -kI, kI, 0});
  if (name == "CZ") return controlled({1, 0, 0, -1});
  if (name == "PhaseShift") return {1, 0, 0, std::exp(kI * angle)};
  if (name == "ControlledPhaseShift") return controlled({1, 0, 0, std::exp(kI * angle)});
  if (name.starts_with("CR")) return controlled(rotation(name[2], angle));
  if (name.starts_with("R")) return rotation(name[1], angle);
  // What is left is exp(-i angle P / 2), for a word P of Xs or of Zs.
  const size_t side = size_t{1} << gate.wires.size();
  Amplitudes matrix(side * side);
  for (size_t i = 0; i < side; ++i) {
    const bool flips = name == "IsingXX";
    const double sign = !flips && std::popcount(i) % 2 == 1 ? -1 : 1;
    matrix[i * side + i] += std::cos(angle / 2);
    matrix[i * side + (flips ? side - 1 - i : i)] -= kI * sign * std::sin(angle / 2);
  }
  return matrix;
}

inline Amplitudes applied(const Amplitudes& matrix, const std::vector<size_t>& wires,
                          const Amplitudes& state) {
  const size_t n_qubits = std::countr_zero(state.size()), side = size_t{1} << wires.size();
  Amplitudes result(state.size());
  for (size_t i = 0; i < state.size(); ++i) {
    for (size_t column = 0; column < side; ++column) {
      size_t row = 0, j = i;
      for (size_t k = 0; k < wires.size(); ++k) {
        const size_t bit = n_qubits - 1 - wires[k];
        row = 2 * row + (i >> bit & 1);
        j = (j & ~(size_t{1} << bit)) | (column >> (wires.size() - 1 - k) & 1) << bit;
      }
      result[i] += matrix[row * side + column] * state[j];
    }
  }
  return result;
}

inline Amplitudes times_word(Word word, Amplitudes state) {
  const size_t n_qubits = std::countr_zero(state.size());
  const Amplitudes paulis[] = {{1, 0, 0, 1}, {0, 1, 1, 0}, {1, 0, 0, -1}, {0, -kI, kI, 0}};
  for (size_t bit = 0; bit < n_qubits; ++bit) {
    const size_t letter = (word.x >> bit & 1) + 2 * (word.z >> bit & 1);
    if (letter != 0) state = applied(paulis[letter], {n_qubits - 1 - bit}, state);
  }
  return state;
}

/// Each gate has its own slot. Even slots differ between rows, and odd ones are shared.
struct Circuit {
  Circuit(size_t n_qubits, size_t n_gates, size_t n_rows, bool mixed = false)
      : n_qubits(n_qubits), mixed(mixed), angles(random_matrix(n_rows, n_gates)) {
    const std::multimap<size_t, std::string> names = {
        {1, "RX"},      {1, "RY"},      {1, "RZ"},   {1, "PhaseShift"},
        {1, "Unitary"}, {1, "RY"},      {2, "CNOT"}, {2, "CZ"},
        {2, "CY"},      {2, "CRX"},     {2, "CRY"},  {2, "ControlledPhaseShift"},
        {2, "IsingXX"}, {2, "IsingZZ"}, {2, "CRZ"},  {3, "MultiRZ"}};
    const auto n_usable = std::distance(names.begin(), names.upper_bound(n_qubits));
    std::minstd_rand engine(n_qubits + n_gates);
    for (size_t slot = 0; slot < n_gates; ++slot) {
      const auto& [n_wires, name] = *std::next(names.begin(), engine() % n_usable);
      Instruction gate{name, std::vector<size_t>(n_qubits)};
      std::iota(gate.wires.begin(), gate.wires.end(), 0);
      std::shuffle(gate.wires.begin(), gate.wires.end(), engine);
      gate.wires.resize(n_wires);
      if (name == "Unitary") {
        gate.matrix = {0.6, 0.8 * kI, 0.8, -0.6 * kI};
      } else if (name != "CNOT" && name != "CY" && name != "CZ") {
        gate.slots = {slot};
        gate.inverse = engine() % 4 == 0;
      }
      gates.push_back(gate);
      if (mixed && slot % 3 == 0) {  // amplitude damping
        const size_t wire = engine() % (n_qubits / 2);
        gates.push_back({"Channel", {wire, wire + n_qubits / 2}, false, Amplitudes(16)});
        Amplitudes& m = gates.back().matrix;
        m[0] = 1, m[3] = 0.19, m[5] = m[10] = 0.9, m[15] = 0.81;
      }
      for (size_t row = 1; slot % 2 == 1 && row < n_rows; ++row)
        angles(row, slot) = angles(0, slot);
    }
  }

  [[nodiscard]] size_t length() const { return size_t{1} << n_qubits; }
  [[nodiscard]] hqnn::engine::Program program() const {
    return {n_qubits, mixed, angles.cols, gates};
  }

  [[nodiscard]] hqnn::engine::Job job() const {
    hqnn::engine::Job job;
    job.n_rows = angles.rows;
    for (size_t slot = 0; slot < angles.cols; ++slot) {
      job.angles.push_back({&angles(0, slot), slot % 4 == 1 ? 0 : angles.cols});
    }
    return job;
  }

  [[nodiscard]] Amplitudes state(size_t row, size_t moved_slot = 0, double step = 0) const {
    Amplitudes state(length());
    state[0] = 1;
    for (const Instruction& gate : gates) {
      const size_t slot = gate.slots.empty() ? 0 : gate.slots[0];
      const double angle = angles(row, slot) + (slot == moved_slot ? step : 0);
      state = applied(matrix_of(gate, gate.inverse ? -angle : angle), gate.wires, state);
    }
    return state;
  }

  [[nodiscard]] double expectation(Word word, const Amplitudes& state) const {
    const Amplitudes image = times_word(word, state);
    const size_t side = size_t{1} << n_qubits / 2;
    Complex sum = 0;
    for (size_t i = 0; i < length(); ++i) {
      if (!mixed) sum += std::conj(state[i]) * image[i];
      if (mixed && i / side == i % side) sum += image[i];
    }
    return sum.real();
  }

  /// A Z on the first wire, an X beside a Y, and a Z on every wire.
  [[nodiscard]] std::vector<Word> words() const {
    const size_t first = length() / 2, last = mixed ? size_t{1} << n_qubits / 2 : 1;
    return {{0, first}, {first | last, last}, {0, length() - last}};
  }

  size_t n_qubits;
  bool mixed;
  Matrix<> angles;
  std::vector<Instruction> gates;
};
