#ifndef MOE_TEST_EXECUTOR_FIXTURE_H
#define MOE_TEST_EXECUTOR_FIXTURE_H

#include "Module.h"

#include <gtest/gtest.h>

namespace moe::executor {

constexpr uint32_t poisonWord = poisonPattern * 0x10001U;

/// Runs a few lines of LLVM IR as a kernel. They may use
///   %t, %b      the thread's and the block's number
///   %in, %out   `input`, and a word for each thread
///   %own        the thread's word of %out, where a value named %result goes
///   %cell       the thread's word of @shared
class KernelTest : public testing::Test {
protected:
  /// The error, or nothing.
  std::string run(const std::string &body);
  void expectFault(const std::string &body, const std::string &message) {
    std::string error = run(body);
    EXPECT_NE(error.find(message), std::string::npos) << "got: " << error;
  }
  template <typename ValueOf>
  void expectResults(const std::string &body, ValueOf valueOf) {
    ASSERT_EQ(run(body), "");
    for (unsigned thread = 0; thread < threads; ++thread)
      ASSERT_EQ(output[thread], static_cast<uint32_t>(valueOf(thread)))
          << "in thread " << thread << " of\n"
          << body;
  }

  /// A barrier of the block, as this GPU spells it.
  std::string barrier() const;

  std::string gpu = "sm_80";
  unsigned blocks = 1;
  unsigned threads = 128;
  unsigned sharedBytes = 512;
  uint64_t seed = 0;
  std::string attributes;
  std::vector<uint32_t> input = {10, 11, 12, 13};
  std::vector<uint32_t> output;
};

} // namespace moe::executor

#endif // MOE_TEST_EXECUTOR_FIXTURE_H
