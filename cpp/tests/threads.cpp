#include <chrono>
#include <thread>

#include "support.hpp"

namespace {

TEST(Threads, TheCallerSetsTheCount) {
  const size_t by_default = hqnn::thread_count();
  hqnn::set_thread_count(7);
  EXPECT_EQ(hqnn::thread_count(), 7u);
  hqnn::set_thread_count(0);
  EXPECT_EQ(hqnn::thread_count(), by_default);
}

TEST(Threads, AHookThatThrowsStopsTheCall) {
  struct Stop {};
  const auto left = random_matrix(8, 2);
  Matrix<> kernel{8, 8};
  const hqnn::ProgressHook hook([](double) { throw Stop{}; });
  std::this_thread::sleep_for(std::chrono::milliseconds(150));  // until a report is due
  EXPECT_THROW(hqnn::add_gram(kernel.writable(), left.view()), Stop);
}

}  // namespace
