#include "buffer.hpp"

#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace hqnn::engine {

// The C library's aligned allocation would not reuse the last call's pages.
Buffer::Buffer(std::size_t size) : size_(size) {
  constexpr std::size_t kAlignment = 64;
  const std::size_t bytes = size * sizeof *data_;
  std::size_t room = bytes + kAlignment;
  memory_.reset(new std::byte[room]);
  void* start = memory_.get();
  data_ = static_cast<std::complex<double>*>(std::align(kAlignment, bytes, start, room));
#ifdef __linux__
  // Faults on small pages would take a third of a wide circuit's time. The advice may be ignored.
  constexpr std::uintptr_t kLargePage = 1 << 21;
  const auto begin = (reinterpret_cast<std::uintptr_t>(data()) + kLargePage - 1) & -kLargePage;
  const auto end = reinterpret_cast<std::uintptr_t>(data() + size) & -kLargePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace hqnn::engine
