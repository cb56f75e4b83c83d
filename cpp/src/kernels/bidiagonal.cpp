#include "bidiagonal.hpp"

#include "vector.hpp"

namespace hqnn::kernels {
namespace {

template <size_t Rows>
inline void reflect_together(BidiagonalStep step, double* __restrict rows) {
  const size_t stride = step.stride, next = step.column + 1, first = next / kLanes * kLanes;
  double lefts[Rows], rights[Rows], nexts[Rows];
  for (size_t i = 0; i < Rows; ++i) lefts[i] = rows[i * stride + step.column];
  const auto after_left = [&](size_t i, size_t k) {
    return load(rows + i * stride + k) - lefts[i] * load(step.left + k);
  };

  Vector sums[Rows] = {};
  for (size_t k = first; k < stride; k += kLanes) {
    for (size_t i = 0; i < Rows; ++i) sums[i] += after_left(i, k) * load(step.right + k);
  }
  for (size_t i = 0; i < Rows; ++i) {
    rights[i] = sum_of_lanes(sums[i]);
    nexts[i] = rows[i * stride + next] - lefts[i] * step.left[next] - rights[i] * step.right[next];
  }
  for (size_t k = first; k < stride; k += kLanes) {
    Vector products = load(step.products + k);
    for (size_t i = 0; i < Rows; ++i) {
      const Vector value = after_left(i, k) - rights[i] * load(step.right + k);
      store(rows + i * stride + k, value);
      products += nexts[i] * value;
    }
    store(step.products + k, products);
  }
}

void reflect(const BidiagonalStep& step, double* rows, size_t count) {
  size_t i = 0;
  for (; i + 4 <= count; i += 4) reflect_together<4>(step, rows + i * step.stride);
  for (; i < count; ++i) reflect_together<1>(step, rows + i * step.stride);
}

}  // namespace

const Bidiagonal Bidiagonal::HQNN_ISA{kernels::reflect};

}  // namespace hqnn::kernels
