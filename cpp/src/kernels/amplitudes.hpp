// Weighted sums and inner products of amplitudes that Lightning has produced.
//
// A stack holds several state vectors, interleaved: the real and imaginary parts of one amplitude
// of every row lie side by side in `width` doubles, so a row's weight stays in one vector lane.
// `size` and `width` count doubles, and are powers of two with size >= kMinStackSize.
#pragma once

#include <cstddef>

namespace hqnn::kernels {

/// The doubles that the widest instruction set handles in one step.
constexpr std::size_t kMinStackSize = 32;

struct Amplitudes {
  /// `count` is a multiple of kMinStackSize.
  void (*cos_sin)(const double* angles, std::size_t count, double* cos, double* sin);

  /// target[j] = keep[j % width] * target[j] + scale * add[j % width] * source[j ^ swap_parts].
  /// Needs width >= kMinStackSize.
  void (*blend)(double* target, const double* source, std::size_t size, const double* keep,
                const double* add, double scale, std::size_t width, bool swap_parts);

  /// sums[row] = the sum over that row's j of (-1)^popcount(j & signs) * bra[j] * ket[j ^ flips].
  void (*overlap)(const double* bra, const double* ket, std::size_t size, std::size_t width,
                  std::size_t flips, std::size_t signs, double* sums);

  static const Amplitudes baseline, avx2, avx512;
};

}  // namespace hqnn::kernels
