// The inputs and sizes that the library and its rivals share.
#pragma once

#include <benchmark/benchmark.h>

#include <complex>
#include <functional>
#include <hqnn/hqnn.hpp>
#include <numeric>
#include <random>
#include <string>

using benchmark::State;
using std::size_t;

inline std::vector<double> random_values(size_t count) {
  std::mt19937_64 engine(0);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<double> values(count);
  for (double& value : values) value = uniform(engine);
  return values;
}

inline double sum(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end());
}

/// Times `call`, and reports `answer` of its result, so that two ways can be compared.
template <class Call, class Answer = std::identity>
void measure(State& state, Call call, Answer answer = {}) {
  state.counters["answer"] = answer(call());
  for (auto _ : state) {
    call();
    benchmark::ClobberMemory();
  }
}

/// The same for a call that writes to `result`, whose sum is the answer.
template <class Call>
void measure_filling(State& state, const std::vector<double>& result, Call call) {
  measure(state, [&] { return call(), std::cref(result); }, sum);
}

/// Random rows in two classes, of the shape in the benchmark's second and third argument.
struct Samples {
  explicit Samples(const State& state) : rows(state.range(1)), cols(state.range(2)) {
    for (size_t row = 0; row < rows; row += 2) labels[row] = 1;
  }
  [[nodiscard]] hqnn::MatrixView<const double> view() const { return {values.data(), rows, cols}; }

  size_t rows, cols;
  std::vector<double> values = random_values(rows * cols);
  std::vector<std::int8_t> labels = std::vector<std::int8_t>(rows);
};

/// Random states, as many as the second argument says and of as many qubits as the third.
struct States {
  explicit States(const State& state) : rows(state.range(1)), cols(size_t{1} << state.range(2)) {}
  [[nodiscard]] hqnn::MatrixView<const std::complex<double>> view() const {
    return {reinterpret_cast<const std::complex<double>*>(parts.data()), rows, cols};
  }

  size_t rows, cols;
  std::vector<double> parts = random_values(2 * rows * cols);
};

/// Registers one way to do a kernel's job at each of its sizes, on one thread and on all.
void add(const std::string& kernel, const std::string& way, void (*run)(State&));
void add_rivals();
