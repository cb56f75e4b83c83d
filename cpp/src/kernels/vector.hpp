// The vector type of the instruction set being compiled.
//
// Files in this folder use no templates of the standard library or of Eigen, and keep all but their
// table in an anonymous namespace: the linker keeps one copy of a shared inline function, and might
// hand the AVX-512 copy to a CPU without it.
#pragma once

#include <cstddef>

namespace hqnn::kernels {
namespace {

using std::size_t;
using Vector = double __attribute__((vector_size(HQNN_VECTOR_BYTES)));
constexpr size_t kLanes = HQNN_VECTOR_BYTES / sizeof(double);

inline Vector load(const double* source) {
  Vector value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

inline void store(double* target, Vector value) { __builtin_memcpy(target, &value, sizeof value); }

inline double sum_of_lanes(Vector value) {
  double sum = 0;
  for (size_t lane = 0; lane < kLanes; ++lane) sum += value[lane];
  return sum;
}

}  // namespace
}  // namespace hqnn::kernels
