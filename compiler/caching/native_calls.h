// Watches native code from below. Its calls to the C library go through each object's table of
// imports, where the functions that reach outside the process are replaced by ones that first tell
// the tracker.
#pragma once

namespace ge {

// Watches the objects that have been loaded since the last call, and says whether there were any.
bool WatchNativeCalls();

}  // namespace ge
