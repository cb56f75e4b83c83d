#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <stdexcept>
#include <string>

#include "hqnn/view.hpp"

namespace hqnn::bindings {

namespace py = pybind11;

inline constexpr int kAligned = py::detail::npy_api::NPY_ARRAY_ALIGNED_;

/// An argument to read, which is copied if it lies in another order or at an odd address.
template <class T>
using CArray = py::array_t<T, py::array::c_style | kAligned>;

/// An argument to write to. Bind it with `noconvert`, since a result in a copy would be lost.
template <class T>
using OutArray = py::array_t<T, py::array::c_style>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

inline std::size_t extent(const py::array& array, py::ssize_t axis) {
  return static_cast<std::size_t>(array.shape(axis));
}

template <class T>
T* writable_data(OutArray<T>& array) {
  require(array.flags() & kAligned, "a result must be aligned in memory");
  return array.mutable_data();
}

template <class T>
MatrixView<const T> matrix_view(const CArray<T>& array, const std::string& name) {
  if (array.ndim() != 2) throw std::invalid_argument(name + " must be a matrix");
  return {array.data(), extent(array, 0), extent(array, 1)};
}

/// Declare one at namespace scope to add a file's functions to the module.
struct Area {
  explicit Area(void (*bind)(py::module_&));
};

}  // namespace hqnn::bindings
