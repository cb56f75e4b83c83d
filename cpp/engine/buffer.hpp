#pragma once

#include <complex>
#include <cstddef>
#include <memory>

namespace hqnn::engine {

/// Room for amplitudes, aligned as Lightning's vector kernels need it, and not initialised.
class Buffer {
 public:
  explicit Buffer(std::size_t size);

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::complex<double>* data() const { return data_; }

 private:
  std::size_t size_;
  std::unique_ptr<std::byte[]> memory_;
  std::complex<double>* data_;
};

}  // namespace hqnn::engine
