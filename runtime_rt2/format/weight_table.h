// The rows of a verified plan's weight table.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime_rt2/encodings/encoding.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2 {

inline Encoding EncodingOf(const fb::View& view) { return static_cast<Encoding>(view.encoding()); }
inline Encoding EncodingOf(const fb::Weight& weight) {
  return static_cast<Encoding>(weight.encoding());
}

// Null for a view of anything else. The view is present.
const fb::Weight* WeightOf(const fb::Plan& plan, const fb::View& view);

// As stored.
int64_t WeightBytes(const fb::Weight& weight);

inline std::span<const std::byte> WeightIn(std::span<const std::byte> section,
                                           const fb::Weight& weight) {
  return section.subspan(weight.offset(), WeightBytes(weight));
}

}  // namespace rt2
