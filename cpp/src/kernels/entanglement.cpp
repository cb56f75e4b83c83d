// For a qubit with the reduced state rho, 2 (1 - Tr rho^2) = 4 det rho. So Q is four times the mean
// determinant, and needs only two populations and one coherence for each qubit.
#include "entanglement.hpp"

#include "shuffle.hpp"

namespace hqnn::kernels {
namespace {

constexpr size_t kLaneQubits = __builtin_ctz(kLanes / 2);  // those that index within one vector
constexpr size_t kGroupQubits = kLanes == 8 ? 3 : 2;       // as many as the registers hold at once
constexpr size_t kLeafQubits = 11;                         // 32 kB, for the first-level cache
constexpr size_t kPrefetchDoubles = 512;

constexpr size_t doubles_in(size_t n_qubits) { return size_t{2} << n_qubits; }

/// Number is double, or Vector for a state in each lane.
template <class Number>
Number determinant(Number zero, Number one, Number real, Number imag, Number scale) {
  real *= scale;
  imag *= scale;
  return (zero * scale) * (one * scale) - (real * real + imag * imag);
}

template <class Number>
Number from_determinants(Number sum, Number squared_norm, size_t n_qubits) {
  const Number zero{}, mean = sum * (4.0 / n_qubits);
  const Number clamped = mean < 0 ? zero : mean > 1 ? zero + 1 : mean;
  const Number unless_small = squared_norm > 1e-250 ? clamped : zero + __builtin_nan("");
  return squared_norm < 1e250 ? unless_small : zero + __builtin_nan("");
}

double combine(const QubitState* qubits, size_t n_qubits) {
  const double squared_norm = qubits[0].zero + qubits[0].one;
  double sum = 0;
  for (size_t k = 0; k < n_qubits; ++k) {
    const auto [zero, one, real, imag] = qubits[k];
    sum += determinant(zero, one, real, imag, 1 / squared_norm);
  }
  return from_determinants(sum, squared_norm, n_qubits);
}

/// Narrow states, one in each lane, so that nothing has to be summed across lanes.
template <size_t kQubits>
void narrow_states(const double* states, size_t n_states, double* result) {
  constexpr size_t kWidth = doubles_in(kQubits), kAmplitudes = kWidth / 2;
  for (size_t first = 0; first < n_states; first += kLanes) {
    const size_t count = n_states - first < kLanes ? n_states - first : kLanes;
    Vector parts[kWidth], population[kAmplitudes], norms[2] = {};
    for (size_t column = 0; column < kWidth; column += kLanes) {
      load_columns(states + first * kWidth + column, kWidth, count, parts + column);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kAmplitudes; ++i) {
      population[i] = parts[2 * i] * parts[2 * i] + parts[2 * i + 1] * parts[2 * i + 1];
      norms[i % 2] += population[i];
    }
    const Vector squared_norm = norms[0] + norms[1], scale = 1 / squared_norm;
    const size_t n_ahead = first + 2 * kLanes <= n_states ? kLanes : 0;
    const double* ahead = states + (first + n_ahead) * kWidth;

    Vector sum{};
#pragma GCC unroll 8
    for (size_t step = 0; step < kQubits; ++step) {
      const size_t bit = kAmplitudes / 2 >> step;
      Vector one{}, products[4] = {};
      for (size_t i = 0; i < bit; ++i) {  // sums this qubit out of the populations
        one += population[bit + i];
        population[i] += population[bit + i];
      }
#pragma GCC unroll 16
      for (size_t pair = 0; pair < kAmplitudes / 2; ++pair) {
        if (step < 4) __builtin_prefetch(ahead + (step * kAmplitudes / 2 + pair) * n_ahead);
        const Vector* low = parts + 2 * (pair + (pair & -bit));
        const Vector* high = low + 2 * bit;
        for (size_t i = 0; i < 4; ++i) products[i] += low[i / 2] * high[i % 2];
      }
      sum += determinant(squared_norm - one, one, products[0] + products[3],
                         products[1] - products[2], scale);
    }
    const Vector values = from_determinants(sum, squared_norm, kQubits);
    for (size_t lane = 0; lane < count; ++lane) result[first + lane] = values[lane];
  }
}

/// A QubitState before the sum over its lanes. The odd lanes of `imag` count negatively.
struct LaneSums {
  Vector zero, one, real, imag;
};

/// Adds the share of two vectors to each qubit from kQubit up whose pairs lie within one vector.
template <size_t kQubit = 0>
[[gnu::always_inline]] inline void add_lane_qubits(Vector first, Vector second, LaneSums* sums) {
  if constexpr (kQubit != kLaneQubits) {
    Vector low = first, high = second;
    exchange_corners<doubles_in(kQubit)>(low, high);
    sums[kQubit].zero += low * low;
    sums[kQubit].one += high * high;
    sums[kQubit].real += low * high;
    sums[kQubit].imag += low * exchange_lanes<1>(high);
    add_lane_qubits<kQubit + 1>(first, second, sums);
  }
}

/// Adds a block's share to the kCount qubits from `first` up, loading each amplitude once.
template <size_t kCount>
void add_group(const double* block, size_t n_qubits, size_t first, LaneSums* sums) {
  constexpr size_t kCorners = 1 << kCount;
  const size_t stride = doubles_in(first);
  Vector squares[kCorners] = {}, real[kCount] = {}, imag[kCount] = {};
  for (size_t offset = 0; offset < doubles_in(n_qubits) / kCorners; offset += kLanes) {
    const double* base = block + (offset & -stride) * kCorners + (offset & (stride - 1));
    Vector corners[kCorners];
#pragma GCC unroll 8
    for (size_t corner = 0; corner < kCorners; ++corner) {
      const Vector value = corners[corner] = load(base + corner * stride);
      squares[corner] += value * value;
#pragma GCC unroll 3
      for (size_t k = 0; k < kCount; ++k) {
        if (!(corner >> k & 1)) continue;
        real[k] += corners[corner ^ 1 << k] * value;
        imag[k] += corners[corner ^ 1 << k] * exchange_lanes<1>(value);
      }
    }
  }
#pragma GCC unroll 3
  for (size_t k = 0; k < kCount; ++k) {
    LaneSums& qubit = sums[first + k];
#pragma GCC unroll 8
    for (size_t corner = 0; corner < kCorners; ++corner) {
      (corner >> k & 1 ? qubit.one : qubit.zero) += squares[corner];
    }
    qubit.real += real[k];
    qubit.imag += imag[k];
  }
}

/// Adds a block's share to its qubits from `first` up. Going depth first, the lower qubits are done
/// with each part of the block while it is in the nearest cache that can hold it.
void add_block(const double* block, size_t n_qubits, size_t first, LaneSums* sums) {
  size_t next = first > kLaneQubits ? first : kLaneQubits;
  if (n_qubits > kLeafQubits && n_qubits - next > kGroupQubits) {
    next = n_qubits - 1 - (n_qubits - 1 - next) % kGroupQubits;
    for (size_t at = 0; at < doubles_in(n_qubits); at += doubles_in(next)) {
      add_block(block + at, next, first, sums);
    }
  } else if (first == 0) {
    LaneSums held[] = {sums[0], sums[1]};  // in registers
    for (size_t at = 0; at < doubles_in(n_qubits); at += 2 * kLanes) {
      __builtin_prefetch(block + at + kPrefetchDoubles);
      __builtin_prefetch(block + at + kPrefetchDoubles + kLanes);
      add_lane_qubits(load(block + at), load(block + at + kLanes), held);
    }
    sums[0] = held[0];
    sums[1] = held[1];
  }
  for (; next + kGroupQubits <= n_qubits; next += kGroupQubits) {
    add_group<kGroupQubits>(block, n_qubits, next, sums);
  }
  if (n_qubits - next == 2) add_group<2>(block, n_qubits, next, sums);
  if (n_qubits - next == 1) add_group<1>(block, n_qubits, next, sums);
}

void reduce(const double* block, size_t n_qubits, size_t first, QubitState* qubits) {
  LaneSums sums[Entanglement::kMaxQubits];
  for (size_t k = first; k < n_qubits; ++k) sums[k] = LaneSums{};
  add_block(block, n_qubits, first, sums);
  for (size_t k = first; k < n_qubits; ++k) {
    const auto& [zero, one, real, imag] = sums[k];
    double alternating = 0;
    for (size_t lane = 0; lane < kLanes; lane += 2) alternating += imag[lane] - imag[lane + 1];
    qubits[k] = {sum_of_lanes(zero), sum_of_lanes(one), sum_of_lanes(real), alternating};
  }
}

void reduce_block(const double* block, size_t first, QubitState* qubits) {
  reduce(block, Entanglement::kMaxQubits, first, qubits);
}

/// A lone qubit has nothing to be entangled with: only its norm is checked.
void single_qubits(const double* states, size_t n_states, double* result) {
  for (size_t state = 0; state < n_states; ++state) {
    double squared_norm = 0;
    for (size_t i = 4 * state; i < 4 * state + 4; ++i) squared_norm += states[i] * states[i];
    result[state] = from_determinants(0.0, squared_norm, 1);
  }
}

void meyer_wallach(const double* states, size_t n_states, size_t n_qubits, double* result) {
  if (n_qubits == 1) return single_qubits(states, n_states, result);
  if (n_qubits == 2) return narrow_states<2>(states, n_states, result);
  if (n_qubits == 3) return narrow_states<3>(states, n_states, result);
  if (n_qubits == 4) return narrow_states<4>(states, n_states, result);
  if (n_qubits == 5) return narrow_states<5>(states, n_states, result);
  if (n_qubits == 6) return narrow_states<6>(states, n_states, result);
  if (n_qubits == 7) return narrow_states<7>(states, n_states, result);
  QubitState qubits[Entanglement::kMaxQubits] = {};
  for (size_t state = 0; state < n_states; ++state) {
    reduce(states + state * doubles_in(n_qubits), n_qubits, 0, qubits);
    result[state] = combine(qubits, n_qubits);
  }
}

}  // namespace

const Entanglement Entanglement::HQNN_ISA{kernels::meyer_wallach, kernels::reduce_block,
                                          kernels::combine};

}  // namespace hqnn::kernels
