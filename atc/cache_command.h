#pragma once

#include <string>
#include <vector>

namespace atc {

// atc cache stats|clear|export|import|keygen, given the arguments after "cache". Throws on failure.
void RunCacheCommand(const std::vector<std::string>& arguments);

}  // namespace atc
