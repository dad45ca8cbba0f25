#include "runtime_rt2/format/hash.h"

#include "runtime_rt2/simd/simd.h"

HWY_BEFORE_NAMESPACE();

// Inlined for each target, the hash runs twice as fast as the library's own build.
#define XXH_INLINE_ALL
#define XXH_PREFETCH_DIST 2048  // What is hashed comes from main memory.
#if HWY_TARGET == HWY_AVX3
#define XXH_VECTOR XXH_AVX512
#elif HWY_TARGET == HWY_AVX2
#define XXH_VECTOR XXH_AVX2
#endif
#include <xxhash.h>

namespace rt2::RT2_TARGET {
namespace {

uint64_t Xxh3(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace

const HashKernels kHashKernels = {.xxh3 = Xxh3};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
