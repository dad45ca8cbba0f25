#include "cache/remote/curl_library.h"

#include <dlfcn.h>

#include "runtime_rt2/base/error.h"

namespace cache {
namespace {

CurlLibrary Load() {
  void* library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
  const auto bind = [library]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(library == nullptr ? nullptr : dlsym(library, name));
    if (function == nullptr) {
      throw rt2::Error(rt2::Code::kUnsupported,
                       "it needs libcurl 7.75 or later; on Debian: sudo apt-get install libcurl4");
    }
  };
  CurlLibrary curl = {};
  bind(curl.easy_init, "curl_easy_init");
  bind(curl.easy_cleanup, "curl_easy_cleanup");
  bind(curl.easy_setopt, "curl_easy_setopt");
  bind(curl.easy_getinfo, "curl_easy_getinfo");
  bind(curl.easy_strerror, "curl_easy_strerror");
  bind(curl.slist_append, "curl_slist_append");
  bind(curl.slist_free_all, "curl_slist_free_all");
  bind(curl.multi_init, "curl_multi_init");
  bind(curl.multi_cleanup, "curl_multi_cleanup");
  bind(curl.multi_setopt, "curl_multi_setopt");
  bind(curl.multi_add_handle, "curl_multi_add_handle");
  bind(curl.multi_remove_handle, "curl_multi_remove_handle");
  bind(curl.multi_perform, "curl_multi_perform");
  bind(curl.multi_poll, "curl_multi_poll");
  bind(curl.multi_info_read, "curl_multi_info_read");
  decltype(&curl_global_init) global_init = nullptr;
  bind(global_init, "curl_global_init");
  global_init(CURL_GLOBAL_DEFAULT);
  return curl;
}

}  // namespace

const CurlLibrary& CurlLibrary::Get() {
  static const CurlLibrary library = Load();
  return library;
}

}  // namespace cache
