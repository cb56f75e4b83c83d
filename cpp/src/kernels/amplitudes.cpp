#include "amplitudes.hpp"

#include "vector.hpp"

namespace hqnn::kernels {
namespace {

using Bits = long long __attribute__((vector_size(HQNN_VECTOR_BYTES)));
constexpr size_t kUnroll = 4;
constexpr size_t kTile = kUnroll * kLanes;
static_assert(kTile <= kMinStackSize);

template <size_t Flips>
Vector flipped(Vector value) {
  Vector result;
  for (size_t lane = 0; lane < kLanes; ++lane) result[lane] = value[lane ^ Flips];
  return result;
}

double sign_of(size_t bits) {
  constexpr double kSigns[] = {1, -1};
  return kSigns[__builtin_parityll(bits)];
}

/// 1 - x²/(n(n+1)) (1 - x²/((n+2)(n+3)) (...)): cos x for n = 1 and sin x / x for n = 2, to
/// rounding for |x| <= pi/4.
template <int N>
Vector taylor(Vector square) {
  if constexpr (N > 16) {
    return Vector{} + 1;
  } else {
    return 1 - square * (1.0 / (N * (N + 1))) * taylor<N + 2>(square);
  }
}

// The C library's scalar functions would take most of the time of a narrow circuit.
void cos_sin(const double* angles, size_t count, double* cos, double* sin) {
  constexpr double kTwoOverPi = 0.6366197723675814;
  constexpr double kRounder = 0x1.8p52;  // adding it leaves the nearest integer in the low bits
  // pi/2 in two parts. The first has 33 bits, so its product with up to 2^20 quarters is exact.
  constexpr double kQuarterHigh = 0x1.921fb544p0, kQuarterLow = 6.077100506506192e-11;
  constexpr double kLargest = 1e6;
  Bits usual = ~Bits{};
  for (size_t i = 0; i < count; i += kLanes) {
    const Vector angle = load(angles + i);
    const Vector rounded = angle * kTwoOverPi + kRounder;
    const Vector quarters = rounded - kRounder;
    const Vector rest = angle - quarters * kQuarterHigh - quarters * kQuarterLow;
    const Vector c = taylor<1>(rest * rest), s = rest * taylor<2>(rest * rest);
    const Bits quadrant = __builtin_bit_cast(Bits, rounded);
    const Vector x = (quadrant & 1) ? -s : c, y = (quadrant & 1) ? c : s;
    store(cos + i, (quadrant & 2) ? -x : x);
    store(sin + i, (quadrant & 2) ? -y : y);
    usual = angle * angle < kLargest * kLargest ? usual : Bits{};
  }
  for (size_t lane = 0; lane < kLanes; ++lane) {
    for (size_t i = lane; !usual[lane] && i < count; i += kLanes) {
      cos[i] = __builtin_cos(angles[i]);
      sin[i] = __builtin_sin(angles[i]);
    }
  }
}

template <size_t Flips>
void blend_flipped(double* target, const double* source, size_t size, const double* keep,
                   const double* add, double scale, size_t width) {
  for (size_t start = 0; start < size; start += width) {
    for (size_t j = 0; j < width; j += kLanes) {
      const Vector added = scale * load(add + j) * flipped<Flips>(load(source + start + j));
      store(target + start + j, load(keep + j) * load(target + start + j) + added);
    }
  }
}

void blend(double* target, const double* source, size_t size, const double* keep, const double* add,
           double scale, size_t width, bool swap_parts) {
  (swap_parts ? blend_flipped<1> : blend_flipped<0>)(target, source, size, keep, add, scale, width);
}

/// The products of one tile in every `stride` doubles, signed by the bits above the tile.
template <size_t LaneFlips = 0>
void tile_sums(const double* bra, const double* ket, size_t first, size_t size, size_t stride,
               size_t flips, size_t signs, double* tile) {
  if constexpr (LaneFlips + 1 < kLanes) {
    if (flips % kLanes != LaneFlips) {
      return tile_sums<LaneFlips + 1>(bra, ket, first, size, stride, flips, signs, tile);
    }
  }
  const size_t inner = flips % kTile - LaneFlips, outer = flips - flips % kTile;
  Vector sums[kUnroll] = {};
  for (size_t start = first; start < size; start += stride) {
    const double sign = sign_of(start & signs);
    const double* partner = ket + (start ^ outer);
    for (size_t u = 0; u < kUnroll; ++u) {
      const Vector other = flipped<LaneFlips>(load(partner + ((u * kLanes) ^ inner)));
      sums[u] += sign * load(bra + start + u * kLanes) * other;
    }
  }
  for (size_t u = 0; u < kUnroll; ++u) store(tile + u * kLanes, sums[u]);
}

void overlap(const double* bra, const double* ket, size_t size, size_t width, size_t flips,
             size_t signs, double* sums) {
  const double imaginary_sign = sign_of(signs & 1);
  double tile[kTile];
  if (width >= kTile) {
    for (size_t first = 0; first < width; first += kTile) {
      tile_sums(bra, ket, first, size, width, flips, signs, tile);
      for (size_t i = 0; i < kTile / 2; ++i) {
        sums[first / 2 + i] = tile[2 * i] + imaginary_sign * tile[2 * i + 1];
      }
    }
    return;
  }
  tile_sums(bra, ket, 0, size, kTile, flips, signs, tile);
  for (size_t half = kTile / 2; half >= width; half /= 2) {
    const double sign = signs & half ? -1 : 1;
    for (size_t j = 0; j < half; ++j) tile[j] += sign * tile[half + j];
  }
  for (size_t i = 0; i < width / 2; ++i) sums[i] = tile[2 * i] + imaginary_sign * tile[2 * i + 1];
}

}  // namespace

const Amplitudes Amplitudes::HQNN_ISA = {kernels::cos_sin, kernels::blend, kernels::overlap};

}  // namespace hqnn::kernels
