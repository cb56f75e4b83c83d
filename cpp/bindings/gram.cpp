#include "hqnn/gram.hpp"

#include <pybind11/stl.h>

#include <optional>

#include "arrays.hpp"
#include "run.hpp"

namespace hqnn::bindings {
namespace {

const Area gram([](py::module_& m) {
  m.def(
      "add_gram",
      [](CArray<double> kernel, const CArray<double>& left,
         const std::optional<CArray<double>>& right, double weight) {
        const auto shape = matrix_view(kernel, "kernel");
        const MatrixView<double> target{kernel.mutable_data(), shape.rows, shape.cols};
        const auto left_view = matrix_view(left, "left");
        const auto right_view = right ? matrix_view(*right, "right") : left_view;
        run([&] { add_gram(target, left_view, right_view, weight); });
      },
      // A converted kernel would be a copy, and the update would be lost with it.
      py::arg("kernel").noconvert(), py::arg("left"), py::arg("right") = py::none(),
      py::arg("weight") = 1.0);
});

}  // namespace
}  // namespace hqnn::bindings
