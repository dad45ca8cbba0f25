#include "runtime_rt2/base/cgroup.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "runtime_rt2/base/file.h"

namespace rt2 {
namespace {

class CgroupTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void JoinGroups(const std::string& lines) const {
    WriteFileAtomically(root_ + "/proc/self/cgroup", lines);
  }
  void Set(const std::string& file, const std::string& text) const {
    WriteFileAtomically(root_ + "/sys/fs/cgroup/" + file, text + "\n");
  }
  int64_t Cpus() const { return CpusWithinQuota(64, root_); }
  uint64_t Bytes() const { return BytesWithinLimit(1000, root_); }

  uint64_t Free() const {
    WriteFileAtomically(root_ + "/proc/meminfo",
                        "MemFree:  1 kB\nMemAvailable:    5 kB\nSwapFree:   2 kB\n");
    return FreeBytes(root_);
  }

 private:
  std::string root_ = testing::TempDir() + "cgroup_test_" +
                      testing::UnitTest::GetInstance()->current_test_info()->name();
};

TEST_F(CgroupTest, NoFilesOrMaxSetNoLimit) {
  EXPECT_EQ(Cpus(), 64);
  JoinGroups("0::/\n");
  Set("cpu.max", "max 100000");
  Set("memory.max", "max");
  EXPECT_EQ(Cpus(), 64);
  EXPECT_EQ(Bytes(), 1000);
}

TEST_F(CgroupTest, FreeMemoryIsWhatTheMachineAndEachGroupLeave) {
  EXPECT_EQ(Free(), 7 * 1024);
  JoinGroups("0::/job\n3:memory:/\n");
  Set("job/memory.max", "4000");
  Set("job/memory.stat", "anon_thp 9\nanon 1000\nfile 3000");
  EXPECT_EQ(Free(), 3000);
  Set("memory/memory.limit_in_bytes", "2000");
  Set("memory/memory.stat", "rss 1\ntotal_rss 2500");
  EXPECT_EQ(Free(), 0);
}

TEST_F(CgroupTest, TheTightestAncestorBindsAndPartsRoundUp) {
  JoinGroups("0::/pods/pod:1/app\n");
  Set("pods/pod:1/app/cpu.max", "800000 100000");
  EXPECT_EQ(Cpus(), 8);
  Set("pods/cpu.max", "250000 100000");
  Set("other/cpu.max", "100000 100000");
  Set("pods/pod:1/memory.max", "600");
  EXPECT_EQ(Cpus(), 3);
  EXPECT_EQ(Bytes(), 600);
}

// Docker shows the host's path in /proc, but mounts the container's own group at the top.
TEST_F(CgroupTest, VersionOneInsideAContainer) {
  JoinGroups("5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n");
  Set("cpu/cpu.cfs_period_us", "100000");
  Set("cpu/cpu.cfs_quota_us", "-1");
  Set("memory/memory.limit_in_bytes", "9223372036854771712");
  EXPECT_EQ(Cpus(), 64);
  EXPECT_EQ(Bytes(), 1000);
  Set("cpu/cpu.cfs_quota_us", "50000");
  Set("memory/memory.limit_in_bytes", "700");
  EXPECT_EQ(Cpus(), 1);
  EXPECT_EQ(Bytes(), 700);
}

}  // namespace
}  // namespace rt2
