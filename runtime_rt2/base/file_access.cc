#include "runtime_rt2/base/file_access.h"

#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

namespace rt2 {
namespace {

constexpr const char* kAcl = "system.posix_acl_access";
constexpr uid_t kSameOwner = -1;

bool MeansNoAcl(int cause) { return cause == ENODATA || cause == ENOTSUP; }

// Under another group, anybody may have moved between the group and the others.
mode_t SafeForAnyGroup(mode_t mode) {
  const mode_t both = mode & (mode >> 3U) & S_IRWXO;
  return (mode & S_IRWXU) | (both << 3U) | both;
}

}  // namespace

void CopyAccess(const std::string& path, int descriptor) {
  struct stat old = {};
  if (stat(path.c_str(), &old) != 0) return;
  const bool same_group = fchown(descriptor, kSameOwner, old.st_gid) == 0;
  const mode_t mode = old.st_mode & ACCESSPERMS;

  std::vector<char> acl(XATTR_SIZE_MAX);
  const ssize_t size = getxattr(path.c_str(), kAcl, acl.data(), acl.size());
  if (size >= 0) {
    // This sets the mode too.
    if (same_group) fsetxattr(descriptor, kAcl, acl.data(), size, 0);
  } else if (MeansNoAcl(errno) && (fremovexattr(descriptor, kAcl) == 0 || MeansNoAcl(errno))) {
    // The folder's default ACL had to go first, since the mode would have let its entries in.
    fchmod(descriptor, same_group ? mode : SafeForAnyGroup(mode));
  }
  // Only root may give a file away, and a private file must stay readable by the one who had it.
  [[maybe_unused]] const int given = fchown(descriptor, old.st_uid, static_cast<gid_t>(-1));
}

}  // namespace rt2
