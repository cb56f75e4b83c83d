#include "rydberg.hpp"

#include "shuffle.hpp"

namespace hqnn::kernels {
namespace {

/// The sum of the entries whose index differs from their own in one of the bits below kSize.
template <size_t kSize, size_t kBit = 1>
[[gnu::always_inline]] inline Vector neighbours(const double* row, size_t col, Vector own) {
  Vector sum;
  if constexpr (kBit < kLanes) {
    sum = exchange_lanes<kBit>(own);
  } else {
    sum = load(row + (col ^ kBit));
  }
  if constexpr (2 * kBit < kSize) sum += neighbours<kSize, 2 * kBit>(row, col, own);
  return sum;
}

/// Calls `use(index, x at index, A x at index)` for each vector of x.
template <size_t kAtoms = RydbergOperator::kMinAtoms, class Use>
void apply(const RydbergOperator a, const double* x, const Use use) {
  if constexpr (kAtoms < RydbergOperator::kMaxAtoms) {
    if (a.n_atoms > kAtoms) return apply<kAtoms + 1>(a, x, use);
  }
  constexpr size_t kSize = size_t{1} << kAtoms;
  for (size_t row = 0; row < (a.square ? kSize : 1); ++row) {
    const double row_energy = a.square ? a.energies[row] : 0;
    for (size_t col = 0; col < kSize; col += kLanes) {
      const Vector own = load(x + row * kSize + col);
      Vector flips = -neighbours<kSize>(x + row * kSize, col, own);
      if (a.square) {
#pragma GCC unroll 10
        for (size_t atom = 0; atom < kAtoms; ++atom) {
          flips += load(x + (row ^ size_t{1} << atom) * kSize + col);
        }
      }
      use(row * kSize + col, own, (row_energy - load(a.energies + col)) * own + a.coupling * flips);
    }
  }
}

void start_series(const RydbergOperator& a, const double* x, double* next, const double* weights,
                  double* even, double* odd) {
  apply(a, x, [=, first = weights[0], second = weights[1]](size_t at, Vector own, Vector image) {
    store(next + at, image);
    store(even + at, first * own);
    store(odd + at, second * image);
  });
}

void add_term(const RydbergOperator& a, const double* newer, double* older, double weight,
              double* sum) {
  apply(a, newer, [=](size_t at, Vector, Vector image) {
    const Vector term = 2 * image - load(older + at);
    store(older + at, term);
    store(sum + at, load(sum + at) + weight * term);
  });
}

void combine(size_t size, const double* even, const double* odd, const double* decay, bool twice,
             double* x) {
  for (size_t row = 0; row < size; row += kLanes) {
    for (size_t col = 0; col < size; col += kLanes) {
      Vector transposed[kLanes];
      load_columns(odd + col * size + row, size, kLanes, transposed);
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const size_t at = (row + lane) * size + col;
        const Vector factor = load(decay + at);
        store(x + at, (load(even + at) + transposed[lane]) * (twice ? factor * factor : factor));
      }
    }
  }
}

}  // namespace

const Rydberg Rydberg::HQNN_ISA{kernels::start_series, kernels::add_term, kernels::combine};

}  // namespace hqnn::kernels
