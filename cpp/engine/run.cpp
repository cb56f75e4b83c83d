#include "run.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "src/dispatch.hpp"
#include "src/kernels/amplitudes.hpp"

namespace hqnn::engine {
namespace {

using std::size_t;

constexpr size_t kMinStackQubits = 4;  // kMinStackSize doubles
// Measured: stacks of 128 KiB stay in the cache, or of 32 KiB if there are many. A call costs what
// a gate on 500 amplitudes does, and a blended term what three gates do.
constexpr size_t kMaxStackQubits = 13, kMaxStackQubitsOfMany = 11;
constexpr double kCallTime = 500, kTurnPasses = 3;
// Further bras wait for another pass through the circuit.
constexpr size_t kMaxBraAmplitudes = size_t{1} << 23;

void check_signals() {
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

bool varies(Rows<const double> angle, size_t first, size_t count) {
  for (size_t row = first + 1; angle.stride != 0 && row < first + count; ++row) {
    if (*angle[row] != *angle[first]) return true;
  }
  return false;
}

/// The height of stack that is estimated to be fastest. A tall stack shares the cost of a call
/// between its rows, but a gate whose angle differs between them takes several passes.
size_t choose_row_qubits(const Program& program, const Job& job) {
  double n_direct = 0, n_turns = 0;
  for (const Gate& gate : program.gates) {
    const bool turns = std::ranges::any_of(gate.slots, [&](size_t slot) {
      return varies(job.angles[slot], 0, std::min<size_t>(job.period, 16));
    });
    turns ? n_turns += static_cast<double>(gate.terms.size()) : ++n_direct;
  }
  const size_t lowest = kMinStackQubits - std::min(kMinStackQubits, program.n_qubits);
  const size_t most = job.n_seeds > 2 || job.tangents ? kMaxStackQubitsOfMany : kMaxStackQubits;
  size_t best = lowest;
  double least = std::numeric_limits<double>::infinity();
  for (size_t k = lowest; program.n_qubits + k <= most; ++k) {
    const auto n_stacks = static_cast<double>(((job.period - 1) >> k) + 1);
    const double passes =
        k == 0 ? static_cast<double>(program.gates.size()) : n_direct + kTurnPasses * n_turns;
    const double amplitudes = static_cast<double>(size_t{1} << (program.n_qubits + k));
    const double time = n_stacks * (passes + 1) * (kCallTime + amplitudes);
    if (time < least) least = time, best = k;
  }
  return best;
}

/// The angles of a Rot that turn the axes of its first two factors.
struct Tilt {
  double cos_theta, sin_theta, cos_omega, sin_omega;
};

/// Works through a job, one stack of rows at a time.
class Runner {
 public:
  Runner(const Program& program, const Job& job)
      : program_(program),
        job_(job),
        row_qubits_(choose_row_qubits(program, job)),
        length_(size_t{1} << program.n_qubits),
        n_weights_(Stack::weight_count(row_qubits_)),
        scratch_(length_ << row_qubits_),
        state_(program, row_qubits_, scratch_),
        shared_angles_(program.n_slots),
        varies_(program.n_slots),
        cos_sin_(program.terms.size()),
        tilts_(program.terms.size()),
        weights_(n_weights_),
        overlaps_(size_t{1} << row_qubits_) {
    const size_t n_wanted = job.tangents ? job.n_targets : job.n_seeds;
    const size_t n_bras = std::min(n_wanted, std::max<size_t>(kMaxBraAmplitudes / length_, 1));
    while (bras_.size() < n_bras) bras_.emplace_back(program, row_qubits_, scratch_);
    for (size_t stage = 0; job.n_seeds != 0 && stage < program.stages.size(); ++stage) {
      const auto wanted = [&](const Gate& gate) {
        return std::ranges::any_of(gate.slots, [&](size_t slot) { return job.targets[slot] >= 0; });
      };
      if (job.initial_bras || std::ranges::any_of(program.stages[stage], wanted)) {
        n_stages_ = stage + 1;
      }
      if (program.mixed && std::ranges::any_of(program.stages[stage], wanted)) {
        kept_.emplace(stage, length_ << row_qubits_);
      }
    }
    if (program.mixed) identity_.emplace(program, row_qubits_, scratch_).load_identity_matrix();
  }

  void run() {
    for (first_ = 0; first_ < job_.n_rows; first_ += count_) {
      count_ =
          std::min({overlaps_.size(), job_.n_rows - first_, job_.period - first_ % job_.period});
      check_signals();
      read_angles();
      forward();
      if (job_.states) state_.store(job_.states[first_], job_.states.stride, count_);
      for (size_t w = 0; job_.values && w < job_.words.size(); ++w) {
        dual().overlap(job_.words[w], 0, state_.read(), overlaps_.data());
        for (size_t row = 0; row < count_; ++row) job_.values[first_ + row][w] = overlaps_[row];
      }
      for (size_t seed = 0; seed < job_.n_seeds; seed += bras_.size()) {
        if (seed != 0 && !program_.mixed) forward();
        backward(seed, std::min(bras_.size(), job_.n_seeds - seed));
      }
      for (size_t target = 0; job_.tangents && target < job_.n_targets; target += bras_.size()) {
        carry_tangents(target, std::min(bras_.size(), job_.n_targets - target));
      }
    }
  }

 private:
  /// Fills `weights_` with (real_factor * value, value) for each row.
  template <class Value>
  void spread(double real_factor, Value value) {
    const size_t width = 2 * overlaps_.size();
    for (size_t row = 0; row < count_; ++row) {
      const double weight = value(first_ + row);
      weights_[2 * row] = real_factor * weight;
      weights_[2 * row + 1] = weight;
    }
    std::fill_n(weights_.data() + 2 * count_, width - 2 * count_, 0.0);
    for (size_t j = width; j < n_weights_; ++j) weights_[j] = weights_[j - width];
  }

  void read_angles() {
    for (size_t slot = 0; slot < program_.n_slots; ++slot) {
      shared_angles_[slot] = *job_.angles[slot][first_];
      varies_[slot] = varies(job_.angles[slot], first_, count_);
    }
    for (const Gate& gate : program_.gates) {
      if (is_shared(gate)) {
        if (gate.is_rot() && !bras_.empty()) {
          const double theta = shared_angles_[gate.slots[1]], omega = shared_angles_[gate.slots[2]];
          tilts_[gate.terms[0]] = {std::cos(theta), std::sin(theta), std::cos(omega),
                                   std::sin(omega)};
        }
        continue;
      }
      for (const size_t index : gate.terms) {
        const Term& term = program_.terms[index];
        spread(-1, [angle = job_.angles[term.slot], factor = term.coefficient](size_t row) {
          return factor * *angle[row];
        });
        auto& table = cos_sin_[index];
        table.resize(2 * n_weights_);
        kernels::active<kernels::Amplitudes>().cos_sin(weights_.data(), n_weights_, table.data(),
                                                       table.data() + n_weights_);
      }
    }
  }

  [[nodiscard]] bool is_shared(const Gate& gate) const {
    return std::ranges::none_of(gate.slots, [&](size_t slot) { return varies_[slot] != 0; });
  }

  void apply(const Gate& gate, Stack& stack, bool undo) {
    check_signals();
    if (is_shared(gate)) return stack.apply(gate, shared_angles_, undo);
    for (size_t i = 0; i < gate.terms.size(); ++i) {
      const size_t index = gate.terms[undo ? gate.terms.size() - 1 - i : i];
      const double* table = cos_sin_[index].data();
      stack.turn(program_.terms[index].word, table, table + n_weights_, undo);
    }
  }

  /// Calls use(word, slot, weight) for the parts of the gate's derivatives, as seen after the gate:
  /// by the angle in `slot`, it is the sum of i * weight(row) * word. Equal words come together.
  template <class Use>
  void for_each_generator(const Gate& gate, Use use) const {
    if (!gate.is_rot()) {
      for (const size_t index : gate.terms) {
        const Term& term = program_.terms[index];
        use(term.word, term.slot, [&](size_t) { return term.coefficient; });
      }
      return;
    }
    const auto parts = [&](auto tilt) {
      const size_t bit = program_.terms[gate.terms[0]].word.z;
      const size_t phi = gate.slots[0], theta = gate.slots[1], omega = gate.slots[2];
      const Word x{bit, 0}, y{bit, bit}, z{0, bit};
      use(x, phi, [&](size_t row) { return -0.5 * tilt(row).sin_theta * tilt(row).cos_omega; });
      use(x, theta, [&](size_t row) { return 0.5 * tilt(row).sin_omega; });
      use(y, phi, [&](size_t row) { return -0.5 * tilt(row).sin_theta * tilt(row).sin_omega; });
      use(y, theta, [&](size_t row) { return -0.5 * tilt(row).cos_omega; });
      use(z, phi, [&](size_t row) { return -0.5 * tilt(row).cos_theta; });
      use(z, omega, [](size_t) { return -0.5; });
    };
    if (is_shared(gate)) return parts([tilt = tilts_[gate.terms[0]]](size_t) { return tilt; });
    // The tables hold the cosine and sine of half of each angle at 2 * row.
    const double *a = cos_sin_[gate.terms[1]].data(), *b = cos_sin_[gate.terms[2]].data();
    parts([a, b, sines = n_weights_](size_t row) {
      const double c = a[2 * row], s = a[sines + 2 * row], d = b[2 * row], t = b[sines + 2 * row];
      return Tilt{c * c - s * s, 2 * s * c, d * d - t * t, 2 * t * d};
    });
  }

  void load_initial() {
    job_.initial ? state_.load(job_.initial[first_], job_.initial.stride, count_)
                 : state_.load_ground_state();
  }

  void forward() {
    load_initial();
    if (kept_.empty()) {
      for (const Gate& gate : program_.gates) apply(gate, state_, false);
      return;
    }
    for (size_t stage = program_.stages.size(); stage-- > 0;) {
      for (const Gate& gate : program_.stages[stage] | std::views::reverse)
        apply(gate, state_, false);
      if (const auto kept = kept_.find(stage); kept != kept_.end()) {
        std::copy_n(state_.read(), 2 * length_ << row_qubits_, kept->second.data);
      }
    }
  }

  /// What the state is paired with in an expectation: <s|P|s>, or Tr(P rho) = <1|P|rho>.
  Stack& dual() { return identity_ ? *identity_ : state_; }

  /// Forward-mode derivatives: a gate adds i * generator * state to the tangent of its angle.
  void carry_tangents(size_t first_target, size_t n_tangents) {
    load_initial();
    for (size_t t = 0; t < n_tangents; ++t) bras_[t].clear();
    std::vector<char> started(n_tangents);
    for (const Gate& gate : program_.gates) {
      apply(gate, state_, false);
      for (size_t t = 0; t < n_tangents; ++t) {
        if (started[t]) apply(gate, bras_[t], false);
      }
      for_each_generator(gate, [&](Word word, size_t slot, auto weight) {
        const size_t t = static_cast<size_t>(job_.targets[slot]) - first_target;
        if (t >= n_tangents) return;  // also an unwanted or earlier target, which wraps around
        spread(-1, [&](size_t row) { return weight(row - first_); });
        bras_[t].add(word, state_, weights_.data(), true);
        started[t] = 1;
      });
    }
    for (size_t t = 0; t < n_tangents; ++t) {
      Complex* start = job_.tangents[first_] + (first_target + t) * length_;
      bras_[t].store(start, job_.tangents.stride, count_);
    }
  }

  /// Returns the wires that the seed's function may read.
  size_t load_bra(Stack& bra, size_t seed) {
    constexpr size_t kAll = ~size_t{0};
    if (job_.bras) {
      bra.load(job_.bras[first_] + seed * length_, job_.bras.stride, count_);
      return kAll;
    }
    bra.clear();
    size_t read = program_.mixed ? kAll : 0;
    for (size_t w = 0; w < job_.words.size(); ++w) {
      const size_t column = seed * job_.words.size() + w;
      if (job_.seeds.stride == 0 && job_.seeds.data[column] == 0) continue;
      const double factor = program_.mixed ? 1 : 2;  // a pure state stands on both sides
      spread(1, [&](size_t row) { return factor * job_.seeds[row][column]; });
      bra.add(job_.words[w], dual(), weights_.data(), false);
      read |= job_.words[w].x | job_.words[w].z;
    }
    return read;
  }

  void add_derivatives(const Gate& gate, size_t stage, Stack& bra, size_t seed) {
    std::optional<Word> measured;
    for_each_generator(gate, [&](Word word, size_t slot, auto weight) {
      const std::ptrdiff_t target = job_.targets[slot];
      if (target < 0) return;
      if (std::exchange(measured, word) != word) {
        const double* ket = program_.mixed ? kept_.at(stage).data : state_.read();
        bra.overlap(word, 1, ket, overlaps_.data());
      }
      const Rows<double> column{job_.jacobian[first_] + seed * job_.n_targets + target,
                                job_.jacobian.stride};
      for (size_t row = 0; row < count_; ++row) *column[row] += weight(row) * overlaps_[row];
    });
  }

  /// The adjoint method: walks the state and the bras back through the circuit together.
  void backward(size_t first_seed, size_t n_bras) {
    std::vector<size_t> light_cones(n_bras);  // outside its own, a bra's derivatives are zero
    for (size_t b = 0; b < n_bras; ++b) light_cones[b] = load_bra(bras_[b], first_seed + b);
    for (size_t stage = 0; stage < n_stages_; ++stage) {
      const auto& gates = program_.stages[stage];
      const bool more = stage + 1 < n_stages_;
      for (size_t b = 0; b < n_bras; ++b) {
        for (const Gate& gate : gates) {
          if ((gate.bits & light_cones[b]) == 0) continue;
          light_cones[b] |= gate.bits;
          add_derivatives(gate, stage, bras_[b], first_seed + b);
        }
        if (more || job_.initial_bras) undo(gates, bras_[b]);
      }
      if (more && !program_.mixed) undo(gates, state_);
    }
    for (size_t b = 0; job_.initial_bras && b < n_bras; ++b) {
      Complex* start = job_.initial_bras[first_] + (first_seed + b) * length_;
      bras_[b].store(start, job_.initial_bras.stride, count_);
    }
  }

  void undo(const std::vector<Gate>& gates, Stack& stack) {
    for (const Gate& gate : gates) apply(gate, stack, true);
  }

  const Program& program_;
  const Job& job_;
  const size_t row_qubits_, length_, n_weights_;
  size_t n_stages_ = 0;  // those after the last wanted derivative are skipped
  Buffer scratch_;
  Stack state_;
  std::deque<Stack> bras_;  // or tangents
  std::optional<Stack> identity_;
  std::map<size_t, Buffer> kept_;  // a density matrix after each stage that is differentiated

  // The rows in the stack.
  size_t first_ = 0, count_ = 0;
  std::vector<double> shared_angles_;
  std::vector<char> varies_;
  std::vector<std::vector<double>> cos_sin_;  // by term
  std::vector<Tilt> tilts_;                   // of shared Rots, by their first term
  std::vector<double> weights_, overlaps_;
};

}  // namespace

void run(const Program& program, const Job& job) {
  if (job.n_rows != 0) Runner(program, job).run();
}

}  // namespace hqnn::engine
