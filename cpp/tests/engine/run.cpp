#include <chrono>
#include <thread>

#include "oracle.hpp"

namespace {

using hqnn::engine::Job;
using hqnn::engine::Program;
using hqnn::engine::run;

constexpr double kStep = 1e-5, kDifferenceError = 1e-8;

/// With a last stack that is not full, and with states that are cut into blocks.
std::vector<Circuit> circuits() {
  return {{1, 6, 3},  {2, 20, 5},  {3, 30, 131},     {5, 40, 3},
          {9, 24, 3}, {15, 10, 1}, {2, 12, 3, true}, {6, 24, 19, true}};
}

/// Asks for each word's derivatives by every slot.
struct Slopes {
  Slopes(const Circuit& circuit, Job given)
      : job(std::move(given)),
        values{job.n_rows, 3},
        jacobian{job.n_rows, 3 * circuit.angles.cols} {
    job.words = circuit.words();
    job.n_targets = circuit.angles.cols;
    job.targets.assign(job.angles.size(), -1);
    std::iota(job.targets.begin(), job.targets.begin() + job.n_targets, 0);
  }

  Slopes& fill(const Program& program) {
    static constexpr double kEachWord[] = {1, 0, 0, 0, 1, 0, 0, 0, 1};
    job.values = {values.values.data(), values.cols};
    job.n_seeds = 3;
    job.seeds = {kEachWord, 0};
    job.jacobian = {jacobian.values.data(), jacobian.cols};
    run(program, job);
    return *this;
  }

