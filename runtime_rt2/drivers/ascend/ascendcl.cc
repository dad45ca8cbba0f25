#include "runtime_rt2/drivers/ascend/ascendcl.h"

#include <dlfcn.h>
#include <unistd.h>

#include <stdexcept>
#include <vector>

#include "runtime_rt2/drivers/support.h"

namespace rt2::drivers {
namespace {

void* Load(const std::string& path) {
  // A library's calls to its own functions would otherwise reach the program's ACL. It is not the
  // rule, because it also passes over a program's own malloc.
  const int binding = dlsym(RTLD_DEFAULT, "aclInit") != nullptr ? RTLD_DEEPBIND : 0;
  if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | binding)) return library;
  throw std::runtime_error(std::string(dlerror()) +  // NOLINT(concurrency-mt-unsafe)
                           "; install CANN and the NPU's own driver, and source CANN's set_env.sh");
}

const void* LibraryOf(const void* address) {
  Dl_info info = {};
  return address != nullptr && dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

// dlsym also searches what a library depends on, and that may be ours by its soname. So what counts
// is whether the functions that we would call lie beside one that only ours has.
bool IsOurs(void* library) {
  const void* ours = LibraryOf(dlsym(library, "omkitMdlGetMetadata"));
  return ours != nullptr && (ours == LibraryOf(dlsym(library, "aclInit")) ||
                             ours == LibraryOf(dlsym(library, "aclmdlExecute")));
}

std::vector<std::string> CannFolders() {
  std::vector<std::string> folders = {
      PathInEnvironment("ASCEND_HOME_PATH"), PathInEnvironment("ASCEND_TOOLKIT_HOME"),
      // What those two were before our set_env.sh.
      PathInEnvironment("OMKIT_SAVED_ASCEND_HOME_PATH"),
      PathInEnvironment("OMKIT_SAVED_ASCEND_TOOLKIT_HOME"), "/usr/local/Ascend/cann",
      "/usr/local/Ascend/ascend-toolkit/latest", "/usr/local/Ascend/nnrt/latest"};
  std::erase(folders, "");
  return folders;
}

void* LoadAscendcl() {
  if (const std::string named = PathInEnvironment("RT2_ASCENDCL"); !named.empty())
    return Load(named);
  std::string passed_over;
  for (const std::string& folder : CannFolders()) {
    const std::string path = folder + "/lib64/libascendcl.so";
    if (access(path.c_str(), F_OK) != 0) continue;
    void* library = Load(path);
    if (!IsOurs(library)) return library;
    dlclose(library);
    passed_over = " ('" + path + "' is omkit's own)";
  }
  throw std::runtime_error("Huawei's libascendcl.so was not found" + passed_over +
                           "; install CANN and source its set_env.sh, or name that file in "
                           "RT2_ASCENDCL");
}

}  // namespace

Ascendcl::Ascendcl() : library_(LoadAscendcl()) {}

void* Ascendcl::Address(const char* name) const {
  if (void* address = dlsym(library_, name)) return address;
  throw std::runtime_error(std::string(dlerror()) +  // NOLINT(concurrency-mt-unsafe)
                           "; name the libascendcl.so of a recent CANN in RT2_ASCENDCL");
}

bool Ascendcl::is_ours() const { return IsOurs(library_); }

void Ascendcl::Check(aclError status, const char* call) const {
  if (status == ACL_SUCCESS) return;
  const char* cause = aclGetRecentErrMsg();
  throw std::runtime_error(std::string(call) + " returned " + std::to_string(status) +
                           (cause != nullptr ? " (" + std::string(cause) + ")" : ""));
}

}  // namespace rt2::drivers
