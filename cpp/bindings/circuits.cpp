#include <pybind11/complex.h>
#include <pybind11/stl.h>

#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>

#include "arrays.hpp"
#include "engine/run.hpp"
#include "run.hpp"

namespace hqnn::bindings {
namespace {

using engine::Complex;
using engine::expect;
using std::size_t;
using Indices = std::vector<size_t>;
using Pairs = std::vector<std::pair<size_t, size_t>>;
template <class T>
using Optional = std::optional<CArray<T>>;
template <class T>
using Result = std::optional<OutArray<T>>;
using GateFields = std::tuple<std::string, Indices, bool, Optional<Complex>, Indices>;

// Asking the system for its free memory would cost more than a small job does.
constexpr size_t kBytesWorthACheck = size_t{1} << 28;

size_t product(size_t a, size_t b) {
  size_t result = 0;
  expect(!__builtin_mul_overflow(a, b, &result), "size");
  return result;
}

engine::Program make_program(size_t n_qubits, bool mixed, size_t n_slots,
                             const std::vector<GateFields>& gates) {
  std::vector<engine::Instruction> circuit;
  for (const auto& [name, wires, inverse, matrix, slots] : gates) {
    circuit.push_back({name, wires, inverse, {}, slots});
    if (matrix) circuit.back().matrix.assign(matrix->data(), matrix->data() + matrix->size());
  }
  return {n_qubits, mixed, n_slots, circuit};
}

template <class T>
engine::Rows<const T> input(const CArray<T>& array, size_t n_rows, size_t width) {
  const size_t height = extent(array, 0);
  expect((height == n_rows || height == 1) &&
             static_cast<size_t>(array.size()) == product(height, width),
         "shape of an input");
  return {array.data(), height == 1 ? 0 : width};
}

template <class T>
engine::Rows<const T> input(const Optional<T>& array, size_t n_rows, size_t width) {
  return array ? input(*array, n_rows, width) : engine::Rows<const T>{};
}

template <class T>
engine::Rows<T> output(Result<T>& array, size_t n_rows, size_t width) {
  if (!array) return {};
  expect(static_cast<size_t>(array->size()) == product(n_rows, width), "shape of a result");
  return {writable_data(*array), width};
}

std::shared_ptr<engine::Buffer> run_program(
    const engine::Program& program, size_t n_rows, const std::vector<CArray<double>>& tables,
    const CArray<std::int64_t>& columns, const Optional<Complex>& initial,
    const py::object& threads_that_fit, const std::optional<Pairs>& words, Result<Complex> states,
    Result<double> values, const Optional<double>& seeds, const Optional<Complex>& bras,
    const Optional<std::int64_t>& targets, Result<double> jacobian, Result<Complex> initial_bras,
    Result<Complex> tangents, bool saves, const engine::Buffer* saved, const py::object& progress) {
  const size_t length = size_t{1} << program.n_qubits;
  engine::Job job;
  job.n_rows = n_rows;
  std::vector<engine::Rows<const double>> table_rows;
  for (const auto& table : tables) table_rows.push_back(input(table, n_rows, extent(table, 1)));
  expect(columns.ndim() == 2 && columns.shape(1) == 2, "shape of the columns");
  for (py::ssize_t slot = 0; slot < columns.shape(0); ++slot) {
    const size_t table = columns.data()[2 * slot], column = columns.data()[2 * slot + 1];
    expect(table < tables.size() && column < extent(tables[table], 1), "column");
    job.angles.push_back({table_rows[table].data + column, table_rows[table].stride});
  }
  if (words) {
    job.words.emplace();
    for (const auto& [x, z] : *words) job.words->push_back({x, z});
  }
  const size_t n_words = words ? job.words->size() : 0;
  job.initial = input(initial, n_rows, length);
  job.states = output(states, n_rows, length);
  job.values = output(values, n_rows, n_words);
  if (targets) job.targets.assign(targets->data(), targets->data() + targets->size());
  if (tangents) job.n_targets = extent(*tangents, 0);
  if (jacobian) job.n_seeds = extent(*jacobian, 1), job.n_targets = extent(*jacobian, 2);
  job.tangents = output(tangents, n_rows, product(job.n_targets, length)).data;
  job.seeds = input(seeds, n_rows, product(job.n_seeds, n_words));
  job.bras = input(bras, n_rows, product(job.n_seeds, length));
  job.jacobian = output(jacobian, n_rows, product(job.n_seeds, job.n_targets));
  job.initial_bras = output(initial_bras, n_rows, product(job.n_seeds, length));
  job.saves = saves;
  job.saved = saved;

  const auto fit = [&](size_t bytes, size_t n_threads) {
    if (threads_that_fit.is_none() || bytes < kBytesWorthACheck / n_threads) return n_threads;
    const py::gil_scoped_acquire locked;
    return threads_that_fit(bytes).cast<size_t>();
  };
  return run([&] { return engine::run(program, job, fit); }, progress);
}

const Area area([](py::module_& m) {
  using namespace py::literals;
  const auto none = py::none();
  py::class_<engine::Buffer, std::shared_ptr<engine::Buffer>>(m, "SavedStates");
  py::class_<engine::Program>(m, "Program")
      .def(py::init(&make_program), "n_qubits"_a, "mixed"_a, "n_slots"_a, "gates"_a)
      .def("along", &engine::Program::along, "slots"_a)
      .def("run", &run_program, "n_rows"_a, "tables"_a, "columns"_a, "initial"_a,
           "threads_that_fit"_a = none, py::kw_only(), "words"_a = none,
           "states"_a.noconvert() = none, "values"_a.noconvert() = none, "seeds"_a = none,
           "bras"_a = none, "targets"_a = none, "jacobian"_a.noconvert() = none,
           "initial_bras"_a.noconvert() = none, "tangents"_a.noconvert() = none, "saves"_a = false,
           "saved"_a = none, "progress"_a = none);
});

}  // namespace
}  // namespace hqnn::bindings
