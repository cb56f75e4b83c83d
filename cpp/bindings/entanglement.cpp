#include "hqnn/entanglement.hpp"

#include "arrays.hpp"
#include "run.hpp"

namespace hqnn::bindings {
namespace {

const Area entanglement([](py::module_& m) {
  m.def(
      "meyer_wallach",
      [](const CArray<std::complex<double>>& states) {
        const auto view = matrix_view(states, "states");
        using Values = std::vector<double>;
        auto* values = new Values(run([&] { return meyer_wallach(view); }));
        const py::capsule owner(values, [](void* held) { delete static_cast<Values*>(held); });
        return CArray<double>(values->size(), values->data(), owner);
      },
      py::arg("states").noconvert());
});

}  // namespace
}  // namespace hqnn::bindings
