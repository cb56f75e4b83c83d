#include "hqnn/inert.hpp"

#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include <utility>

#include "arrays.hpp"
#include "run.hpp"

namespace hqnn::bindings {
namespace {

const Area inert([](py::module_& m) {
  py::native_enum<Content>(m, "Content", "enum.IntEnum")
      .value("NONE", Content::none)
      .value("DIAGONAL", Content::diagonal)
      .value("ANY", Content::any)
      .finalize();
  py::native_enum<GateKind>(m, "GateKind", "enum.IntEnum")
      .value("MIXING", GateKind::mixing)
      .value("DIAGONAL", GateKind::diagonal)
      .value("CNOT", GateKind::cnot)
      .value("MEASUREMENT", GateKind::measurement)
      .finalize();
  m.def(
      "inert_gates",
      [](std::vector<std::pair<GateKind, std::vector<std::size_t>>> pairs,
         const std::vector<Content>& measured) {
        std::vector<Gate> gates;
        for (auto& [kind, wires] : pairs) gates.push_back({kind, std::move(wires)});
        return run([&] { return inert_gates(gates, measured); });
      },
      py::arg("gates"), py::arg("measured"));
});

}  // namespace
}  // namespace hqnn::bindings
