#include "runtime_rt2/base/leased_mapping.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <map>
#include <mutex>
#include <string_view>
#include <tuple>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/base/process.h"

namespace rt2 {
namespace {

// It goes to the watcher alone, which blocks it. Were it ever to stray, the default is to ignore
// it.
constexpr int kBreakSignal = SIGURG;
// The kernel makes a writer wait for a whole number of seconds.
constexpr std::chrono::milliseconds kShortestWait{500};
// Where our descriptors are left, which tells them from others of the same file.
constexpr off_t kOwnPosition = 0x7a3d91c5;

// Network and FUSE file systems may grant a lease and yet let another machine write.
bool SeesAllWriters(int descriptor) {
  constexpr uint32_t kZfs = 0x2fc12fc1;
  constexpr auto kLocal = std::to_array<uint32_t>(
      {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, kZfs, TMPFS_MAGIC,
       RAMFS_MAGIC, OVERLAYFS_SUPER_MAGIC, SQUASHFS_MAGIC, EROFS_SUPER_MAGIC_V1});
  struct statfs system = {};
  return fstatfs(descriptor, &system) == 0 &&
         std::ranges::count(kLocal, static_cast<uint32_t>(system.f_type)) > 0;
}

// A model may have a file for each of its tensors, and the program needs descriptors too.
bool CanSpare(int descriptor) {
  rlimit limit = {};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         std::cmp_less(descriptor, limit.rlim_cur - limit.rlim_cur / 4);
}

// Unlike F_GETLEASE, this tells a lease that a writer waits for from one that has been taken away.
// It allocates nothing, as memory may be short just now.
bool KernelListsLease(int descriptor) {
  std::array<char, 1024> text = {};
  std::snprintf(text.data(), text.size(), "/proc/self/fdinfo/%d", descriptor);
  const int facts = open(text.data(), O_RDONLY | O_CLOEXEC);
  if (facts < 0) return false;
  const ssize_t count = read(facts, text.data(), text.size());
  close(facts);
  return count > 0 && std::string_view(text.data(), count).find("LEASE") != std::string_view::npos;
}

Error Lost(const std::string& path) {
  return Error(Code::kIo,
               "'{}' was overwritten while in use, and its old contents could not be kept; load it "
               "again, and replace such a file with mv or install",
               path);
}

}  // namespace

class LeasedMapping::Registry {
 public:
  // Never destroyed: a static object of the host program may hold a mapped file.
  static Registry& Get() {
    static Registry& registry = *new Registry;
    return registry;
  }

  // The lease lasts until no process has the descriptor open or mapped.
  bool Lease(int descriptor) {
    if (watcher_id_ == 0 && !StartWatcher()) return false;
    const f_owner_ex owner = {.type = F_OWNER_TID, .pid = watcher_id_};
    return lseek(descriptor, kOwnPosition, SEEK_SET) == kOwnPosition &&
           fcntl(descriptor, F_SETSIG, kBreakSignal) == 0 &&
           fcntl(descriptor, F_SETOWN_EX, &owner) == 0 &&
           fcntl(descriptor, F_SETLEASE, F_RDLCK) == 0;
  }

  void DismissIdleWatcher() const {
    if (by_end.empty() && watcher_id_ != 0) tgkill(getpid(), watcher_id_, kBreakSignal);
  }

  LeasedMapping* Holding(std::span<const std::byte> bytes) const {
    const auto found = by_end.lower_bound(bytes.data() + bytes.size());
    return found != by_end.end() && found->second->address_ <= bytes.data() ? found->second
                                                                            : nullptr;
  }

  const uint64_t most_copied_bytes = AvailableMemory() / 2;
  std::mutex mutex;
  std::map<const std::byte*, LeasedMapping*> by_end;
  std::string unconfirmed_loss;  // The path of a lost mapping that has ended.

 private:
  Registry() {
    pthread_atfork([] { Get().mutex.lock(); }, [] { Get().mutex.unlock(); },
                   [] { Get().ResumeInChild(); });
  }

  bool StartWatcher() {
    // It must take none of the program's signals, so it starts with all of them blocked.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread = {};
    const int failure = pthread_create(&thread, nullptr, Watch, this);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (failure != 0) return false;
    // Linux numbers a thread's clock after the thread. Waiting to be told would delay each load.
    clockid_t clock = 0;
    pthread_getcpuclockid(thread, &clock);
    watcher_id_ = ~(clock >> 3);
    pthread_detach(thread);
    return true;
  }

  static void* Watch(void* registry) {
    Registry& self = *static_cast<Registry*>(registry);
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, kBreakSignal);
    while (true) {
      if (sigwaitinfo(&awaited, nullptr) < 0) continue;
      const std::scoped_lock lock(self.mutex);
      // One signal may stand for several files.
      for (const auto& entry : self.by_end) entry.second->YieldToWriter();
      if (!self.by_end.empty()) continue;
      self.watcher_id_ = 0;
      return nullptr;
    }
  }

  void ResumeInChild() {
    watcher_id_ = 0;
    for (const auto& entry : by_end) entry.second->LeaseAgainInChild();
    mutex.unlock();
  }

  pid_t watcher_id_ = 0;
};

std::unique_ptr<LeasedMapping> LeasedMapping::Make(int descriptor, const std::string& path) {
  if (!SeesAllWriters(descriptor) || !CanSpare(descriptor)) return nullptr;
  std::unique_ptr<LeasedMapping> mapping(new LeasedMapping(path));
  Registry& registry = Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  void* address = MAP_FAILED;
  // Only under the lease is the size final.
  if (registry.Lease(descriptor) && fstat(descriptor, &mapping->status_) == 0) {
    address = mmap(nullptr, mapping->size(), PROT_READ, MAP_PRIVATE, descriptor, 0);
  }
  if (address == MAP_FAILED) {
    fcntl(descriptor, F_SETLEASE, F_UNLCK);
    registry.DismissIdleWatcher();
    return nullptr;
  }
  registry.by_end[static_cast<std::byte*>(address) + mapping->size()] = mapping.get();
  mapping->address_ = static_cast<std::byte*>(address);
  mapping->descriptor_ = descriptor;
  return mapping;
}

