#include "cache/local/folder.h"

#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>

#include "cache/base/digest.h"
#include "cache/base/system.h"
#include "runtime_rt2/base/error.h"

namespace cache {
namespace {

namespace fs = std::filesystem;

// The f_type values of statfs.
constexpr std::array<uint32_t, 13> kNetworkFileSystems = {
    0x6969,      // NFS
    0x517B,      // SMB
    0xFF534D42,  // CIFS
    0xFE534D42,  // SMB2
    0x5346414F,  // OpenAFS
    0x6B414653,  // kAFS
    0x00C36400,  // Ceph
    0x0BD00BD0,  // Lustre
    0x47504653,  // GPFS
    0x19830326,  // BeeGFS
    0x01021997,  // 9P
    0x7461636F,  // OCFS2
    0x65735546,  // FUSE: sshfs, GlusterFS, virtiofs and mounted buckets.
};

// A folder that does not exist yet will be on the file system of its nearest ancestor.
bool IsOnNetwork(fs::path path) {
  struct statfs status = {};
  while (statfs(path.c_str(), &status) != 0) {
    if (path == path.parent_path()) return false;
    path = path.parent_path();
  }
  return std::find(kNetworkFileSystems.begin(), kNetworkFileSystems.end(),
                   static_cast<uint32_t>(status.f_type)) != kNetworkFileSystems.end();
}

// Anyone can create a name in a temporary folder, so one that is there already must be ours.
void RequirePrivate(const std::string& folder) {
  struct stat status = {};
  if (lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    throw rt2::Error(rt2::Code::kIo, "'{}' is not private to this user", folder);
  }
}

}  // namespace

std::string LocalFolderFor(const std::string& wanted) {
  if (wanted.empty()) throw rt2::Error(rt2::Code::kIo, "neither XDG_CACHE_HOME nor HOME is set");
  std::error_code problem;
  const fs::path folder = fs::absolute(wanted, problem);
  if (!IsOnNetwork(folder)) return folder;
  const std::string temporary = rt2::Environment("TMPDIR");
  const std::string base = rt2::Text(
      "{}/atc-{}", temporary.starts_with('/') && !IsOnNetwork(temporary) ? temporary : "/var/tmp",
      geteuid());
  if (IsOnNetwork(base)) {
    throw rt2::Error(rt2::Code::kIo, "'{}' and '{}' are on network file systems", wanted, base);
  }
  EnsureFolder(base);
  RequirePrivate(base);
  return base + "/" + Sha256(folder.lexically_normal().string()).Hex().substr(0, 16);
}

std::string SessionsFolderIn(const std::string& wanted) {
  return rt2::Text("{}/sessions-{}", wanted, geteuid());
}

void EnsureFolder(const std::string& folder) {
  fs::path path = fs::path(folder).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  std::error_code problem;
  fs::create_directories(path.parent_path(), problem);
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    ThrowSystemError("create", folder, problem ? problem.value() : errno);
  }
}

unsigned FileModeIn(const std::string& folder) {
  constexpr unsigned kForGroup = S_ISGID | S_IWGRP;
  struct stat status = {};
  const bool shared =
      stat(folder.c_str(), &status) == 0 && (status.st_mode & kForGroup) == kForGroup;
  return shared ? 0660 : 0600;
}

}  // namespace cache
