// The CPU's dot products of narrow numbers, at the width of the active vector target.
#pragma once

namespace rt2 {

// Four bytes to an int32: VNNI on x86-64, SDOT on AArch64.
bool HasByteDots();
// Two bfloat16 to a float32: AVX512-BF16 on x86-64, BFDOT on AArch64.
bool HasBfloat16Dots();

}  // namespace rt2
