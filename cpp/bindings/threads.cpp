#include "hqnn/threads.hpp"

#include "arrays.hpp"

namespace hqnn::bindings {
namespace {

const Area threads([](py::module_& m) {
  m.def("thread_count", &thread_count);
  m.def("set_thread_count", &set_thread_count, py::arg("count"));
  m.def("set_local_thread_count", &set_local_thread_count, py::arg("count"));
});

}  // namespace
}  // namespace hqnn::bindings
