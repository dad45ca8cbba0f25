#pragma once

#include <tsl/robin_map.h>

#include <functional>
#include <memory>
#include <string_view>
#include <utility>

namespace ge {

// A map for all of a graph's names. A lookup takes one cache miss where unordered_map takes
// three, but an insertion moves the other entries. The names must outlive the map.
template <class T>
using NameMap = tsl::robin_map<std::string_view, T, std::hash<std::string_view>, std::equal_to<>,
                               std::allocator<std::pair<std::string_view, T>>, /*StoreHash=*/true>;

}  // namespace ge
