#pragma once

#include <string>
#include <string_view>

namespace ge {

// A UTF-8 file that a user wrote, without its byte order mark, and with \n for each \r\n or \r.
// `where` names it in an error.
std::string ReadTextFile(const std::string& path, std::string_view where);

}  // namespace ge
