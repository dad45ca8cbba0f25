// Several OM files in one: a header, and then each of them at the next multiple of 4096.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

namespace rt2 {

inline constexpr std::string_view kBundleMagic = "\x89OMSET\r\n";

// The OM files, each with a header that agrees with its length. Their checksums are not verified.
std::vector<std::span<const std::byte>> SplitBundle(std::span<const std::byte> file);

void WriteBundle(std::span<const std::span<const std::byte>> oms,
                 const std::function<void(std::span<const std::byte>)>& sink);

}  // namespace rt2
