#include <pybind11/complex.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "arrays.hpp"
#include "engine/run.hpp"

namespace hqnn::bindings {
namespace {

using engine::Complex;
using std::size_t;
using Indices = std::vector<size_t>;
using Pairs = std::vector<std::pair<size_t, size_t>>;
using TermFields = std::tuple<size_t, double, size_t, size_t>;
using GateFields = std::tuple<py::str, Indices, bool, py::object, Indices, Indices>;
template <class T>
using Optional = std::optional<CArray<T>>;
template <class T>
using Result = std::optional<OutArray<T>>;

// Lightning checks no wire, and the kernels no index, so a mistake would corrupt memory.
void expect(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(std::string("inconsistent circuit: ") + what);
}

bool all_below(const Indices& indices, size_t limit) {
  return std::ranges::all_of(indices, [&](size_t index) { return index < limit; });
}

engine::Word word(const engine::Program& program, size_t x, size_t z) {
  expect((x | z) >> program.n_qubits == 0, "Pauli word");
  return {x, z};
}

size_t product(size_t a, size_t b) {
  size_t result = 0;
  expect(!__builtin_mul_overflow(a, b, &result), "size");
  return result;
}

bool is_matrix_on(py::handle matrix, size_t n_wires) {
  const size_t side = size_t{1} << n_wires;
  return n_wires > 0 && py::isinstance<CArray<Complex>>(matrix) &&
         std::cmp_equal(matrix.cast<py::array>().size(), product(side, side));
}

std::vector<engine::Gate> gates_of(const engine::Program& program,
                                   const std::vector<GateFields>& fields) {
  std::vector<engine::Gate> gates;
  for (const auto& [method, wires, inverse, matrix, slots, terms] : fields) {
    const bool distinct = std::set(wires.begin(), wires.end()).size() == wires.size();
    expect(distinct && all_below(wires, program.n_qubits), "wires");
    expect(matrix.is_none() || is_matrix_on(matrix, wires.size()), "matrix");
    expect(all_below(slots, program.n_slots) && all_below(terms, program.terms.size()), "slots");
    size_t bits = 0;
    for (const size_t wire : wires) bits |= size_t{1} << (program.n_qubits - 1 - wire);
    gates.push_back({program.state_vector.attr(method), py::tuple(py::cast(wires)), bits, inverse,
                     matrix, slots, terms});
  }
  return gates;
}

engine::Program make_program(const py::object& state_vector, size_t n_qubits, bool mixed,
                             size_t n_slots, const std::vector<TermFields>& terms,
                             const std::vector<GateFields>& gates,
                             const std::vector<Indices>& stages) {
  expect(n_qubits <= 40, "qubit count");
  engine::Program program;
  program.state_vector = state_vector;
  program.paulis = {state_vector.attr("PauliX"), state_vector.attr("PauliZ"),
                    state_vector.attr("PauliY")};
  program.n_qubits = n_qubits;
  program.mixed = mixed;
  program.n_slots = n_slots;
  for (const auto& [slot, coefficient, x, z] : terms) {
    expect(slot < n_slots, "term");
    program.terms.push_back({slot, coefficient, word(program, x, z)});
  }
  program.gates = gates_of(program, gates);
  for (const auto& stage : stages) {
    expect(all_below(stage, gates.size()), "stages");
    auto& own = program.stages.emplace_back();
    for (const size_t gate : stage) own.push_back(program.gates[gate]);
  }
  return program;
}

template <class T>
engine::Rows<const T> input(const Optional<T>& array, size_t n_rows, size_t width) {
  if (!array) return {};
  const size_t height = extent(*array, 0);
  expect((height == n_rows || height == 1) &&
             static_cast<size_t>(array->size()) == product(height, width),
         "shape of an input");
  return {array->data(), height == 1 ? 0 : width};
}

template <class T>
engine::Rows<T> output(Result<T>& array, size_t n_rows, size_t width) {
  if (!array) return {};
  expect(static_cast<size_t>(array->size()) == product(n_rows, width), "shape of a result");
  return {writable_data(*array), width};
}

void run(const engine::Program& program, size_t n_rows, size_t period,
         const std::vector<CArray<double>>& tables, const Pairs& columns,
         const Optional<Complex>& initial, const Pairs& words, Result<Complex> states,
         Result<double> values, const Optional<double>& seeds, const Optional<Complex>& bras,
         const std::vector<std::ptrdiff_t>& targets, Result<double> jacobian,
         Result<Complex> initial_bras, Result<Complex> tangents) {
  const size_t length = size_t{1} << program.n_qubits;
  expect(columns.size() == program.n_slots && period > 0, "angles");
  engine::Job job;
  job.n_rows = n_rows;
  job.period = std::min(period, n_rows);
  for (const auto& [table, column] : columns) {
    expect(table < tables.size() && column < extent(tables[table], 1), "column");
    const auto rows = input<double>(tables[table], n_rows, extent(tables[table], 1));
    job.angles.push_back({rows.data + column, rows.stride});
  }
  for (const auto& [x, z] : words) job.words.push_back(word(program, x, z));
  job.initial = input(initial, n_rows, length);
  job.states = output(states, n_rows, length);
  job.values = output(values, n_rows, words.size());
  if (jacobian || tangents) {
    job.n_targets = jacobian ? extent(*jacobian, 2) : extent(*tangents, 1);
    const auto fits = [&](std::ptrdiff_t target) { return std::cmp_less(target, job.n_targets); };
    expect(targets.size() == program.n_slots && std::ranges::all_of(targets, fits), "targets");
    job.targets = targets;
    job.tangents = output(tangents, n_rows, product(job.n_targets, length));
  }
  if (jacobian) {
    expect(seeds.has_value() != bras.has_value() && !tangents, "either seeds or bras");
    job.n_seeds = extent(*jacobian, 1);
    job.seeds = input(seeds, n_rows, product(job.n_seeds, words.size()));
    job.bras = input(bras, n_rows, product(job.n_seeds, length));
    job.jacobian = output(jacobian, n_rows, product(job.n_seeds, job.n_targets));
    job.initial_bras = output(initial_bras, n_rows, product(job.n_seeds, length));
  }
  engine::run(program, job);
}

const Area area([](py::module_& m) {
  using namespace py::literals;
  py::class_<engine::Program>(m, "Program")
      .def(py::init(&make_program), "state_vector"_a, "n_qubits"_a, "mixed"_a, "n_slots"_a,
           "terms"_a, "gates"_a, "stages"_a)
      .def("run", &run, "n_rows"_a, "period"_a, "tables"_a, "columns"_a, "initial"_a, py::kw_only(),
           "words"_a = Pairs(), "states"_a.noconvert() = py::none(),
           "values"_a.noconvert() = py::none(), "seeds"_a = py::none(), "bras"_a = py::none(),
           "targets"_a = py::tuple(), "jacobian"_a.noconvert() = py::none(),
           "initial_bras"_a.noconvert() = py::none(), "tangents"_a.noconvert() = py::none());
});

}  // namespace
}  // namespace hqnn::bindings
