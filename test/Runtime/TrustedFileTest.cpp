#include "moe/Support/TrustedFile.h"
#include "Folder.h"

#include <sys/stat.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace {

class TrustedFile : public moe::test::FolderTest {
protected:
  void SetUp() override {
    FolderTest::SetUp();
    write("a/b/tool");
    for (const char *name : {"a", "a/b", "a/b/tool"})
      setMode(name, 0775);
  }

  void setMode(const std::string &name, mode_t mode) const {
    ASSERT_EQ(chmod((root + "/" + name).c_str(), mode), 0);
  }

  std::string find(const std::string &folder) const {
    auto file = moe::findTrustedFile(root + "/" + folder, "tool");
    return file ? "trusted" : file.error().message;
  }
};

#define EXPECT_ENDS(text, end) EXPECT_TRUE((text).ends_with(end)) << (text)

TEST_F(TrustedFile, IsNotInTheCurrentFolder) {
  for (const char *folder : {"", ".", "./", "a/.."})
    EXPECT_EQ(moe::findTrustedFile(folder, "tool").error().message,
              "tool is in the current folder");
}

TEST_F(TrustedFile, HasNoStepThatEveryoneMayWrite) {
  EXPECT_EQ(find("a/b/../b/"), "trusted");
  for (const char *name : {"a", "a/b", "a/b/tool"}) {
    setMode(name, 0777);
    EXPECT_ENDS(find("a/b"), "every user may write to " + root + "/" + name);
    setMode(name, 0755);
  }
}

TEST_F(TrustedFile, MayBeInOurFolderInsideASharedOne) {
  setMode("a", 01777);
  EXPECT_EQ(find("a/b"), "trusted");
  setMode("a/b", 01777);
  EXPECT_ENDS(find("a/b"), "every user may write to " + root + "/a/b");
}

TEST_F(TrustedFile, IsNotInAStrangersFolderInsideASharedOne) {
  if (chown((root + "/a/b").c_str(), geteuid() + 1, -1) != 0)
    GTEST_SKIP() << "only root can give a folder away";
  EXPECT_EQ(find("a/b"), "trusted");
  setMode("a", 01777);
  EXPECT_ENDS(find("a/b"), "/a/b belongs to another user");
}

TEST_F(TrustedFile, IsOwnOnlyIfNoStrangerMayChangeAnyStep) {
  auto check = [&] {
    moe::Status own = moe::checkIsOwn(root + "/a/b/tool");
    return own ? "own" : own.error().message;
  };
  constexpr uid_t stranger = 54321;
  for (const char *name : {"a", "a/b", "a/b/tool"}) {
    std::string step = root + "/" + name;
    if (chown(step.c_str(), stranger, -1) != 0)
      GTEST_SKIP() << "only root can give a folder away";
    EXPECT_EQ(check(), step + " belongs to another user");
    ASSERT_EQ(chown(step.c_str(), geteuid(), stranger), 0);
    EXPECT_EQ(check(), "a group of users may write to " + step);
    EXPECT_EQ(find("a/b"), "trusted");
    setMode(name, 0755);
    EXPECT_EQ(check(), "own");
  }
}

TEST_F(TrustedFile, IsCheckedAtBothEndsOfALink) {
  fs::create_directory(root + "/bin");
  fs::create_symlink("../a/b/tool", root + "/bin/tool");
  fs::create_symlink(root + "/bin", root + "/alias");
  EXPECT_EQ(find("alias"), "trusted");
  setMode("a/b", 0777);
  EXPECT_ENDS(find("alias"), "/a/b");
  setMode("bin", 0777);
  EXPECT_ENDS(find("alias"), "/bin");
  fs::create_symlink("loop", root + "/loop");
  EXPECT_ENDS(find("loop"), "cannot follow the link " + root + "/loop");
}

} // namespace
