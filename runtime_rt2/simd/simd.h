// Highway for one target. Only *.simd.cc files and their *-inl.h headers include this, and they
// wrap their code so:
//
//   HWY_BEFORE_NAMESPACE();
//   namespace rt2::RT2_TARGET {
//   const CopyKernels kCopyKernels = {.transpose = Transpose};
//   }
//   HWY_AFTER_NAMESPACE();
//
// The instruction set is enabled by those pragmas and not by compiler flags, so an inline function
// from another header is never built with instructions that the CPU may lack. A lambda that uses
// vectors needs HWY_ATTR.
#pragma once

#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
#ifdef RT2_HIGHWAY_TARGET
#define HWY_BASELINE_TARGETS RT2_HIGHWAY_TARGET
#endif

#include <hwy/highway.h>

#include "runtime_rt2/simd/dispatch.h"

namespace rt2::RT2_TARGET {
namespace hn = hwy::HWY_NAMESPACE;
}
