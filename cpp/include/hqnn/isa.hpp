#pragma once

#include <string>
#include <vector>

namespace hqnn {

/// The instruction sets that this CPU can run, slowest first: "baseline", "avx2", "avx512".
[[nodiscard]] std::vector<std::string> usable_instruction_sets();

/// The one that the kernels use: the fastest, unless the environment variable HQNN_ISA names
/// another. Throws std::invalid_argument if it names one that is not usable.
[[nodiscard]] std::string instruction_set();

/// Makes later calls use `name`. Throws std::invalid_argument if it is not usable.
void set_instruction_set(const std::string& name);

}  // namespace hqnn
