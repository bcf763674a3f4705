#ifndef MOE_TEST_RUNTIME_FOLDER_H
#define MOE_TEST_RUNTIME_FOLDER_H

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

namespace moe::test {

/// Each test has an empty, private folder.
class FolderTest : public testing::Test {
protected:
  void SetUp() override { ASSERT_TRUE(mkdtemp(root.data())); }
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string &name, const std::string &text = "") const {
    std::filesystem::path path = root + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  }

  std::string root = testing::TempDir() + "moec-test-XXXXXX";
};

} // namespace moe::test

#endif // MOE_TEST_RUNTIME_FOLDER_H
