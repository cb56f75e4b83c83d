#include "factor.hpp"

#include <utility>

#include "dispatch.hpp"

namespace hqnn {

using std::size_t;

Features Factor::view() const {
  Features features(rows);
  features.add_columns(values.data(), cols, stride(), 1);
  return features;
}

void Factor::append(Block& block) {
  if (rows + block.rows() < cols) {
    values.resize((rows + block.rows()) * stride());
    for (size_t i = 0; i < block.rows(); ++i, ++rows) {
      for (size_t k = 0; k < cols; ++k) at(rows, k) = block.column(k)[i];
    }
    return;
  }
  if (rows < cols) {
    Factor triangle{cols, cols, std::vector<double>(stride() * stride())};
    triangle.append(view());
    *this = std::move(triangle);
  }
  kernels::active<kernels::Scatter>().fold(values.data(), stride(), block.column(0),
                                           block.height());
}

void Factor::append(const Features& more) {
  Block block(more.rows(), cols);
  for (size_t first = 0; first < more.rows(); first += block.rows()) {
    block.read(more, first, more.rows());
    append(block);
    checkpoint();
  }
}

void Factor::scale_columns(const std::vector<double>& scales) {
  for (size_t i = 0; i < rows; ++i) {
    for (size_t k = 0; k < cols; ++k) at(i, k) *= scales[k];
  }
}

}  // namespace hqnn
