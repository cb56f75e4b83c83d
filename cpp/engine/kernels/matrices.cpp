#include "matrices.hpp"

#include "src/kernels/shuffle.hpp"

namespace hqnn::kernels {
namespace {

using Bits = long long __attribute__((vector_size(HQNN_VECTOR_BYTES)));
static_assert(kRowMultiple % kLanes == 0);

/// A complex number for each of kLanes rows.
struct Number {
  Vector re, im;
};

inline Number operator+(Number a, Number b) { return {a.re + b.re, a.im + b.im}; }
inline Number operator-(Number a, Number b) { return {a.re - b.re, a.im - b.im}; }
inline Number operator*(Vector a, Number b) { return {a * b.re, a * b.im}; }
inline Number operator*(Number a, Number b) {
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
inline Number conjugate(Number a) { return {a.re, -a.im}; }
inline Number times_i(Number a) { return {-a.im, a.re}; }

/// 1 - x²/(n(n+1)) (1 - x²/((n+2)(n+3)) (...)): cos x for n = 1 and sin x / x for n = 2, to
/// rounding for |x| <= pi/4.
template <int N>
inline Vector taylor(Vector square) {
  if constexpr (N > 16) {
    return Vector{} + 1;
  } else {
    return 1 - square * (1.0 / (N * (N + 1))) * taylor<N + 2>(square);
  }
}

/// exp(i angle). The C library's scalar functions would take most of a narrow circuit's time.
inline Number exp_i(Vector angle) {
  constexpr double kTwoOverPi = 0.6366197723675814;
  constexpr double kRounder = 0x1.8p52;  // adding it leaves the nearest integer in the low bits
  // pi/2 in two parts. The first has 33 bits, so its product with up to 2^20 quarters is exact.
  constexpr double kQuarterHigh = 0x1.921fb544p0, kQuarterLow = 6.077100506506192e-11;
  constexpr double kLargestSquare = 1e12;
  const Vector rounded = angle * kTwoOverPi + kRounder;
  const Vector quarters = rounded - kRounder;
  const Vector rest = angle - quarters * kQuarterHigh - quarters * kQuarterLow;
  const Vector c = taylor<1>(rest * rest), s = rest * taylor<2>(rest * rest);
  const Bits quadrant = __builtin_bit_cast(Bits, rounded);
  const Vector x = (quadrant & 1) ? -s : c, y = (quadrant & 1) ? c : s;
  Number result{(quadrant & 2) ? -x : x, (quadrant & 2) ? -y : y};
  if (!(sum_by_halves(angle * angle) < kLargestSquare)) [[unlikely]] {
    double cos[kLanes], sin[kLanes];
    for (size_t lane = 0; lane < kLanes; ++lane) {
      cos[lane] = __builtin_cos(angle[lane]);
      sin[lane] = __builtin_sin(angle[lane]);
    }
    const auto is_usual = angle * angle < kLargestSquare;
    result = {is_usual ? result.re : load(cos), is_usual ? result.im : load(sin)};
  }
  return result;
}

/// Lanes past the last row repeat it.
inline Vector angles_of(const Factor& factor, size_t row, size_t last_row) {
  if (factor.stride == 0 || row == last_row) return Vector{} + factor.values[row * factor.stride];
  Vector angles{};
#pragma GCC unroll 8
  for (size_t lane = 0; lane < kLanes; ++lane) {
    angles[lane] = factor.values[(row + lane < last_row ? row + lane : last_row) * factor.stride];
  }
  return angles;
}

/// The matrix [[a, b], [c, d]].
struct Matrix {
  Number a, b, c, d;
};

/// Writes the X, Y and Z parts of `rate` M P M†, from the left column of that matrix.
inline void store_axis(const Matrix& m, const Factor& factor, double* axis, size_t height) {
  Vector top;
  Number bottom;
  if (factor.kind == Factor::z) {
    top = (m.a * conjugate(m.a) - m.b * conjugate(m.b)).re;
    bottom = m.c * conjugate(m.a) - m.d * conjugate(m.b);
  } else {
    const Number ab = m.a * conjugate(m.b), cb = m.c * conjugate(m.b), da = m.d * conjugate(m.a);
    top = 2 * (factor.kind == Factor::x ? ab.re : ab.im);
    bottom = factor.kind == Factor::x ? cb + da : times_i(da - cb);
  }
  store(axis, factor.rate * bottom.re);
  store(axis + height, factor.rate * bottom.im);
  store(axis + 2 * height, factor.rate * top);
}

inline Matrix times_fixed(const Matrix& m, const double* entries) {
  const auto at = [&](size_t i) {
    return Number{Vector{} + entries[2 * i], Vector{} + entries[2 * i + 1]};
  };
  return {m.a * at(0) + m.b * at(2), m.a * at(1) + m.b * at(3), m.c * at(0) + m.d * at(2),
          m.c * at(1) + m.d * at(3)};
}

/// M exp(i t P), given exp(i t).
inline Matrix times_rotation(const Matrix& m, Factor::Kind axis, Number turn) {
  if (axis == Factor::z) {
    return {m.a * turn, m.b * conjugate(turn), m.c * turn, m.d * conjugate(turn)};
  }
  const Vector cos = turn.re, sin = turn.im;
  if (axis == Factor::y) {
    return {cos * m.a - sin * m.b, cos * m.b + sin * m.a, cos * m.c - sin * m.d,
            cos * m.d + sin * m.c};
  }
  return {cos * m.a + sin * times_i(m.b), cos * m.b + sin * times_i(m.a),
          cos * m.c + sin * times_i(m.d), cos * m.d + sin * times_i(m.c)};
}

inline void store_rows(const Matrix& m, double* matrices) {
  Vector entries[] = {m.a.re, m.a.im, m.b.re, m.b.im, m.c.re, m.c.im, m.d.re, m.d.im};
#pragma GCC unroll 4
  for (size_t first = 0; first < kMatrixDoubles; first += kLanes) {
    transpose(entries + first);
#pragma GCC unroll 8
    for (size_t row = 0; row < kLanes; ++row) {
      store(matrices + row * kMatrixDoubles + first, entries[first + row]);
    }
  }
}

void multiply(const Factor* factors, size_t n_factors, size_t first_row, size_t n_rows,
              double* matrices, double* axes, size_t height) {
  const Number zero{}, one{Vector{} + 1, Vector{}};
  for (size_t row = 0; row < n_rows; row += kLanes) {
    Matrix m{one, zero, zero, one};
    for (size_t f = n_factors; f-- > 0;) {
      const Factor& factor = factors[f];
      if (factor.kind == Factor::fixed) {
        m = times_fixed(m, factor.values);
        continue;
      }
      const Vector angles = angles_of(factor, first_row + row, first_row + n_rows - 1);
      if (factor.kind == Factor::shear) {
        const Vector amount = factor.rate * angles;
        m = {m.a + amount * times_i(m.b), m.b, m.c + amount * times_i(m.d), m.d};
        continue;
      }
      if (axes) store_axis(m, factor, axes + 3 * f * height + row, height);
      m = times_rotation(m, factor.kind, exp_i(factor.rate * angles));
      if (factor.phase != 0) {
        const Number phase = exp_i(factor.phase * angles);
        m = {phase * m.a, phase * m.b, phase * m.c, phase * m.d};
      }
    }
    store_rows(m, matrices + row * kMatrixDoubles);
  }
}

}  // namespace

const Matrices Matrices::HQNN_ISA = {kernels::multiply};

}  // namespace hqnn::kernels
