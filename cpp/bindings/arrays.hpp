#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <stdexcept>
#include <string>

#include "hqnn/view.hpp"

namespace hqnn::bindings {

namespace py = pybind11;

template <class T>
using CArray = py::array_t<T, py::array::c_style>;

template <class T>
MatrixView<const T> matrix_view(const CArray<T>& array, const std::string& name) {
  if (array.ndim() != 2) throw std::invalid_argument(name + " must be a matrix");
  return {array.data(), static_cast<std::size_t>(array.shape(0)),
          static_cast<std::size_t>(array.shape(1))};
}

/// Declare one at namespace scope to add a file's functions to the module.
struct Area {
  explicit Area(void (*bind)(py::module_&));
};

}  // namespace hqnn::bindings
