#include <pybind11/stl.h>

#include <vector>

#include "arrays.hpp"
#include "hqnn/isa.hpp"

namespace hqnn::bindings {
namespace {

auto& areas() {
  static std::vector<void (*)(py::module_&)> all;
  return all;
}

}  // namespace

Area::Area(void (*bind)(py::module_&)) { areas().push_back(bind); }

}  // namespace hqnn::bindings

PYBIND11_MODULE(_core, m) {
  m.def("usable_instruction_sets", &hqnn::usable_instruction_sets);
  m.def("instruction_set", &hqnn::instruction_set);
  m.def("set_instruction_set", &hqnn::set_instruction_set, pybind11::arg("name"));
  for (const auto bind : hqnn::bindings::areas()) bind(m);
}
