#include "hqnn/walks.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>

#include "dispatch.hpp"
#include "packed_word.hpp"
#include "parallel.hpp"
#include "walk_plan.hpp"

namespace hqnn {
namespace {

using kernels::Walks;
using std::size_t;
using std::uint64_t;

constexpr size_t kTaskBlocks = 16, kTaskWalks = kTaskBlocks * Walks::kCount;
constexpr size_t kRoundTasks = 4096;  // bounds the memory for their sums
// Groups share no walk and no place in the table of rows, so their scatter gives the errors.
constexpr size_t kGroups = kRowBlocks * Walks::kWords;
constexpr double kEnoughScorers = 30;
constexpr double kWantedError = 0.009, kWantedBound = 1e-6;
constexpr double kMostWork = 6e11;  // walks times their cost: some seconds of one core
constexpr size_t kMostWalks = size_t{1} << 30;

/// Vigna's SplitMix64, whose nearby seeds give unrelated streams.
uint64_t split_mix(uint64_t& state) {
  uint64_t value = state += 0x9e3779b97f4a7c15;
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

uint64_t sum_of_bytes(uint64_t word) {
  constexpr uint64_t kEven = 0x00ff00ff00ff00ff;
  return ((word & kEven) + (word >> 8 & kEven)) * 0x0001000100010001 >> 48;
}

struct GroupSums {
  double survivors = 0, score = 0;
};
using TaskSums = std::array<GroupSums, Walks::kWords>;

/// One thread's memory. Its totals are whole numbers, so their sum does not depend on the threads.
class Worker {
 public:
  explicit Worker(const WalkPlan& plan)
      : totals(2 + plan.scores.size()),
        plan_(plan),
        letters_(2 * plan.n_wires),
        records_(plan.n_records),
        counts_(totals.size()) {}

  TaskSums run(size_t task, uint64_t seed) {
    uint64_t state = split_mix(seed) ^ task;
    state = split_mix(state);
    TaskSums sums{};
    const bool pairs_rows = !plan_.row_rules[0].empty() && !plan_.mean_tallies.empty();
    walk(task, state, false);
    add_counts(sums, pairs_rows ? 2 + plan_.square_tallies.size() : totals.size());
    if (pairs_rows) {
      walk(task, state, true);
      add_counts(sums, totals.size());
    }
    return sums;
  }

  std::vector<uint64_t> totals;

 private:
  void walk(size_t task, uint64_t state, bool pairs_rows) {
    Walks random[2];
    for (Walks& half : random) std::ranges::generate(half.words, [&] { return split_mix(state); });
    const kernels::WalkBlock block{
        .steps = plan_.steps.data(),
        .n_steps = plan_.steps.size(),
        .factors = plan_.factors.data(),
        .turn_rules = plan_.turn_rules.data(),
        .row_rules = plan_.row_rules[task % kRowBlocks].data(),
        .survivals = plan_.survivals.data(),
        .pairs_rows = pairs_rows,
        .x = letters_.data(),
        .z = letters_.data() + plan_.n_wires,
        .n_wires = plan_.n_wires,
        .random = random,
        .records = records_.data(),
        .square_tallies = plan_.square_tallies.data(),
        .n_square_tallies = plan_.square_tallies.size(),
        .mean_tallies = plan_.mean_tallies.data(),
        .n_mean_tallies = plan_.mean_tallies.size(),
        .counts = counts_.data(),
    };
    std::ranges::fill(counts_, Walks{});
    for (size_t number = 0; number < kTaskBlocks; ++number) {
      start(state);
      kernels::active<kernels::PauliWalks>().walk(block);
    }
  }

  /// Gives each walk a term, with the chance of its coefficient's square.
  void start(uint64_t& state) {
    std::ranges::fill(letters_, Walks{});
    const auto give = [&](const PauliWord& word, size_t place, uint64_t walks) {
      for (const PauliFactor& factor : word) {
        if (has_x(factor)) letters_[factor.wire].words[place] |= walks;
        if (has_z(factor)) letters_[plan_.n_wires + factor.wire].words[place] |= walks;
      }
    };
    const std::vector<double>& sums = plan_.summed_squares;
    for (size_t place = 0; place < Walks::kWords; ++place) {
      if (sums.size() == 1) give(plan_.starts[0], place, ~uint64_t{0});
      for (size_t bit = 0; bit < 64 && sums.size() > 1; ++bit) {
        const double drawn = static_cast<double>(split_mix(state) >> 11) * 0x1p-53 * sums.back();
        const size_t term = std::upper_bound(sums.begin(), sums.end() - 1, drawn) - sums.begin();
        give(plan_.starts[term], place, uint64_t{1} << bit);
      }
    }
  }

  void add_counts(TaskSums& sums, size_t n_counts) {
    for (size_t count = 0; count < n_counts; ++count) {
      const double score = count < 2 ? 0 : plan_.scores[count - 2].value;
      uint64_t total = 0;
      for (size_t place = 0; place < Walks::kWords; ++place) {
        const auto walks = static_cast<int>(sum_of_bytes(counts_[count].words[place]));
        total += walks;
        sums[place].score += score * walks;
        if (count == 0) sums[place].survivors += walks;
      }
      totals[count] += total;
    }
  }

  const WalkPlan& plan_;
  std::vector<Walks> letters_, records_, counts_;
};

class Walking {
 public:
  Walking(const WalkCircuit& circuit, const WalkObservable& observable, uint64_t seed)
      : plan(circuit, observable),
        size(
            std::ldexp(plan.summed_squares.back(), -static_cast<int>(observable.projected.size()))),
        n_gates_(circuit.gates.size()),
        seed_(seed) {}

  void extend_to(size_t n_walks) {
    for (const size_t end = round_up(ceil_div(n_walks, kTaskWalks), kRowBlocks); n_tasks_ < end;) {
      std::vector<TaskSums> sums(std::min(end - n_tasks_, kRoundTasks));
      const double work = plan.cost * static_cast<double>(sums.size() * kTaskWalks) / 32;
      const size_t n_workers = worker_count(sums.size(), work);
      while (workers_.size() < n_workers) workers_.emplace_back(plan);
      parallel_for(sums.size(), n_workers, [&](size_t task, size_t worker) {
        sums[task] = workers_[worker].run(n_tasks_ + task, seed_);
      });
      for (const TaskSums& own : sums) {
        GroupSums* group = &groups_[n_tasks_++ % kRowBlocks * Walks::kWords];
        for (const auto& [survivors, score] : own) {
          group->survivors += survivors;
          group++->score += score;
        }
      }
    }
  }

  [[nodiscard]] WalkResult result() const {
    WalkResult found{};
    found.n_walks = n_tasks_ * kTaskWalks;
    const double unit = size / static_cast<double>(found.n_walks);
    std::tie(found.mean_square, found.mean_square_error) = estimate(&GroupSums::survivors, unit);
    const auto [total, error] = estimate(&GroupSums::score, unit);
    found.variances.resize(n_gates_);
    found.in_reach.resize(n_gates_);
    for (size_t i = 0; i < plan.scores.size(); ++i) {
      found.variances[plan.scores[i].gate] += unit * plan.scores[i].value * total_of(2 + i);
      found.in_reach[plan.scores[i].gate] = true;
    }
    // Taking away a sampled mean can leave a variance below zero.
    found.total_variance = std::max(total, 0.0);
    double positive = 0;
    for (double& variance : found.variances) positive += variance = std::max(variance, 0.0);
    for (double& own : found.variances) own *= positive > 0 ? found.total_variance / positive : 0;

    const double n_scorers = total_of(1);
    found.total_variance_error = error;
    found.total_variance_bound = found.total_variance + 2 * error;
    if (n_scorers < kEnoughScorers && plan.largest_score > 0) {
      found.total_variance_bound =  // Poisson's, if each had the largest score
          unit * plan.largest_score * (n_scorers + 2 * std::sqrt(n_scorers) + 3);
    }
    if (plan.largest_score > 0 && (n_scorers < kEnoughScorers || total < 3 * error)) {
      found.total_variance_error = std::numeric_limits<double>::quiet_NaN();
    }
    return found;
  }

  const WalkPlan plan;
  const double size;  // the sum of the squared coefficients of all words

 private:
  [[nodiscard]] double total_of(size_t count) const {
    uint64_t total = 0;
    for (const Worker& worker : workers_) total += worker.totals[count];
    return static_cast<double>(total);
  }

  [[nodiscard]] std::pair<double, double> estimate(double GroupSums::* field, double unit) const {
    double sum = 0, scatter = 0;
    for (const GroupSums& group : groups_) sum += group.*field;
    for (const GroupSums& group : groups_) scatter += std::pow(group.*field - sum / kGroups, 2);
    return {unit * sum, unit * std::sqrt(scatter * kGroups / (kGroups - 1))};
  }

  size_t n_gates_, n_tasks_ = 0;
  uint64_t seed_;
  std::vector<Worker> workers_;
  std::array<GroupSums, kGroups> groups_{};
};

}  // namespace

WalkResult pauli_walks(const WalkCircuit& circuit, const WalkObservable& observable,
                       const WalkOptions& options) {
  if (const auto gate = interfering_gate(circuit, observable)) {
    const bool is_gate = *gate < circuit.gates.size();
    throw std::invalid_argument(
        "the paths that part at " +
        (is_gate ? "gates[" + std::to_string(*gate) + "]" : "the observable") + " interfere");
  }
  if (options.n_walks > kMostWalks << 10) throw std::invalid_argument("n_walks is too large");
  Walking walking(circuit, observable, options.seed);
  walking.extend_to(options.n_walks > 0 ? options.n_walks : 2 * kRowBlocks * kTaskWalks);
  WalkResult found = walking.result();
  if (options.n_walks > 0) return found;

  const auto n_weights = static_cast<double>(std::ranges::count(found.in_reach, true));
  const double wanted_bound = kWantedBound * n_weights * std::min(walking.size, 1.0);
  const auto most = std::min(static_cast<size_t>(kMostWork / (walking.plan.cost + 1)), kMostWalks);
  while (!(found.total_variance_error <= kWantedError * found.total_variance) &&
         found.total_variance_bound > wanted_bound && found.n_walks < most) {
    const double earlier_error = found.total_variance_error;
    const double excess = earlier_error / (kWantedError * found.total_variance);
    const double growth = std::isnan(excess) ? 4 : std::clamp(1.2 * excess * excess, 2.0, 16.0);
    walking.extend_to(std::min(static_cast<size_t>(growth * found.n_walks), most));
    found = walking.result();
    // More walks do not lower the error that comes from the rows.
    if (!walking.plan.row_rules[0].empty() && found.total_variance_error > 0.9 * earlier_error)
      break;
  }
  return found;
}

}  // namespace hqnn
