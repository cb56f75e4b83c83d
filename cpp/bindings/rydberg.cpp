#include "src/rydberg.hpp"

#include <pybind11/complex.h>
#include <pybind11/stl.h>

#include <vector>

#include "arrays.hpp"
#include "run.hpp"

namespace hqnn::bindings {
namespace {

const Area rydberg([](py::module_& m) {
  m.def("rydberg_pure",
        [](const CArray<double>& energies, double coupling, const std::vector<double>& weights) {
          const RydbergSeries series{matrix_view(energies, "energies"), coupling, weights};
          const auto [_, rows, size] = series.energies;
          CArray<std::complex<double>> states({rows, size});
          const MatrixView<std::complex<double>> view{states.mutable_data(), rows, size};
          run([&] { evolve_pure(series, view); });
          return states;
        });
  m.def("rydberg_dephased",
        [](const CArray<double>& energies, double coupling, const std::vector<double>& weights,
           const CArray<double>& decay, std::size_t n_steps) {
          const RydbergSeries series{matrix_view(energies, "energies"), coupling, weights};
          const auto [_, rows, size] = series.energies;
          const auto decay_view = matrix_view(decay, "decay");
          CArray<double> states({rows, size, size});
          const MatrixView<double> view{states.mutable_data(), rows, size * size};
          run([&] { evolve_dephased(series, decay_view, n_steps, view); });
          return states;
        });
});

}  // namespace
}  // namespace hqnn::bindings
