// Moving values between the lanes of vectors.
#pragma once

#include "vector.hpp"

namespace hqnn::kernels {
namespace {

/// Lane i of the result is lane `source(i)` of `first` and `second` laid end to end.
template <size_t source(size_t)>
inline Vector shuffle(Vector first, Vector second) {
#if HQNN_VECTOR_BYTES == 16
  return __builtin_shufflevector(first, second, source(0), source(1));
#elif HQNN_VECTOR_BYTES == 32
  return __builtin_shufflevector(first, second, source(0), source(1), source(2), source(3));
#else
  return __builtin_shufflevector(first, second, source(0), source(1), source(2), source(3),
                                 source(4), source(5), source(6), source(7));
#endif
}

template <size_t kMask>
constexpr size_t partner_lane(size_t lane) {
  return lane ^ kMask;
}

/// Exchanges each lane i with lane i ^ kMask.
template <size_t kMask>
inline Vector exchange_lanes(Vector value) {
  return shuffle<partner_lane<kMask>>(value, value);
}

/// As `sum_of_lanes`, in fewer steps and so in another order.
template <size_t kStep = kLanes / 2>
inline double sum_by_halves(Vector value) {
  if constexpr (kStep == 0) {
    return value[0];
  } else {
    return sum_by_halves<kStep / 2>(value + exchange_lanes<kStep>(value));
  }
}

template <size_t kStep, size_t kOffset>
constexpr size_t interleaved_lane(size_t lane) {
  return (lane & kStep ? lane - kStep + kLanes : lane) + kOffset;
}

/// Afterwards `upper` holds the lanes of both whose index lacks the bit kStep, and `lower` the
/// rest.
template <size_t kStep>
inline void exchange_corners(Vector& upper, Vector& lower) {
  const Vector lacking = shuffle<interleaved_lane<kStep, 0>>(upper, lower);
  lower = shuffle<interleaved_lane<kStep, kStep>>(upper, lower);
  upper = lacking;
}

/// Transposes the square of kLanes vectors at `rows`, by exchanging ever larger corners.
template <size_t kStep = 1>
[[gnu::always_inline]] inline void transpose(Vector* rows) {
#pragma GCC unroll 8
  for (size_t row = 0; row < kLanes; ++row) {
    if (!(row & kStep)) exchange_corners<kStep>(rows[row], rows[row + kStep]);
  }
  if constexpr (2 * kStep < kLanes) transpose<2 * kStep>(rows);
}

/// Reads kLanes columns of a row-major matrix, one into each vector. Lanes past the last of the
/// `n_rows` rows repeat that row.
[[gnu::always_inline]] inline void load_columns(const double* corner, size_t stride, size_t n_rows,
                                                Vector* columns) {
  Vector square[kLanes];
#pragma GCC unroll 8
  for (size_t row = 0; row < kLanes; ++row) {
    square[row] = load(corner + (row < n_rows ? row : n_rows - 1) * stride);
  }
  transpose(square);
#pragma GCC unroll 8
  for (size_t column = 0; column < kLanes; ++column) columns[column] = square[column];
}

}  // namespace
}  // namespace hqnn::kernels