  Job job;
  Matrix<> values, jacobian;
};

double distance(const Complex* found, const Amplitudes& expected) {
  double sum = 0;
  for (size_t i = 0; i < expected.size(); ++i) sum += std::norm(found[i] - expected[i]);
  return std::sqrt(sum);
}

TEST(Engine, StatesAndTangentsMatchTextbookMatrices) {
  for (const Circuit& circuit : circuits()) {
    const size_t n_slots = circuit.angles.cols, length = circuit.length();
    Job job = circuit.job();
    Matrix<Complex> states{job.n_rows, length}, tangents{n_slots * job.n_rows, length};
    job.states = {states.values.data(), states.cols};
    job.tangents = tangents.values.data();
    job.targets.resize(job.n_targets = n_slots);
    std::iota(job.targets.begin(), job.targets.end(), 0);
    run(circuit.program(), job);

    const size_t row = job.n_rows - 1;
    EXPECT_LT(distance(&states(row, 0), circuit.state(row)), 1e-13) << circuit.n_qubits;
    for (size_t slot = 0; slot < n_slots; slot += 1 + length / 1000) {
      Amplitudes slope = circuit.state(row, slot, kStep);
      const Amplitudes below = circuit.state(row, slot, -kStep);
      for (size_t i = 0; i < length; ++i) slope[i] = (slope[i] - below[i]) / (2 * kStep);
      Complex along = 0;
      for (size_t i = 0; !circuit.mixed && i < length; ++i)
        along += std::conj(states(row, i)) * slope[i];
      for (size_t i = 0; i < length; ++i) slope[i] -= along * states(row, i);
      EXPECT_LT(distance(&tangents(slot * job.n_rows + row, 0), slope), kDifferenceError) << slot;
    }
  }
}

TEST(Engine, ExpectationsAndTheirSlopesMatchDifferences) {
  for (const Circuit& circuit : circuits()) {
    Slopes found(circuit, circuit.job());
    found.fill(circuit.program());
    const size_t row = circuit.angles.rows - 1, n_slots = circuit.angles.cols;
    for (size_t slot = 0; slot < n_slots; slot += 1 + circuit.length() / 1000) {
      const Amplitudes above = circuit.state(row, slot, kStep);
      const Amplitudes below = circuit.state(row, slot, -kStep);
      for (size_t w = 0; w < 3; ++w) {
        const Word word = circuit.words()[w];
        const double high = circuit.expectation(word, above),
                     low = circuit.expectation(word, below);
        EXPECT_NEAR(found.values(row, w), (high + low) / 2, kDifferenceError);
        EXPECT_NEAR(found.jacobian(row, w * n_slots + slot), (high - low) / (2 * kStep),
                    kDifferenceError)
            << circuit.n_qubits << " qubits, slot " << slot;
      }
    }
  }
}

TEST(Engine, AProgramAlongADirectionGivesTheNextDerivatives) {
  for (const Circuit& circuit : circuits()) {
    const size_t n_slots = circuit.angles.cols;
    const Matrix<> direction = random_matrix(circuit.angles.rows, n_slots, 7);
    std::vector<size_t> slots;
    Job job = circuit.job();
    Circuit above = circuit, below = circuit;
    for (size_t slot = 0; slot < n_slots; slot += 2) {
      slots.push_back(slot);
      job.angles.push_back({&direction(0, slot), n_slots});
      for (size_t row = 0; row < job.n_rows; ++row) {
        above.angles(row, slot) += kStep * direction(row, slot);
        below.angles(row, slot) -= kStep * direction(row, slot);
      }
    }
    Slopes found(circuit, job), high(above, above.job()), low(below, below.job());
    found.fill(circuit.program().along(slots));
    high.fill(circuit.program());
    low.fill(circuit.program());
    for (const auto result : {&Slopes::values, &Slopes::jacobian}) {
      for (size_t i = 0; i < (found.*result).values.size(); ++i) {
        const double difference = (high.*result).values[i] - (low.*result).values[i];
        ASSERT_NEAR((found.*result).values[i], difference / (2 * kStep), kDifferenceError);
      }
    }
  }
}

TEST(Engine, SavedStatesGiveTheBitsOfASecondForwardPass) {
  for (const Circuit& circuit : circuits()) {
    Slopes afresh(circuit, circuit.job()), resumed(circuit, circuit.job());
    Job forward = resumed.job;
    forward.saves = true;
    const auto saved = run(circuit.program(), forward);
    ASSERT_TRUE(saved);
    resumed.job.saved = saved.get();
    EXPECT_EQ(resumed.fill(circuit.program()).jacobian.values,
              afresh.fill(circuit.program()).jacobian.values);
  }
}

TEST(Engine, AnyNumberOfThreadsGivesTheSameBits) {
  for (const Circuit& circuit :
       {Circuit(7, 60, 100), Circuit(14, 40, 1), Circuit(8, 40, 30, true)}) {
    expect_same_for_any_thread_count(
        [&] { return Slopes(circuit, circuit.job()).fill(circuit.program()).jacobian.values; });
  }
}

TEST(Engine, CallersOnSeveralThreadsShareAProgram) {
  const Circuit circuit(7, 60, 100);
  const Program program = circuit.program();
  Slopes first(circuit, circuit.job()), second(circuit, circuit.job());
  std::thread other([&] { first.fill(program); });
  second.fill(program);
  other.join();
  EXPECT_EQ(first.jacobian.values, second.jacobian.values);
}

TEST(Engine, MemoryIsCountedForEachThread) {
  const Circuit circuit(14, 40, 8);
  size_t thread_bytes = 0, asked = 0;
  hqnn::set_thread_count(3);
  run(circuit.program(), circuit.job(), [&](size_t bytes, size_t n_threads) {
    thread_bytes = bytes, asked = n_threads;
    return size_t{1};
  });
  hqnn::set_thread_count(0);
  EXPECT_EQ(asked, 3u);
  EXPECT_GE(thread_bytes, circuit.length() * sizeof(Complex));
}

TEST(Engine, AHookThatThrowsStopsEveryThread) {
  struct Stop {};
  const Program program(3, false, 0, {{"CNOT", {0, 1}}});
  Job endless;
  endless.n_rows = size_t{1} << 50;
  const hqnn::ProgressHook hook([](double) { throw Stop{}; });
  EXPECT_THROW(run(program, endless), Stop);
}

TEST(Engine, MalformedGatesAreRefused) {
  const std::pair<const char*, Instruction> cases[] = {
      {"wires", {"CNOT", {0, 0}}},
      {"wires", {"CNOT", {0, 2}}},
      {"wires", {"MultiRZ", {}, false, {}, {0}}},
      {"name of a gate", {"CNOT", {0}}},
      {"name of a gate", {"PauliRot", {0}}},
      {"number of angles", {"RX", {0}}},
      {"slots", {"RX", {0}, false, {}, {1}}},
      {"matrix", {"Unitary", {0, 1}, false, {1, 0, 0, 1}}},
      {"use of a matrix", {"Channel", {0}, true, {1, 0, 0, 1}}},
  };
  for (const auto& bad : cases)
    expect_refusal(bad.first, [&] { Program(2, false, 1, {bad.second}); });
}

}  // namespace
