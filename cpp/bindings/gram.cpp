#include "hqnn/gram.hpp"

#include <pybind11/stl.h>

#include <optional>

#include "arrays.hpp"
#include "run.hpp"
#include "src/centring.hpp"

namespace hqnn::bindings {
namespace {

using States = CArray<std::complex<double>>;

MatrixView<double> writable_matrix(OutArray<double>& kernel) {
  require(kernel.ndim() == 2, "kernel must be a matrix");
  return {writable_data(kernel), extent(kernel, 0), extent(kernel, 1)};
}

const Area gram([](py::module_& m) {
  m.def(
      "add_gram",
      [](OutArray<double> kernel, const CArray<double>& left,
         const std::optional<CArray<double>>& right, double weight) {
        const auto target = writable_matrix(kernel);
        const auto left_view = matrix_view(left, "left");
        const auto right_view = right ? matrix_view(*right, "right") : left_view;
        run([&] { add_gram(target, left_view, right_view, weight); });
      },
      py::arg("kernel").noconvert(), py::arg("left"), py::arg("right") = py::none(),
      py::arg("weight") = 1.0);
  m.def(
      "fidelities",
      [](OutArray<double> kernel, const States& left, const std::optional<States>& right) {
        const auto target = writable_matrix(kernel);
        const auto left_view = matrix_view(left, "left");
        const auto right_view = right ? matrix_view(*right, "right") : left_view;
        run([&] { fidelities(target, left_view, right_view); });
      },
      py::arg("kernel").noconvert(), py::arg("left"), py::arg("right") = py::none());
  m.def("centred_products", [](const CArray<double>& kernel, const CArray<double>& vector) {
    const auto view = matrix_view(kernel, "kernel");
    const std::span weights(vector.data(), vector.size());
    require(view.rows > 0 && view.rows == view.cols && view.rows == weights.size(),
            "kernel must be square, with a row for each entry of the vector");
    const auto products = run([&] { return centred_products(view, weights); });
    return std::tuple(products.with_vector, products.with_itself, products.largest);
  });
});

}  // namespace
}  // namespace hqnn::bindings
