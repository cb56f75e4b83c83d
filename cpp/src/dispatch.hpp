#pragma once

namespace hqnn::kernels {

enum class Isa { baseline, avx2, avx512 };

[[nodiscard]] Isa active_isa();

/// The build of a kernel family for the instruction set in use.
///
/// A family is a struct of function pointers with the static members `baseline`, `avx2` and
/// `avx512`. Its source file under kernels/ is compiled once for each and defines `HQNN_ISA`.
template <class Family>
[[nodiscard]] const Family& active() {
  [[maybe_unused]] const Isa isa = active_isa();
#ifdef __x86_64__
  if (isa == Isa::avx512) return Family::avx512;
  if (isa == Isa::avx2) return Family::avx2;
#endif
  return Family::baseline;
}

}  // namespace hqnn::kernels
