#include "runtime_rt2/custom/op_library.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <exception>

#include "runtime_rt2/base/error.h"
#include "runtime_rt2/format/limits.h"

namespace rt2 {
namespace {

static_assert(kMaxRank == OMKIT_MAX_RANK);

void WriteAll(int descriptor, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) {
      throw Error(Code::kPluginFailed, "cannot copy the library: {}", std::strerror(errno));
    }
    bytes = bytes.subspan(written);
  }
}

// dlopen answers a path that it has seen with the library that it loaded then, even if the
// descriptor now stands for another file. So each load spells its path differently.
std::string UnusedPathOf(int descriptor) {
  static std::atomic<uint64_t> loads = 0;
  std::string path = "/proc/self/fd/";
  for (uint64_t bits = ++loads; bits != 0; bits >>= 1U) path += (bits & 1U) != 0 ? "./" : ".//";
  return path + std::to_string(descriptor);
}

// A file that lasts until the library is open, for a root folder that has no /proc.
class TemporaryFile {
 public:
  TemporaryFile() {
    for (const std::string& folder :
         {Environment("TMPDIR"), std::string("/tmp"), std::string(".")}) {
      path_ = folder + "/omkit-op-XXXXXX";
      descriptor_ = folder.empty() ? -1 : mkostemp(path_.data(), O_CLOEXEC);
      if (descriptor_ >= 0) return;
    }
    throw Error(Code::kPluginFailed,
                "loading a library from memory needs /proc, or a writable folder in TMPDIR");
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    close(descriptor_);
    unlink(path_.c_str());
  }

  int descriptor() const { return descriptor_; }
  const std::string& path() const { return path_; }

 private:
  std::string path_;
  int descriptor_ = -1;
};

void* OpenPath(const std::string& path) {
  if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  std::string reason = dlerror();
  if (reason.starts_with(path + ": ")) reason.erase(0, path.size() + 2);
  // This is how the loader passes over a library for another processor.
  if (reason.starts_with("cannot open shared object file")) reason = "it is for another processor";
  throw Error(Code::kPluginFailed, "it is not a shared library that this machine can load: {}",
              reason);
}

}  // namespace

// Delegating makes the destructor run if this throws.
OpLibrary::OpLibrary(std::span<const std::byte> file) : OpLibrary() {
  Open(file);
  auto* list = reinterpret_cast<decltype(&omkit_ops_v1)>(dlsym(handle_, "omkit_ops_v1"));
  const OmkitOp* first = list != nullptr ? list() : nullptr;
  if (first == nullptr) {
    throw Error(Code::kPluginFailed, "it lists no ops; define omkit_ops_v1 as omkit_op.h says");
  }
  const OmkitOp* last = first;
  while (last->type != nullptr) ++last;
  ops_ = {first, last};
}

void OpLibrary::Open(std::span<const std::byte> file) {
  if (access("/proc/self/fd", X_OK) == 0) descriptor_ = memfd_create("omkit-op", MFD_CLOEXEC);
  if (descriptor_ >= 0) {
    WriteAll(descriptor_, file);
    handle_ = OpenPath(UnusedPathOf(descriptor_));
    return;
  }
  const TemporaryFile copy;
  WriteAll(copy.descriptor(), file);
  handle_ = OpenPath(copy.path());
}

OpLibrary::~OpLibrary() {
  if (handle_ != nullptr) dlclose(handle_);
  if (descriptor_ >= 0) close(descriptor_);
}

const OmkitOp* OpLibrary::Find(std::string_view type) const {
  const auto found = std::ranges::find(ops_, type, &OmkitOp::type);
  return found != ops_.end() ? &*found : nullptr;
}

std::string CallOp(const char* (*function)(OmkitCall*), OmkitCall& call) {
  try {
    const char* refusal = function(&call);
    if (refusal == nullptr) return "";
    return *refusal != '\0' ? refusal : "it refused the call";
  } catch (const std::exception& error) {
    return Text("it threw an exception: {}", error.what());
  }
}

OmkitTensor ToOmkitTensor(DataType dtype, std::span<const int64_t> dims, const void* data) {
  if (dims.size() > kMaxRank) {
    throw Error(Code::kLimitExceeded, "a tensor has rank {}; the limit is {}", dims.size(),
                kMaxRank);
  }
  OmkitTensor tensor = {.dtype = static_cast<int32_t>(dtype),
                        .rank = static_cast<int32_t>(dims.size()),
                        .data = const_cast<void*>(data)};
  std::ranges::copy(dims, tensor.dims);
  return tensor;
}

}  // namespace rt2
