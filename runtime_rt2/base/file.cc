#include "runtime_rt2/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <map>
#include <mutex>
#include <random>
#include <system_error>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file_access.h"
#include "runtime_rt2/base/standard_streams.h"

namespace rt2 {
namespace {

constexpr const char* kOwnDescriptors = "/proc/self/fd/";

[[noreturn]] void Fail(std::string_view action, const std::string& path, int cause) {
  const bool full = cause == ENOSPC || cause == EDQUOT;
  throw Error(Code::kIo, "cannot {} '{}': {}{}", action, path,
              std::generic_category().message(cause),
              full ? "; free some space or write to another disk" : "");
}

struct CloseOnExit {
  int descriptor;
  ~CloseOnExit() { close(descriptor); }
};

struct Mappings {
  std::mutex mutex;
  std::map<uintptr_t, uintptr_t> begin_by_end;
};

// Never destroyed: a static object of the host program may hold a mapped file.
Mappings& LiveMappings() {
  static Mappings& mappings = *new Mappings;
  return mappings;
}

uintptr_t Address(const std::byte* byte) { return reinterpret_cast<uintptr_t>(byte); }

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) Fail("read", path, errno);
  const CloseOnExit closer{descriptor};
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) Fail("read", path, errno);
  if (S_ISDIR(status.st_mode)) Fail("read", path, EISDIR);
  if (!S_ISREG(status.st_mode)) {
    throw Error(Code::kIo, "cannot read '{}': it is not a regular file; copy it to one", path);
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (address == MAP_FAILED) Fail("map", path, errno);
  bytes_ = {static_cast<const std::byte*>(address), size};
  const std::scoped_lock lock(LiveMappings().mutex);
  LiveMappings().begin_by_end[Address(bytes_.data()) + size] = Address(bytes_.data());
}

MappedFile::~MappedFile() {
  if (bytes_.empty()) return;
  const std::scoped_lock lock(LiveMappings().mutex);
  LiveMappings().begin_by_end.erase(Address(bytes_.data()) + bytes_.size());
  munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::Release(std::span<const std::byte> bytes) {
  const uintptr_t begin = Address(bytes.data());
  const uintptr_t end = begin + bytes.size();
  const std::scoped_lock lock(LiveMappings().mutex);
  const auto file = LiveMappings().begin_by_end.lower_bound(end);
  if (file == LiveMappings().begin_by_end.end() || file->second > begin) return;
  const uintptr_t page = begin - (begin % sysconf(_SC_PAGESIZE));
  madvise(reinterpret_cast<void*>(page), end - page, MADV_DONTNEED);
}

AtomicFile::AtomicFile(std::string path, unsigned mode) : path_(std::move(path)) {
  std::error_code problem;
  const std::filesystem::file_status old = std::filesystem::status(path_, problem);
  if (std::filesystem::is_directory(old)) Fail("write", path_, EISDIR);
  // A rename would replace a device or a pipe, or a link such as /dev/stdout, with a file.
  const std::optional<int> stream = DescriptorNamedBy(path_);
  if (stream || std::filesystem::is_other(old)) {
    descriptor_ =
        stream ? fcntl(*stream, F_DUPFD_CLOEXEC, 0) : open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) Fail("write", path_, errno);
    return;
  }
  problem.clear();
  const std::filesystem::path folder = std::filesystem::path(path_).parent_path();
  if (!folder.empty()) std::filesystem::create_directories(folder, problem);
  if (problem) Fail("create the folder of", path_, problem.value());
  // A caller that asks for a private file gets one, whatever was there.
  const bool keeps_access = std::filesystem::exists(old) && (mode & S_IROTH) != 0;
  if (keeps_access) mode = S_IRUSR | S_IWUSR;
  // Process ids repeat across containers that share a folder, so the name is random.
  std::random_device random;
  temporary_ = folder / Text(".{:08x}{:08x}.partial", random(), random());
  // A file with no name yet leaves nothing behind if the process is killed. Not every file system
  // has them, and naming one later takes /proc.
  if (access(kOwnDescriptors, X_OK) == 0) {
    descriptor_ = open(folder.empty() ? "." : folder.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
  }
  unnamed_ = descriptor_ >= 0;
  if (!unnamed_)
    descriptor_ = open(temporary_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) Fail("write", path_, errno);
  if (keeps_access) CopyAccess(path_, descriptor_);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::Write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) Fail("write", path_, errno);
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
}

void AtomicFile::Commit() {
  const std::string link = kOwnDescriptors + std::to_string(descriptor_);
  if (unnamed_ &&
      linkat(AT_FDCWD, link.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    Fail("write", path_, errno);
  }
  // Network file systems report a full disk only when the file is closed.
  if (close(std::exchange(descriptor_, -1)) != 0) Fail("write", path_, errno);
  if (temporary_.empty()) return;
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) Fail("replace", path_, errno);
  temporary_.clear();
}

void WriteFileAtomically(const std::string& path, std::string_view contents) {
  AtomicFile file(path);
  file.Write(contents);
  file.Commit();
}

}  // namespace rt2
