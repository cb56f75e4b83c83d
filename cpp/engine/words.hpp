// Pauli words between states, grouped so that those which flip the same bits share one pass.
#pragma once

#include <span>

#include "kernels/amplitudes.hpp"
#include "program.hpp"

namespace hqnn::engine {

using kernels::Shape;

/// Which multiple of its words a `Words` stands for.
enum class Times { one, i };

class Words {
 public:
  Words() = default;
  /// Each word is multiplied by its coefficient, and by `times`.
  Words(std::span<const Term> words, Times times);

  /// Calls use(word, row, Re <bra| word |ket>). `lines` holds kMaxGroupWords lines of scratch.
  template <class Use>
  void overlaps(const Complex* bras, const Complex* kets, Shape shape, double* lines,
                Use use) const {
    for (const Group& group : groups_) {
      sum(group, bras, kets, shape, lines);
      for (size_t w = 0; w < group.count; ++w) {
        const auto [word, factor] = entries_[group.first + w];
        for (size_t row = 0; row < shape.n_rows; ++row) {
          use(word, row, factor * lines[w * shape.height + row]);
        }
      }
    }
  }

  /// Adds Σ weight(word, row) word |source> to each target. Words that `is_used` refuses cost
  /// nothing.
  template <class IsUsed, class Weight>
  void add(Complex* targets, const Complex* sources, Shape shape, double* lines, IsUsed is_used,
           Weight weight) const {
    for (const Group& group : groups_) {
      size_t signs[kernels::kMaxGroupWords], count = 0;
      for (size_t w = group.first; w < group.first + group.count; ++w) {
        const auto [word, factor] = entries_[w];
        if (!is_used(word)) continue;
        for (size_t row = 0; row < shape.n_rows; ++row) {
          lines[count * shape.height + row] = factor * weight(word, row);
        }
        signs[count++] = signs_[w];
      }
      if (count != 0) add_group({group.flips, signs, count}, targets, sources, shape, lines);
    }
  }

 private:
  struct Entry {
    size_t word;
    double factor;
  };
  struct Group {
    size_t flips, first, count;
  };

  void sum(const Group& group, const Complex* bras, const Complex* kets, Shape shape,
           double* sums) const;
  static void add_group(kernels::WordGroup group, Complex* targets, const Complex* sources,
                        Shape shape, const double* weights);

  std::vector<Entry> entries_;
  std::vector<size_t> signs_;
  std::vector<Group> groups_;
};

inline const double* doubles(const Complex* numbers) {
  return reinterpret_cast<const double*>(numbers);
}
inline double* doubles(Complex* numbers) { return reinterpret_cast<double*>(numbers); }

}  // namespace hqnn::engine
