// Times each family of kernels through the public interface, on one thread and on all.
#include <omp.h>

#include <map>
#include <set>

#include "harness.hpp"

namespace {

struct Sizes {
  const char* width;
  std::vector<std::pair<int, int>> shapes;
};

const std::map<std::string, Sizes> kSizes = {
    {"meyer_wallach", {"qubits", {{262'144, 4}, {4'096, 9}, {16, 18}}}},
    {"separation_measures", {"cols", {{2'000, 8}, {20'000, 8}, {10'000, 63}}}},
    {"pairwise_distances", {"cols", {{5'000, 8}, {5'000, 63}}}},
    {"fisher_discriminant_ratio", {"cols", {{1'000'000, 8}, {50'000, 127}}}},
    {"effective_rank", {"cols", {{1'000'000, 8}, {50'000, 127}}}},
    {"add_gram", {"depth", {{100, 2'000}, {3'000, 20}, {3'000, 500}}}},
    {"fidelities", {"qubits", {{2'000, 5}, {1'000, 11}}}},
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
  measure(state, [&] { return hqnn::inert_gates(gates, measured).size(); });
}

void meyer_wallach(State& state) {
  const States states(state);
  measure(state, [&] { return hqnn::meyer_wallach(states.view()); }, sum);
}

void separation_measures(State& state) {
  const Samples samples(state);
  const auto counts = hqnn::pair_counts(samples.labels);
  measure(state, [&] {
    const auto found = hqnn::separation_measures(samples.view(), samples.labels);
    return found.mean_within_distance * counts.within +
           found.mean_between_distance * counts.between;
  });
}

void pairwise_distances(State& state) {
  const Samples samples(state);
  const auto counts = hqnn::pair_counts(samples.labels);
  std::vector<double> all(counts.within + counts.between);
  const auto within = std::span(all).first(counts.within);
  const auto between = std::span(all).last(counts.between);
  measure_filling(state, all, [&] {
    hqnn::pairwise_distances(samples.view(), samples.labels, within, between);
  });
}

void fisher_ratio(State& state) {
  const Samples samples(state);
  measure(state, [&] { return hqnn::fisher_discriminant_ratio(samples.view(), samples.labels); });
}

void effective_rank(State& state) {
  const Samples samples(state);
  measure(state, [&] { return hqnn::effective_rank(samples.view()); });
}

void add_gram(State& state) {
  const Samples jacobian(state);
  const size_t rows = jacobian.rows;
  std::vector<double> kernel(rows * rows);
  measure_filling(state, kernel,
                  [&] { hqnn::add_gram({kernel.data(), rows, rows}, jacobian.view(), 0.5); });
}

void fidelities(State& state) {
  const States states(state);
  const size_t rows = states.rows;
  std::vector<double> kernel(rows * rows);
  measure_filling(state, kernel, [&] {
    hqnn::fidelities({kernel.data(), rows, rows}, states.view(), states.view());
  });
}

}  // namespace

void add(const std::string& kernel, const std::string& way, void (*run)(State&)) {
  auto* family = benchmark::RegisterBenchmark((kernel + "/" + way).c_str(), [run](State& state) {
    hqnn::set_thread_count(state.range(0));
    omp_set_num_threads(state.range(0));
    run(state);
  });
  const auto& [width, shapes] = kSizes.at(kernel);
  family->ArgNames({"threads", "rows", width})->UseRealTime()->Unit(benchmark::kMillisecond);
  for (const auto& [rows, size] : shapes) {
    for (const int threads : std::set<int>{1, static_cast<int>(hqnn::thread_count())}) {
      family->Args({threads, rows, size});
    }
  }
}

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::AddCustomContext("instruction_set", hqnn::instruction_set());

  benchmark::RegisterBenchmark("inert_gates/hqnn", inert_gates)
      ->ArgNames({"wires", "layers"})
      ->Args({8, 10})
      ->Args({100, 1'000})
      ->Unit(benchmark::kMillisecond);
  add("meyer_wallach", "hqnn", meyer_wallach);
  add("separation_measures", "hqnn", separation_measures);
  add("pairwise_distances", "hqnn", pairwise_distances);
  add("fisher_discriminant_ratio", "hqnn", fisher_ratio);
  add("effective_rank", "hqnn", effective_rank);
  add("add_gram", "hqnn", add_gram);
  add("fidelities", "hqnn", fidelities);
  add_rivals();

  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
