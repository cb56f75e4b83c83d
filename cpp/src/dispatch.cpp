#include "dispatch.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <optional>
#include <stdexcept>

#include "hqnn/isa.hpp"

namespace hqnn {
namespace {

std::atomic<std::optional<kernels::Isa>> chosen;

}  // namespace

std::vector<std::string> usable_instruction_sets() {
  std::vector<std::string> names{"baseline"};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    names.emplace_back("avx2");
    if (__builtin_cpu_supports("avx512f")) names.emplace_back("avx512");
  }
#endif
  return names;
}

std::string instruction_set() {
  return usable_instruction_sets()[static_cast<std::size_t>(kernels::active_isa())];
}

void set_instruction_set(const std::string& name) {
  const auto names = usable_instruction_sets();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    std::string message = "instruction set '" + name + "' (HQNN_ISA) is not usable here; choose";
    for (const auto& usable : names) message += (usable == names.front() ? " " : ", ") + usable;
    throw std::invalid_argument(message);
  }
  chosen = static_cast<kernels::Isa>(found - names.begin());
}

kernels::Isa kernels::active_isa() {
  if (!chosen.load()) {
    const char* forced = std::getenv("HQNN_ISA");
    set_instruction_set(forced && *forced ? forced : usable_instruction_sets().back());
  }
  return *chosen.load();
}

}  // namespace hqnn
