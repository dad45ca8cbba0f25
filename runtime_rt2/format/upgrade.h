// All that the runtime knows of OM format 1.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace rt2 {

// A plan of the present format for the same weight section. Neither it nor `plan` is trusted: this
// throws Error(kCorruptModel) for what it cannot translate, and leaves the rest to the verifier.
flatbuffers::DetachedBuffer UpgradeFormat1(std::span<const std::byte> plan, uint64_t weight_bytes);

}  // namespace rt2
