// What the lowerings of quantised ops share.
#pragma once

#include <cstdint>

#include "compiler/lowering/emit/op_lowering.h"
#include "runtime_rt2/contracts/rounding.h"

namespace ge {

fb::Rounding RoundingStruct(const rt2::Rounding& rounding);
fb::Residual ResidualStruct(const rt2::Residual& terms);
// Null if the node's table is empty.
flatbuffers::Offset<flatbuffers::Vector<uint8_t>> WriteByteTable(OpLowering& op);

}  // namespace ge
