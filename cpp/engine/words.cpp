#include "words.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "src/dispatch.hpp"
#include "src/parallel.hpp"

namespace hqnn::engine {

constexpr size_t kLongPassDoubles = size_t{1} << 15;  // worth a look at the clock, for Ctrl-C

// (word ket)[j] = (-i)^(number of Ys) (-1)^popcount(j & z) ket[j ^ x]. An odd power of i exchanges
// the real and imaginary parts, which is one more bit in both masks.
Words::Words(std::span<const Term> words, Times times) {
  std::vector<std::tuple<size_t, size_t, size_t, double>> sorted;
  sorted.reserve(words.size());
  for (const auto& [coefficient, word] : words) {
    const int power = (times == Times::i ? 1 : 0) - std::popcount(word.x & word.z);
    const size_t phase = static_cast<unsigned>(power) % 4;
    sorted.emplace_back(word.x << 1 | phase % 2, sorted.size(), word.z << 1 | phase % 2,
                        phase == 1 || phase == 2 ? -coefficient : coefficient);
  }
  std::ranges::sort(sorted);
  for (const auto& [flips, word, signs, factor] : sorted) {
    if (groups_.empty() || groups_.back().flips != flips ||
        groups_.back().count == kernels::kMaxGroupWords) {
      groups_.push_back({flips, entries_.size(), 0});
    }
    ++groups_.back().count;
    entries_.push_back({word, factor});
    signs_.push_back(signs);
  }
}

void Words::sum(const Group& group, const Complex* bras, const Complex* kets, Shape shape,
                double* sums) const {
  if (shape.size > kLongPassDoubles) checkpoint();
  kernels::active<kernels::Amplitudes>().overlaps(
      doubles(bras), doubles(kets), shape, {group.flips, &signs_[group.first], group.count}, sums);
}

void Words::add_group(kernels::WordGroup group, Complex* targets, const Complex* sources,
                      Shape shape, const double* weights) {
  if (shape.size > kLongPassDoubles) checkpoint();
  kernels::active<kernels::Amplitudes>().add_words(doubles(targets), doubles(sources), shape, group,
                                                   weights);
}

}  // namespace hqnn::engine
