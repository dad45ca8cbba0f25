// A receipt says what a build's plug-ins were and all that they read. Whoever keeps the build's OM
// can tell from it, without compiling, whether the plug-ins would decide the same again.
#pragma once

#include <string>

#include "cache/manifest/dependency_checker.h"
#include "compiler/caching/build_key.h"

namespace ge {

std::string MakeReceipt(const BuildKey& key, const cache::Manifest& reads);
// `checker` is the one that `key` was made with. A damaged receipt does not hold.
bool ReceiptHolds(const std::string& receipt, const BuildKey& key,
                  cache::DependencyChecker& checker);

}  // namespace ge
