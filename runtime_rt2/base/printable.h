// Showing text from a model or a user's file, which may hold any bytes.
#pragma once

#include <string>
#include <string_view>

namespace rt2 {

bool IsUtf8(std::string_view text);

// For a terminal. A byte that is not UTF-8 becomes \xNN, as does an ASCII control character that is
// not in `kept`. Other characters that steer a terminal or cannot be seen become \uNNNN.
std::string Printable(std::string_view text, std::string_view kept = "");

// With its quotes. A byte that is not UTF-8 becomes U+FFFD.
std::string JsonString(std::string_view text);

}  // namespace rt2
