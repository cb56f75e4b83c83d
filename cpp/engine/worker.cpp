#include "worker.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "src/dispatch.hpp"
#include "src/parallel.hpp"

namespace hqnn::engine {

Worker::Worker(const Program& program, const Job& job, const Schedule& schedule,
               const Layout& layout, Complex* saving)
    : program_(program),
      job_(job),
      schedule_(schedule),
      layout_(layout),
      shared_(job.saved ? job.saved->data() : saving),
      stack_size_(layout.capacity * layout.length),
      stack_(schedule, job, layout.n_qubits, layout.capacity),
      memory_((layout.n_thread_states() - (shared_ ? layout.n_kept : 0)) * stack_size_),
      state_(memory_.data()),
      lines_(new double[std::max(kernels::kMaxGroupWords, 4 * layout.n_qubits) *
                        stack_.shape().height]),
      is_live_(layout.n_carried, std::vector<char>(schedule.ops.size())) {
  // A shared gate also runs over the unused rows of a stack.
  if (layout.capacity > 1) std::fill_n(state_, (1 + layout.n_carried) * stack_size_, 0.0);
  if (layout.has_identity) {
    identity_ = carried(layout.n_carried);
    std::fill_n(identity_, stack_size_, 0.0);
    const size_t side = size_t{1} << (program.n_qubits - std::popcount(program.direction_bits)) / 2;
    for (size_t row = 0; row < layout.capacity; ++row) {
      Complex* matrix = identity_ + row * layout.length + program.direction_bits;
      for (size_t i = 0; i < side; ++i) matrix[i * (side + 1)] = 1;
    }
  }
}

void Worker::run(size_t task) {
  const size_t part = task % layout_.n_parts;
  first_row_ = task / layout_.n_parts * layout_.capacity;
  n_rows_ = std::min(layout_.capacity, job_.n_rows - first_row_);
  size_ = n_rows_ * layout_.length;
  stack_.select(first_row_, n_rows_);

  const size_t begin = part * layout_.task_items;
  const size_t end = std::min(begin + layout_.task_items, layout_.n_items);
  if (job_.tangents) {
    carry_tangents(begin, end - begin);
  } else {
    forward();
  }
  if (part == 0) read_out();
  for (size_t seed = begin; job_.jacobian && seed < end; seed += layout_.n_carried) {
    if (seed != begin && !layout_.keeps) forward();
    backward(seed, std::min(layout_.n_carried, end - seed));
    if (end - begin > 1) checkpoint();
  }
}

Complex* Worker::kept(size_t reading) const {
  if (shared_)
    return shared_ + first_row_ * (layout_.n_kept + 1) * layout_.length + reading * size_;
  return carried(layout_.n_carried + layout_.has_identity + reading);
}

void Worker::load(Complex* states, Rows<const Complex> rows, size_t item) const {
  const size_t length = size_t{1} << program_.n_qubits;
  for (size_t row = 0; row < n_rows_; ++row, states += layout_.length) {
    std::copy_n(rows[first_row_ + row] + item * length, length, states);
    std::fill(states + length, states + layout_.length, 0.0);
  }
}

void Worker::store(const Complex* states, Rows<Complex> rows, size_t item) const {
  const size_t length = size_t{1} << program_.n_qubits;
  for (size_t row = 0; row < n_rows_; ++row, states += layout_.length) {
    std::copy_n(states, length, rows[first_row_ + row] + item * length);
  }
}

void Worker::load_initial() {
  if (job_.initial) {
    load(state_, job_.initial);
  } else {
    stack_.load_product(state_);
  }
}

void Worker::forward() {
  if (job_.saved) {
    std::copy_n(kept(layout_.n_kept), size_, state_);
    return;
  }
  load_initial();
  size_t position = schedule_.n_loaded;
  for (size_t reading = 0; reading < layout_.n_kept; ++reading) {
    const size_t next = schedule_.readings[reading].position;
    stack_.apply(schedule_.between(std::exchange(position, next), next), state_, Way::forward);
    std::copy_n(state_, size_, kept(reading));
  }
  stack_.apply(schedule_.between(position, schedule_.ops.size()), state_, Way::forward);
  if (shared_) std::copy_n(state_, size_, kept(layout_.n_kept));
}

void Worker::read_out() {
  if (job_.states) store(state_, job_.states);
  if (!job_.values) return;
  const Rows<double> values{job_.values[first_row_], job_.values.stride};
  schedule_.readout.overlaps(dual(), state_, stack_.shape(), lines_.get(),
                             [=](size_t word, size_t row, double x) { values[row][word] = x; });
}

void Worker::seed_bra(size_t seed, Complex* bra, std::vector<char>& is_live) {
  size_t cone = job_.bras || program_.mixed ? ~size_t{0} : 0;
  if (job_.bras) {
    load(bra, job_.bras, seed);
  } else {
    const Rows<const double> weights{job_.seeds[first_row_] + seed * schedule_.words.size(),
                                     job_.seeds.stride};
    const double sides = program_.mixed ? 1 : 2;  // a pure state stands on both
    const auto is_used = [&](size_t word) {
      if (weights.stride == 0 && weights.data[word] == 0) return false;
      cone |= schedule_.words[word].word.x | schedule_.words[word].word.z;
      return true;
    };
    std::fill_n(bra, size_, 0.0);
    schedule_.readout.add(bra, dual(), stack_.shape(), lines_.get(), is_used,
                          [=](size_t word, size_t row) { return sides * weights[row][word]; });
  }
  for (size_t op = schedule_.ops.size(); op-- > 0;) {
    is_live[op] = (schedule_.ops[op].mask & cone) != 0;
    if (is_live[op]) cone |= schedule_.ops[op].mask;
  }
}

void Worker::add_slopes(const Reading& reading, const Complex* bra, const Complex* ket, size_t seed,
                        const std::vector<char>& is_live) {
  const Shape shape = stack_.shape();
  const Rows<double> jacobian{job_.jacobian[first_row_] + seed * job_.n_targets,
                              job_.jacobian.stride};
  const auto lives = [&](const Slope& slope) { return is_live[slope.op] != 0; };
  if (std::ranges::any_of(reading.of_terms, lives)) {
    reading.terms.overlaps(bra, ket, shape, lines_.get(), [&](size_t term, size_t row, double x) {
      if (const Slope& slope = reading.of_terms[term]; lives(slope))
        jacobian[row][slope.target] += x;
    });
  }

  size_t qubits = 0;
  for (const Slope& slope : reading.of_factors) {
    if (lives(slope)) qubits |= schedule_.ops[slope.op].mask;
  }
  kernels::active<kernels::Amplitudes>().pauli_overlaps(doubles(bra), doubles(ket), shape, qubits,
                                                        lines_.get());
  const size_t line = shape.height;
  for (const Slope& slope : reading.of_factors) {
    if (!lives(slope)) continue;
    const double* sums = lines_.get() + 4 * std::countr_zero(schedule_.ops[slope.op].mask) * line;
    const double phase = schedule_.factors[slope.factor].phase;
    const Rows<const double> axes = stack_.axis(slope);
    for (size_t row = 0; row < shape.n_rows; ++row) {
      const double *axis = axes[row], *sum = sums + row;
      jacobian[row][slope.target] += axis[0] * sum[0] + axis[line] * sum[line] +
                                     axis[2 * line] * sum[2 * line] + phase * sum[3 * line];
    }
  }
}

// The adjoint method: each bra goes back through the circuit, and meets the state at the readings.
void Worker::backward(size_t first_seed, size_t n_bras) {
  for (size_t b = 0; b < n_bras; ++b) seed_bra(first_seed + b, carried(b), is_live_[b]);
  size_t position = schedule_.ops.size();
  for (size_t index = schedule_.readings.size(); index-- > 0;) {
    const Reading& reading = schedule_.readings[index];
    const auto ops = schedule_.between(reading.position, position);
    position = reading.position;
    if (!layout_.keeps) stack_.apply(ops, state_, Way::inverse);
    const Complex* ket = index < layout_.n_kept ? kept(index) : state_;
    for (size_t b = 0; b < n_bras; ++b) {
      stack_.apply(ops, carried(b), Way::adjoint);
      add_slopes(reading, carried(b), ket, first_seed + b, is_live_[b]);
    }
  }
  for (size_t b = 0; job_.initial_bras && b < n_bras; ++b) {
    stack_.apply(schedule_.between(0, position), carried(b), Way::adjoint);
    store(carried(b), job_.initial_bras, first_seed + b);
  }
}

void Worker::add_generators(const Reading& reading, size_t target, Complex* tangent) {
  const Shape shape = stack_.shape();
  reading.terms.add(
      tangent, state_, shape, lines_.get(),
      [&](size_t term) { return reading.of_terms[term].target == target; },
      [](size_t, size_t) { return 1.0; });
  for (const Slope& slope : reading.of_factors) {
    if (slope.target != target) continue;
    const size_t bit = schedule_.ops[slope.op].mask;
    const double phase = schedule_.factors[slope.factor].phase;
    const std::array<Term, 4> paulis{{{1, {bit, 0}}, {1, {bit, bit}}, {1, {0, bit}}, {phase, {}}}};
    const Rows<const double> axes = stack_.axis(slope);
    Words(paulis, Times::i)
        .add(
            tangent, state_, shape, lines_.get(), [&](size_t k) { return k < 3 || phase != 0; },
            [&](size_t k, size_t row) { return k < 3 ? axes[row][k * shape.height] : 1.0; });
  }
}

// Gates keep the norm, so the part of a tangent along the state is an imaginary multiple of it.
void Worker::remove_phase(Complex* tangent) {
  static const Words phase(std::array{Term{1, {}}}, Times::i);
  const Shape shape = stack_.shape();
  double* parts = lines_.get() + shape.height;
  phase.overlaps(tangent, state_, shape, lines_.get(),
                 [&](size_t, size_t row, double x) { parts[row] = x; });
  phase.add(
      tangent, state_, shape, lines_.get(), [](size_t) { return true; },
      [&](size_t, size_t row) { return -parts[row]; });
}

// Forward mode: at each reading, a tangent gains i times its angles' generators times the state.
void Worker::carry_tangents(size_t first_target, size_t n_tangents) {
  load_initial();
  for (size_t t = 0; t < n_tangents; ++t) std::fill_n(carried(t), size_, 0.0);
  std::vector<char> has_started(n_tangents);
  size_t position = schedule_.n_loaded;
  const auto advance = [&](size_t next) {
    const auto ops = schedule_.between(std::exchange(position, next), next);
    stack_.apply(ops, state_, Way::forward);
    for (size_t t = 0; t < n_tangents; ++t) {
      if (has_started[t]) stack_.apply(ops, carried(t), Way::forward);
    }
  };
  for (const Reading& reading : schedule_.readings) {
    advance(reading.position);
    for (size_t t = 0; t < n_tangents; ++t) {
      const auto is_own = [&](const Slope& slope) { return slope.target == first_target + t; };
      if (std::ranges::any_of(reading.of_factors, is_own) ||
          std::ranges::any_of(reading.of_terms, is_own)) {
        add_generators(reading, first_target + t, carried(t));
        has_started[t] = true;
      }
    }
  }
  advance(schedule_.ops.size());
  const size_t length = size_t{1} << program_.n_qubits;
  for (size_t t = 0; t < n_tangents; ++t) {
    if (!program_.mixed) remove_phase(carried(t));
    store(carried(t), {job_.tangents + (first_target + t) * job_.n_rows * length, length});
  }
}

}  // namespace hqnn::engine
