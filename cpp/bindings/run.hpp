#pragma once

#include <pybind11/pybind11.h>

#include "hqnn/threads.hpp"

namespace hqnn::bindings {

namespace py = pybind11;

/// Returns `call()`, which runs without the GIL and so must touch no Python object.
///
/// Ctrl-C stops it at its next poll of the ProgressHook, which parallel_for makes between tasks.
/// Unless `progress` is None, it is called there with the finished share, from 0 to 1.
template <class Call>
auto run(Call&& call, py::handle progress = Py_None) {
  const ProgressHook hook([progress](double share) {
    const py::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (!progress.is_none()) progress(share);
  });
  const py::gil_scoped_release unlocked;
  return call();
}

}  // namespace hqnn::bindings
