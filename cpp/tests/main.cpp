#include <gtest/gtest.h>

#include <iostream>

#include "hqnn/hqnn.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  try {
    std::cout << "instruction set: " << hqnn::instruction_set() << '\n';
  } catch (const std::invalid_argument& unusable) {
    std::cout << unusable.what() << '\n';
    return 77;  // which CTest is told to read as "skipped"
  }
  return RUN_ALL_TESTS();
}
