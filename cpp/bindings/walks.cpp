#include "hqnn/walks.hpp"

#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include <tuple>
#include <utility>

#include "arrays.hpp"
#include "run.hpp"

namespace hqnn::bindings {
namespace {

using std::size_t;
using Numbers = std::vector<double>;
using Word = std::vector<std::pair<size_t, char>>;

std::vector<PauliWord> words_of(const std::vector<Word>& given) {
  std::vector<PauliWord> words(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    for (const auto& [wire, letter] : given[i]) words[i].push_back({wire, letter});
  }
  return words;
}

/// A circuit with its observable, and the array that it views.
struct Walker {
  Walker(size_t n_wires,
         const std::vector<std::tuple<WalkGate::Kind, std::vector<Word>, size_t>>& gates,
         const std::vector<std::tuple<Numbers, Numbers, double>>& laws, CArray<double> inputs,
         std::vector<Numbers> dampings, const std::vector<Word>& words, Numbers coefficients,
         std::vector<size_t> projected, bool are_separate)
      : held(std::move(inputs)),
        circuit{n_wires, {}, {}, matrix_view(held, "inputs"), std::move(dampings)},
        observable{words_of(words), std::move(coefficients), std::move(projected), are_separate} {
    for (const auto& [kind, own, source] : gates) {
      circuit.gates.push_back({kind, words_of(own), source});
    }
    for (const auto& [angles, chances, slope] : laws)
      circuit.laws.push_back({angles, chances, slope});
  }

  CArray<double> held;
  WalkCircuit circuit;
  WalkObservable observable;
};

std::pair<std::vector<Word>, bool> closure_of(const std::vector<Word>& generators, size_t n_wires,
                                              size_t max_dimension) {
  const PauliClosure closure =
      run([&] { return lie_closure(words_of(generators), n_wires, max_dimension); });
  std::vector<Word> basis(closure.basis.size());
  for (size_t i = 0; i < basis.size(); ++i) {
    for (const auto& [wire, letter] : closure.basis[i]) basis[i].emplace_back(wire, letter);
  }
  return {basis, closure.is_complete};
}

const Area walks([](py::module_& m) {
  using namespace py::literals;
  py::native_enum<WalkGate::Kind>(m, "WalkGate", "enum.IntEnum")
      .value("CNOT", WalkGate::cnot)
      .value("CZ", WalkGate::cz)
      .value("ROTATION", WalkGate::rotation)
      .value("INPUT", WalkGate::input)
      .value("NOISE", WalkGate::noise)
      .value("PREPARED", WalkGate::prepared)
      .finalize();
  py::class_<WalkResult>(m, "WalkResult")
      .def_readonly("n_walks", &WalkResult::n_walks)
      .def_readonly("mean_square", &WalkResult::mean_square)
      .def_readonly("mean_square_error", &WalkResult::mean_square_error)
      .def_readonly("variances", &WalkResult::variances)
      .def_readonly("in_reach", &WalkResult::in_reach)
      .def_readonly("total_variance", &WalkResult::total_variance)
      .def_readonly("total_variance_error", &WalkResult::total_variance_error)
      .def_readonly("total_variance_bound", &WalkResult::total_variance_bound);
  py::class_<Walker>(m, "Walker")
      .def(py::init<size_t, std::vector<std::tuple<WalkGate::Kind, std::vector<Word>, size_t>>,
                    std::vector<std::tuple<Numbers, Numbers, double>>, CArray<double>,
                    std::vector<Numbers>, std::vector<Word>, Numbers, std::vector<size_t>, bool>(),
           "n_wires"_a, "gates"_a, "laws"_a, "inputs"_a, "dampings"_a, "words"_a, "coefficients"_a,
           "projected"_a, "are_separate"_a)
      .def("interfering_gate",
           [](const Walker& own) {
             return run([&] { return interfering_gate(own.circuit, own.observable); });
           })
      .def(
          "walk",
          [](const Walker& own, size_t n_walks, std::uint64_t seed) {
            return run([&] { return pauli_walks(own.circuit, own.observable, {n_walks, seed}); });
          },
          "n_walks"_a, "seed"_a);
  m.def("lie_closure", &closure_of, "generators"_a, "n_wires"_a, "max_dimension"_a);
});

}  // namespace
}  // namespace hqnn::bindings
