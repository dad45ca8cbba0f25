#include "runtime_rt2/base/process.h"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>

namespace rt2 {
namespace {

std::string FindLibraryFolder() {
  Dl_info self = {};
  dladdr(reinterpret_cast<void*>(&FindLibraryFolder), &self);
  std::error_code no_working_folder;
  return std::filesystem::absolute(self.dli_fname, no_working_folder).parent_path();
}

// Exit destroys the calling thread's objects first, and then the static ones, on that thread.
thread_local bool thread_is_ending = false;
struct EndOfThread {
  ~EndOfThread() { thread_is_ending = true; }
};

[[gnu::constructor]] void AtLoad() {
  // The loader's path may be relative, so it is read before the program can change its folder.
  LibraryFolder();
  // Another thread's end is seldom that of the process.
  if (gettid() != getpid()) return;
  thread_local const EndOfThread end;
}

}  // namespace

const std::string& LibraryFolder() {
  static const std::string& folder = *new std::string(FindLibraryFolder());
  return folder;
}

bool IsExiting() { return thread_is_ending; }

}  // namespace rt2
