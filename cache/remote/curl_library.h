// libcurl and the libraries that it needs take 7 ms to load, so only a build with a remote does.
#pragma once

#include <curl/curl.h>

namespace cache {

struct CurlLibrary {
  static const CurlLibrary& Get();  // Throws if it is not installed.
  static void* Find(const char* name);

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define OMKIT_CURL_FUNCTION(name) \
  decltype(&curl_##name) name = reinterpret_cast<decltype(&curl_##name)>(Find("curl_" #name))
  // NOLINTEND(bugprone-macro-parentheses)
  OMKIT_CURL_FUNCTION(global_init);
  OMKIT_CURL_FUNCTION(version_info);
  OMKIT_CURL_FUNCTION(easy_init);
  OMKIT_CURL_FUNCTION(easy_cleanup);
  OMKIT_CURL_FUNCTION(easy_setopt);
  OMKIT_CURL_FUNCTION(easy_getinfo);
  OMKIT_CURL_FUNCTION(easy_strerror);
  OMKIT_CURL_FUNCTION(slist_append);
  OMKIT_CURL_FUNCTION(slist_free_all);
  OMKIT_CURL_FUNCTION(multi_init);
  OMKIT_CURL_FUNCTION(multi_cleanup);
  OMKIT_CURL_FUNCTION(multi_setopt);
  OMKIT_CURL_FUNCTION(multi_add_handle);
  OMKIT_CURL_FUNCTION(multi_remove_handle);
  OMKIT_CURL_FUNCTION(multi_perform);
  OMKIT_CURL_FUNCTION(multi_poll);
  OMKIT_CURL_FUNCTION(multi_info_read);
#undef OMKIT_CURL_FUNCTION
  CURLcode started = global_init(CURL_GLOBAL_DEFAULT);
};

}  // namespace cache
