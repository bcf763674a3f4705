#include "moe/Support/Cores.h"
#include "Folder.h"
#include "cpu/ThreadPool.h"

#include <sched.h>

using namespace moe;

namespace {

class Quota : public test::FolderTest {
protected:
  void limitVersion1(const std::string &group, const char *quota) {
    write(group + "/cpu.cfs_quota_us", quota);
    write(group + "/cpu.cfs_period_us", "100000\n");
  }
};

TEST_F(Quota, IsAbsentWithoutCgroups) { EXPECT_FALSE(findCpuQuota(root)); }

TEST_F(Quota, IsTheTightestOfNestedGroups) {
  write("proc/self/cgroup", "0::/pods/a:b/job\n");
  write("proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 22 0:26 / /c\\040g rw shared:4 master:1 - cgroup2 none rw\n");
  write("c g/pods/a:b/job/cpu.max", "max 100000\n");
  write("c g/pods/other/cpu.max", "100000 100000\n");
  EXPECT_FALSE(findCpuQuota(root));
  write("c g/pods/a:b/job/cpu.max", "400000 50000\n");
  EXPECT_EQ(findCpuQuota(root), 8U);
  write("c g/pods/cpu.max", "450000 100000\n");
  EXPECT_EQ(findCpuQuota(root), 4U);
  write("c g/pods/a:b/cpu.max", "10000 100000\n");
  EXPECT_EQ(findCpuQuota(root), 1U);
}

TEST_F(Quota, IsReadInACgroupNamespace) {
  write("proc/self/cgroup", "0::/\n");
  write("proc/self/mountinfo", "30 22 0:26 / /cg ro - cgroup2 cgroup rw\n");
  write("cg/cpu.max", "400000 100000\n");
  EXPECT_EQ(findCpuQuota(root), 4U);
}

TEST_F(Quota, IsReadFromThePartOfVersion1ThatIsMounted) {
  write("proc/self/cgroup",
        "5:cpuset:/x\n4:cpu,cpuacct:/docker/id/job\n0::/docker/id\n");
  write("proc/self/mountinfo",
        "31 22 0:27 / /set ro - cgroup cgroup rw,cpuset\n"
        "32 22 0:28 /docker/id /cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
        "33 22 0:28 /docker/id2 /other ro - cgroup cgroup rw,cpu,cpuacct\n"
        "34 22 0:29 / /unified ro - cgroup2 cgroup2 rw\n");
  limitVersion1("set", "100000\n");
  limitVersion1("other", "100000\n");
  limitVersion1("cpu/job", "-1\n");
  EXPECT_FALSE(findCpuQuota(root));
  limitVersion1("cpu", "600000\n");
  EXPECT_EQ(findCpuQuota(root), 6U);
  limitVersion1("cpu/job", "200000\n");
  EXPECT_EQ(findCpuQuota(root), 2U);
}

TEST(Cores, TheDefaultPoolObeysAffinity) {
  std::thread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(cpu::ThreadPool(0).size(), 1U);
  }).join();
}

} // namespace
