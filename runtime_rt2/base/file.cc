#include "runtime_rt2/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/base/file_access.h"
#include "runtime_rt2/base/host.h"
#include "runtime_rt2/base/leased_mapping.h"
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

// Reading less than this is quicker than starting the thread that guards a mapping.
constexpr size_t kLeastMappedBytes = size_t{256} << 10U;

struct CloseOnExit {
  int descriptor;
  ~CloseOnExit() {
    if (descriptor >= 0) close(descriptor);
  }
};

std::shared_ptr<std::byte> ReadWhole(int descriptor, const struct stat& before,
                                     const std::string& path) {
  const auto size = static_cast<size_t>(before.st_size);
  if (size >= kLeastMappedBytes && size > AvailableMemory()) {
    throw Error(Code::kIo,
                "cannot read '{}': its {} bytes do not fit in memory; it can be mapped if it is "
                "your own, lies on a local disk and is not open for writing",
                path, size);
  }
  std::shared_ptr<std::byte> copy = SharedHostMemory(size);
  const bool complete = ReadFromStart(descriptor, {copy.get(), size});
  struct stat after = {};
  if ((!complete && errno != 0) || fstat(descriptor, &after) != 0) Fail("read", path, errno);
  if (!complete || after.st_size != before.st_size ||
      after.st_mtim.tv_sec != before.st_mtim.tv_sec ||
      after.st_mtim.tv_nsec != before.st_mtim.tv_nsec) {
    throw Error(Code::kIo, "cannot read '{}': it is being written; try again when it is complete",
                path);
  }
  return copy;
}

}  // namespace

MappedFile::MappedFile(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) Fail("read", path, errno);
  CloseOnExit closer{descriptor};
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) Fail("read", path, errno);
  if (S_ISDIR(status.st_mode)) Fail("read", path, EISDIR);
  if (!S_ISREG(status.st_mode)) {
    throw Error(Code::kIo, "cannot read '{}': it is not a regular file; copy it to one", path);
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  if (size >= kLeastMappedBytes) mapping_ = LeasedMapping::Make(descriptor, path);
  if (mapping_) {
    closer.descriptor = -1;
    bytes_ = mapping_->bytes();
  } else {
    copy_ = ReadWhole(descriptor, status, path);
    bytes_ = {copy_.get(), size};
  }
}

MappedFile::~MappedFile() = default;

void MappedFile::Release(std::span<const std::byte> bytes) { LeasedMapping::Release(bytes); }

bool ReadFromStart(int descriptor, std::span<std::byte> bytes) {
  for (size_t done = 0; done < bytes.size();) {
    errno = 0;
    const ssize_t count =
        pread(descriptor, bytes.data() + done, bytes.size() - done, static_cast<off_t>(done));
    if (count <= 0 && errno != EINTR) return false;
    if (count > 0) done += static_cast<size_t>(count);
  }
  return true;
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
