#include "amplitudes.hpp"

#include "src/kernels/shuffle.hpp"

namespace hqnn::kernels {
namespace {

static_assert(kLanes <= kMinStateDoubles);
constexpr size_t kLaneQubits = __builtin_ctzll(kLanes) - 1;  // those that lie within one vector
constexpr size_t kMaxPassQubits = kLanes == 8 ? 3 : 2;       // as many as the registers hold

inline double sign_of(size_t bits) {
  static constexpr double kSigns[] = {1, -1};
  return kSigns[__builtin_parityll(bits)];
}

struct LaneSigns {
  alignas(Vector) double of[kLanes][kLanes];

  constexpr LaneSigns() : of() {
    for (size_t mask = 0; mask < kLanes; ++mask) {
      for (size_t lane = 0; lane < kLanes; ++lane) {
        of[mask][lane] = __builtin_parityll(mask & lane) ? -1 : 1;
      }
    }
  }
};

inline Vector lane_signs(size_t mask) {
  static constexpr LaneSigns kTable;
  return load(kTable.of[mask % kLanes]);
}

/// Calls `use.template operator()<value>()`, for a `value` below kLimit.
template <size_t kLimit, class Use>
inline void with_constant(size_t value, Use use) {
  if constexpr (kLimit > 1) {
    if (value < kLimit - 1) return with_constant<kLimit - 1>(value, use);
  }
  use.template operator()<kLimit - 1>();
}

inline Vector complex_product(Vector numbers, Vector re, Vector im) {
  return numbers * re - exchange_lanes<1>(numbers) * (im * lane_signs(1));
}

void product_states(double* states, Shape shape, const RowMatrices* qubits) {
  const Vector zero{};
  for (size_t row = 0; row < shape.n_rows; ++row, states += shape.size) {
    Vector first = lane_signs(1) > 0 ? zero + 1 : zero;
    for (size_t qubit = 0; qubit != kLaneQubits; ++qubit) {
      const double* m = qubits[qubit].data + row * qubits[qubit].stride;
      const auto is_zero = lane_signs(size_t{2} << qubit) > 0;
      first = complex_product(first, is_zero ? zero + m[0] : zero + m[4],
                              is_zero ? zero + m[1] : zero + m[5]);
    }
    store(states, first);
    for (size_t qubit = kLaneQubits, half = kLanes; half < shape.size; ++qubit, half *= 2) {
      const double* m = qubits[qubit].data + row * qubits[qubit].stride;
      const Vector re0 = zero + m[0], im0 = zero + m[1], re1 = zero + m[4], im1 = zero + m[5];
      for (size_t j = 0; j < half; j += kLanes) {
        const Vector lower = load(states + j);
        store(states + j, complex_product(lower, re0, im0));
        store(states + half + j, complex_product(lower, re1, im1));
      }
    }
  }
}

/// The Walsh-Hadamard transform: entry m becomes the sum of (-1)^popcount(m & u) tile[u].
template <size_t kTile, size_t kStep = 1>
[[gnu::always_inline]] inline void signed_sums(Vector* tile) {
  if constexpr (kStep < kTile) {
#pragma GCC unroll 8
    for (size_t u = 0; u < kTile; ++u) {
      if (u & kStep) continue;
      const Vector difference = tile[u] - tile[u | kStep];
      tile[u] += tile[u | kStep];
      tile[u | kStep] = difference;
    }
    signed_sums<kTile, 2 * kStep>(tile);
  }
}

/// Calls `use.template operator()<flips within a vector, vectors in a tile>()`.
template <class Use>
inline void with_tiles(size_t size, size_t flips, Use use) {
  with_constant<kLanes>(flips % kLanes, [&]<size_t kFlips>() {
    if (size >= 8 * kLanes) return use.template operator()<kFlips, 8>();
    if (size == 4 * kLanes) return use.template operator()<kFlips, 4>();
    use.template operator()<kFlips, 1>();
  });
}

void overlaps(const double* bras, const double* kets, Shape shape, WordGroup words, double* sums) {
  with_tiles(shape.size, words.flips, [=]<size_t kFlips, size_t kTile>() {
    Vector totals[kMaxGroupWords];
    for (size_t row = 0; row < shape.n_rows; ++row) {
      const double *bra = bras + row * shape.size, *ket = kets + row * shape.size;
      for (size_t start = 0; start < shape.size; start += kTile * kLanes) {
        Vector tile[kTile];
#pragma GCC unroll 8
        for (size_t u = 0; u < kTile; ++u) {
          const size_t j = start + u * kLanes;
          tile[u] = load(bra + j) * exchange_lanes<kFlips>(load(ket + (j ^ words.flips ^ kFlips)));
        }
        signed_sums<kTile>(tile);
        for (size_t w = 0; w < words.count; ++w) {
          const Vector part = tile[words.signs[w] / kLanes % kTile];
          totals[w] = start == 0 ? part : totals[w] + sign_of(start & words.signs[w]) * part;
        }
      }
      for (size_t w = 0; w < words.count; ++w) {
        sums[w * shape.height + row] = sum_by_halves(totals[w] * lane_signs(words.signs[w]));
      }
    }
  });
}

void add_words(double* targets, const double* sources, Shape shape, WordGroup words,
               const double* weights) {
  with_tiles(shape.size, words.flips, [=]<size_t kFlips, size_t kTile>() {
    Vector weighted[kMaxGroupWords];
    for (size_t row = 0; row < shape.n_rows; ++row) {
      double* target = targets + row * shape.size;
      const double* source = sources + row * shape.size;
      for (size_t w = 0; w < words.count; ++w) {
        weighted[w] = weights[w * shape.height + row] * lane_signs(words.signs[w]);
      }
      for (size_t start = 0; start < shape.size; start += kTile * kLanes) {
        Vector tile[kTile];
#pragma GCC unroll 8
        for (size_t u = 0; u < kTile; ++u) tile[u] = Vector{};
        for (size_t w = 0; w < words.count; ++w) {
          tile[words.signs[w] / kLanes % kTile] += sign_of(start & words.signs[w]) * weighted[w];
        }
        signed_sums<kTile>(tile);
#pragma GCC unroll 8
        for (size_t u = 0; u < kTile; ++u) {
          const size_t j = start + u * kLanes;
          const Vector moved = exchange_lanes<kFlips>(load(source + (j ^ words.flips ^ kFlips)));
          store(target + j, load(target + j) + tile[u] * moved);
        }
      }
    }
  });
}

/// One pass of `pauli_overlaps`: kCount qubits that lie across vectors, and perhaps those within.
template <size_t kCount, bool kWithLanes>
void pauli_pass(const double* bras, const double* kets, Shape shape, size_t qubits, double* sums) {
  constexpr size_t kTile = size_t{1} << kCount, kInner = kWithLanes ? kLaneQubits : 0;
  size_t offsets[kTile] = {}, read[kCount + kInner + 1] = {};
  for (size_t k = 0, rest = qubits; k != kCount; ++k, rest &= rest - 1) {
    read[k] = __builtin_ctzll(rest);
    for (size_t u = 0; u < kTile; ++u) offsets[u] |= (u >> k & 1) << (read[k] + 1);
  }
  for (size_t k = 0; k != kInner; ++k) read[kCount + k] = k;
  const size_t skipped = (qubits << 1) | (kLanes - 1);

  for (size_t row = 0; row < shape.n_rows; ++row, bras += shape.size, kets += shape.size) {
    Vector x[kCount + kInner + 1], y[kCount + kInner + 1], z[kTile];
#pragma GCC unroll 8
    for (size_t k = 0; k <= kCount + kInner; ++k) x[k] = y[k] = Vector{};
#pragma GCC unroll 8
    for (size_t u = 0; u < kTile; ++u) z[u] = Vector{};

    for (size_t start = 0; start < shape.size; start = ((start | skipped) + 1) & ~skipped) {
      Vector ket[kTile];
#pragma GCC unroll 8
      for (size_t u = 0; u < kTile; ++u) ket[u] = load(kets + start + offsets[u]);
#pragma GCC unroll 8
      for (size_t u = 0; u < kTile; ++u) {
        const Vector bra = load(bras + start + offsets[u]), swapped = exchange_lanes<1>(bra);
        z[u] += swapped * ket[u];
#pragma GCC unroll 4
        for (size_t k = 0; k != kCount; ++k) {
          const Vector partner = ket[u ^ (size_t{1} << k)];
          x[k] += swapped * partner;
          y[k] += (u >> k & 1 ? -bra : bra) * partner;
        }
#pragma GCC unroll 2
        for (size_t k = 0; k != kInner; ++k) {
          const Vector partner =
              k == 0 ? exchange_lanes<2 % kLanes>(ket[u]) : exchange_lanes<4 % kLanes>(ket[u]);
          x[kCount + k] += swapped * partner;
          y[kCount + k] += bra * partner;
        }
      }
    }

    signed_sums<kTile>(z);
    const double whole = sum_by_halves(z[0] * lane_signs(1));
#pragma GCC unroll 8
    for (size_t k = 0; k != kCount + kInner; ++k) {
      const size_t lanes = k < kCount ? 0 : size_t{2} << (k - kCount);
      double* lines = sums + 4 * read[k] * shape.height + row;
      lines[0] = sum_by_halves(x[k] * lane_signs(1));
      lines[shape.height] = sum_by_halves(y[k] * lane_signs(lanes));
      lines[2 * shape.height] = sum_by_halves(z[(size_t{1} << k) % kTile] * lane_signs(lanes | 1));
      lines[3 * shape.height] = whole;
    }
  }
}

void pauli_overlaps(const double* bras, const double* kets, Shape shape, size_t qubits,
                    double* sums) {
  constexpr size_t kInLanes = (size_t{1} << kLaneQubits) - 1;
  while (qubits != 0) {
    const bool with_lanes = (qubits & kInLanes) != 0;
    const size_t most = with_lanes ? kMaxPassQubits - 1 : kMaxPassQubits;
    qubits &= ~kInLanes;
    size_t chosen = qubits, count = 0;
    for (; qubits != 0 && count < most; ++count) qubits &= qubits - 1;
    chosen -= qubits;
    with_constant<kMaxPassQubits + 1>(count, [&]<size_t kCount>() {
      if constexpr (kCount < kMaxPassQubits) {
        if (with_lanes) return pauli_pass<kCount, true>(bras, kets, shape, chosen, sums);
      }
      pauli_pass<kCount, false>(bras, kets, shape, chosen, sums);
    });
  }
}

}  // namespace

const Amplitudes Amplitudes::HQNN_ISA = {kernels::product_states, kernels::overlaps,
                                         kernels::add_words, kernels::pauli_overlaps};

}  // namespace hqnn::kernels
