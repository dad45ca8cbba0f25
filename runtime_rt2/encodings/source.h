// Reads the matrices that are being packed.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/encodings/encoding.h"

namespace rt2 {

// Copies a block as it is, to rows that lie `stride` elements apart.
void ReadBlock(const MatrixSource& source, const MatrixShape& shape, const MatrixBlock& block,
               std::byte* to, int64_t stride);

}  // namespace rt2
