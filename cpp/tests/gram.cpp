#include "support.hpp"

namespace {

void expect_update(const Matrix<>& left, const Matrix<>& right) {
  const auto before = random_matrix(left.rows, right.rows, 3);
  auto kernel = before;
  hqnn::add_gram(kernel.writable(), left.view(), right.view(), -0.3);
  for (size_t i = 0; i < kernel.rows; ++i) {
    for (size_t j = 0; j < kernel.cols; ++j) {
      double product = 0;
      for (size_t k = 0; k < left.cols; ++k) product += left(i, k) * right(j, k);
      ASSERT_NEAR(kernel(i, j), before(i, j) - 0.3 * product, 1e-12) << i << ", " << j;
    }
  }
}

TEST(Gram, MatchesTheDefinitionAtEveryKindOfEdge) {
  for (const size_t depth : {0, 1, 11, 259}) {
    for (const size_t rows : {0, 1, 7, 16, 29}) {
      const auto left = random_matrix(rows, depth);
      expect_update(left, left);
      for (const size_t cols : {1, 24, 35}) expect_update(left, random_matrix(cols, depth, 2));
    }
  }
  expect_update(random_matrix(771, 2), random_matrix(195, 2, 2));  // several tiles each way
}

TEST(Gram, IsExactlySymmetricForAnyThreadCount) {
  const auto left = random_matrix(451, 41);
  expect_same_for_any_thread_count([&] {
    Matrix<> kernel{left.rows, left.rows};
    hqnn::add_gram(kernel.writable(), left.view(), 0.1);
    for (size_t i = 0; i < kernel.rows; ++i) {
      for (size_t j = 0; j < i; ++j) EXPECT_EQ(kernel(i, j), kernel(j, i));
    }
    return kernel.values;
  });
}

TEST(Fidelities, MatchTheDefinitionForAnyThreadCount) {
  using Complex = std::complex<double>;
  const auto parts = random_matrix(411, 2 * 9);
  const auto* first = reinterpret_cast<const Complex*>(parts.values.data());
  const hqnn::MatrixView<const Complex> left{first, parts.rows, 9}, some{first + 9, 53, 9};
  for (const auto& right : {left, some}) {
    expect_same_for_any_thread_count([&] {
      Matrix<> kernel{left.rows, right.rows};
      hqnn::fidelities(kernel.writable(), left, right);
      for (size_t i = 0; i < kernel.rows; i += 5) {
        for (size_t j = 0; j < kernel.cols; ++j) {
          Complex overlap = 0;
          for (size_t k = 0; k < 9; ++k) overlap += std::conj(left.row(i)[k]) * right.row(j)[k];
          EXPECT_NEAR(kernel(i, j), std::norm(overlap), 1e-11);
        }
      }
      return kernel.values;
    });
  }
}

TEST(Gram, NamesBadInput) {
  Matrix<> kernel{2, 2}, left{3, 5};
  expect_refusal("shape (3, 3)", [&] { hqnn::add_gram(kernel.writable(), left.view()); });
  expect_refusal("share memory", [&] { hqnn::add_gram(kernel.writable(), kernel.view()); });
}

}  // namespace