LeasedMapping::~LeasedMapping() {
  if (address_ == nullptr) return;
  Registry& registry = Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  if (!confirmed_separately_) {
    YieldToWriter();
    if (state_ == State::kLost) registry.unconfirmed_loss = std::move(path_);
  }
  registry.by_end.erase(address_ + size());
  munmap(address_, size());
  CloseDescriptor();
  registry.DismissIdleWatcher();
}

void LeasedMapping::Confirm() {
  if (state_ == State::kLeased && CoarseTime() >= safe_until_.load()) {
    const std::scoped_lock lock(Registry::Get().mutex);
    YieldToWriter();
  }
  if (state_ == State::kLost) throw Lost(path_);
}

void LeasedMapping::ConfirmAll() {
  Registry& registry = Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  if (!registry.unconfirmed_loss.empty()) throw Lost(std::exchange(registry.unconfirmed_loss, ""));
  for (const auto& [end, mapping] : registry.by_end) {
    if (mapping->confirmed_separately_) continue;
    mapping->YieldToWriter();
    if (mapping->state_ == State::kLost) throw Lost(mapping->path_);
  }
}

void LeasedMapping::ConfirmBytes(std::span<const std::byte> bytes) {
  Registry& registry = Registry::Get();
  std::unique_lock lock(registry.mutex);
  LeasedMapping* mapping = bytes.empty() ? nullptr : registry.Holding(bytes);
  lock.unlock();  // Whoever holds the bytes keeps their mapping alive.
  if (mapping != nullptr) mapping->Confirm();
}

void LeasedMapping::Release(std::span<const std::byte> bytes) {
  Registry& registry = Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  const LeasedMapping* mapping = registry.Holding(bytes);
  // The pages of a copy would come back as zeros.
  if (mapping == nullptr || mapping->state_ != State::kLeased) return;
  const size_t within_page = (bytes.data() - mapping->address_) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<std::byte*>(bytes.data()) - within_page, within_page + bytes.size(),
          MADV_DONTNEED);
}

// A daemon closes every descriptor, and the number may by now be that of another file. The mapping
// alone then holds the lease.
bool LeasedMapping::HasDescriptor() const {
  struct stat now = {};
  return fstat(descriptor_, &now) == 0 && now.st_dev == status_.st_dev &&
         now.st_ino == status_.st_ino && lseek(descriptor_, 0, SEEK_CUR) == kOwnPosition;
}

void LeasedMapping::CloseDescriptor() {
  if (HasDescriptor()) close(descriptor_);
  descriptor_ = -1;
}

void LeasedMapping::YieldToWriter() {
  if (state_ != State::kLeased) return;
  const std::chrono::nanoseconds now = CoarseTime();
  if (HasDescriptor() && fcntl(descriptor_, F_GETLEASE) == F_RDLCK) {
    safe_until_ = now + kShortestWait;
  } else {
    ReplaceWithCopy();
  }
}

// Other threads go on reading meanwhile: both calls replace the pages in one step.
void LeasedMapping::ReplaceWithCopy() {
  constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS;
  void* copy = size() <= Registry::Get().most_copied_bytes
                   ? mmap(nullptr, size(), PROT_READ | PROT_WRITE, kPrivate, -1, 0)
                   : MAP_FAILED;
  if (copy != MAP_FAILED) madvise(copy, size(), MADV_HUGEPAGE);
  if (copy != MAP_FAILED && CopyTo(static_cast<std::byte*>(copy)) &&
      mprotect(copy, size(), PROT_READ) == 0 &&
      mremap(copy, size(), size(), MREMAP_MAYMOVE | MREMAP_FIXED, address_) != MAP_FAILED) {
    state_ = State::kCopied;
  } else {
    state_ = State::kLost;
    if (copy != MAP_FAILED) munmap(copy, size());
    std::ignore = mmap(address_, size(), PROT_READ, kPrivate | MAP_FIXED, -1, 0);
  }
  CloseDescriptor();
}

// False if a writer has come first.
bool LeasedMapping::CopyTo(std::byte* copy) const {
  if (!HasDescriptor()) {
    std::memcpy(copy, address_, size());
    return true;
  }
  const auto unchanged = [&] {
    struct stat now = {};
    return KernelListsLease(descriptor_) ||
           (fstat(descriptor_, &now) == 0 && now.st_size == status_.st_size &&
            now.st_ctim.tv_sec == status_.st_ctim.tv_sec &&
            now.st_ctim.tv_nsec == status_.st_ctim.tv_nsec);
  };
  return unchanged() && ReadFromStart(descriptor_, {copy, size()}) && unchanged();
}

// The inherited lease signals the parent, which may have ended. It holds writers off until the new
// one is in place.
void LeasedMapping::LeaseAgainInChild() {
  if (state_ != State::kLeased) return;
  const int own = HasDescriptor() ? open(Text("/proc/self/fd/{}", descriptor_).c_str(),
                                         O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                                  : -1;
  if (own >= 0 && Registry::Get().Lease(own) && fcntl(descriptor_, F_GETLEASE) == F_RDLCK &&
      mmap(address_, size(), PROT_READ, MAP_PRIVATE | MAP_FIXED, own, 0) != MAP_FAILED) {
    close(std::exchange(descriptor_, own));
    return;
  }
  if (own >= 0) close(own);
  ReplaceWithCopy();
}

}  // namespace rt2
