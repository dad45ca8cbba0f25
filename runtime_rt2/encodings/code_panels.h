// Unsigned codes of 2, 4 or 8 bits, as block-quantised weights have. Their scales and zero points
// are operands of their own.
//
// A panel is lines of 64 bytes, with a word of four bytes for each column. Bits p * bits and up of
// byte i hold row 4 * p + i of the line. So a shift and a mask give four neighbours along the
// depth, as a dot instruction takes them.
#pragma once

#include <cstdint>

#include "runtime_rt2/encodings/encoding.h"

namespace rt2 {

// The depth of a panel is padded to a multiple of it, and every block size is one.
inline constexpr int64_t kCodeDepthUnit = 16;

constexpr Encoding CodePanelsOf(int64_t bits) {
  return bits == 2   ? Encoding::kUint2Panels
         : bits == 4 ? Encoding::kUint4Panels
                     : Encoding::kUint8Panels;
}

constexpr bool IsCodePanels(Encoding encoding) {
  return encoding >= Encoding::kUint2Panels && encoding <= Encoding::kUint8Panels;
}

}  // namespace rt2
