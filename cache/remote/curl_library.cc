#include "cache/remote/curl_library.h"

#include <dlfcn.h>

#include "runtime_rt2/base/error.h"

namespace cache {

void* CurlLibrary::Find(const char* name) {
  static void* const library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  void* function = library == nullptr ? nullptr : dlsym(library, name);
  if (function != nullptr) return function;
  throw rt2::Error(
      rt2::Code::kUnsupported,
      "it needs libcurl 7.66 or later, and 7.86 for S3; on Debian: sudo apt-get install libcurl4");
}

const CurlLibrary& CurlLibrary::Get() {
  static const CurlLibrary library;
  return library;
}

}  // namespace cache
