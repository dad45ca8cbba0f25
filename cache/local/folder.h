// Where the local store lives, and who may read it.
#pragma once

#include <string>

namespace cache {

// `wanted`, unless that is on a network file system, where LMDB's map and the lock are not
// coherent. Then it is a private folder on this machine that stands in for it.
std::string LocalFolderFor(const std::string& wanted);

// Where ge.onnxruntime keeps whole OMs. They may hold code and are not signed, so users who share a
// cache share none of them.
std::string SessionsFolderIn(const std::string& wanted);

// Creates the folder, for its owner alone, if it is missing.
void EnsureFolder(const std::string& folder);

// Files are private too, but for those in a folder that was made for a group (mode 2770).
unsigned FileModeIn(const std::string& folder);

}  // namespace cache
