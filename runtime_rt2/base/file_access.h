#pragma once

#include <string>

namespace rt2 {

// Gives a new file, which only its owner can open so far, the mode, ACL, group and owner of the
// file at `path`. Where the system refuses one of them, fewer people can open it, never more.
void CopyAccess(const std::string& path, int descriptor);

}  // namespace rt2
