// Times each family of kernels through the public interface, on one thread and on all.
#include <benchmark/benchmark.h>

#include <hqnn/hqnn.hpp>
#include <random>

namespace {

using benchmark::State;
using std::size_t;

std::vector<double> random_values(size_t count) {
  std::mt19937_64 engine(0);
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<double> values(count);
  for (double& value : values) value = uniform(engine);
  return values;
}

/// Times `call`, which does `amount` of `unit` each time.
template <class Call>
void measure(State& state, const char* unit, double amount, Call call) {
  for (auto _ : state) {
    call();
    benchmark::ClobberMemory();
  }
  state.counters[unit] = {amount, benchmark::Counter::kIsIterationInvariantRate};
}

/// Random rows in two classes, of the shape in the benchmark's second and third argument.
struct Samples {
  explicit Samples(const State& state) : rows(state.range(1)), cols(state.range(2)) {
    for (size_t row = 0; row < rows; row += 2) labels[row] = 1;
  }
  [[nodiscard]] hqnn::MatrixView<const double> view() const { return {values.data(), rows, cols}; }
  [[nodiscard]] double pairs() const { return rows * (rows - 1.0) / 2; }

  size_t rows, cols;
  std::vector<double> values = random_values(rows * cols);
  std::vector<std::int8_t> labels = std::vector<std::int8_t>(rows);
};

void inert_gates(State& state) {
  using enum hqnn::GateKind;
  const size_t n_wires = state.range(0);
  std::vector<hqnn::Gate> gates;
  for (int layer = 0; layer < state.range(1); ++layer) {
    for (size_t wire = 0; wire < n_wires; ++wire) {
      gates.push_back({cnot, {wire, (wire + 1) % n_wires}});
      for (const auto kind : {diagonal, mixing, diagonal}) gates.push_back({kind, {wire}});
    }
  }
  const std::vector measured(n_wires, hqnn::Content::diagonal);
  measure(state, "gates", gates.size(), [&] { return hqnn::inert_gates(gates, measured); });
}

void meyer_wallach(State& state) {
  const size_t rows = state.range(1), cols = size_t{1} << state.range(2);
  const auto parts = random_values(rows * cols + 1);
  std::vector<std::complex<double>> states(rows * cols);
  for (size_t i = 0; i < states.size(); ++i) states[i] = {parts[i], parts[i + 1]};
  measure(state, "amplitudes", states.size(),
          [&] { return hqnn::meyer_wallach({states.data(), rows, cols}); });
}

void separation_measures(State& state) {
  const Samples samples(state);
  measure(state, "pairs", samples.pairs(),
          [&] { return hqnn::separation_measures(samples.view(), samples.labels); });
}

void pairwise_distances(State& state) {
  const Samples samples(state);
  const auto counts = hqnn::pair_counts(samples.labels);
  std::vector<double> within(counts.within), between(counts.between);
  measure(state, "pairs", samples.pairs(),
          [&] { hqnn::pairwise_distances(samples.view(), samples.labels, within, between); });
}

void fisher_ratio(State& state) {
  const Samples samples(state);
  measure(state, "rows", samples.rows,
          [&] { return hqnn::fisher_discriminant_ratio(samples.view(), samples.labels); });
}

void effective_rank(State& state) {
  const Samples samples(state);
  measure(state, "rows", samples.rows, [&] { return hqnn::effective_rank(samples.view()); });
}

void add_gram(State& state) {
  const Samples jacobian(state);
  const size_t rows = jacobian.rows;
  std::vector<double> kernel(rows * rows);
  measure(state, "flop", rows * (rows + 1.0) * jacobian.cols,
          [&] { hqnn::add_gram({kernel.data(), rows, rows}, jacobian.view(), 0.5); });
}

/// Registers a threaded kernel at each size. Its first argument is the thread count.
void add(const char* name, void (*run)(State&), const char* width,
         std::initializer_list<std::pair<int, int>> sizes) {
  auto* family = benchmark::RegisterBenchmark(name, [run](State& state) {
    hqnn::set_thread_count(state.range(0));
    run(state);
  });
  family->ArgNames({"threads", "rows", width})->UseRealTime()->Unit(benchmark::kMillisecond);
  const int all_threads = hqnn::thread_count();
  for (const auto& [rows, size] : sizes) {
    family->Args({1, rows, size});
    if (all_threads > 1) family->Args({all_threads, rows, size});
  }
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::AddCustomContext("instruction_set", hqnn::instruction_set());

  benchmark::RegisterBenchmark("inert_gates", inert_gates)
      ->ArgNames({"wires", "layers"})
      ->Args({8, 10})
      ->Args({100, 1'000})
      ->Unit(benchmark::kMillisecond);
  add("meyer_wallach", meyer_wallach, "qubits", {{262'144, 4}, {4'096, 10}, {16, 18}, {1, 22}});
  add("separation_measures", separation_measures, "cols", {{20'000, 8}, {10'000, 64}});
  add("pairwise_distances", pairwise_distances, "cols", {{5'000, 8}, {5'000, 64}});
  add("fisher_ratio", fisher_ratio, "cols", {{1'000'000, 8}, {50'000, 128}});
  add("effective_rank", effective_rank, "cols", {{1'000'000, 8}, {50'000, 128}});
  add("add_gram", add_gram, "depth", {{100, 2'000}, {3'000, 20}, {3'000, 500}});

  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
