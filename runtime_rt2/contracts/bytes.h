// The parts of a step's table that say how it makes bytes.
#pragma once

#include <cstdint>

#include "runtime_rt2/contracts/rounding.h"
#include "runtime_rt2/contracts/steps.h"

namespace rt2 {

// Null is the whole range of uint8.
Rounding ReadRounding(const fb::Rounding* rounding);
Residual ReadResidual(const fb::Residual& terms, int32_t own_zero);

namespace contract {

// Each passes over null.
void CheckRounding(const fb::Rounding* rounding, const Checker& step);
void CheckByteTable(const flatbuffers::Vector<uint8_t>* table, const Checker& step);

}  // namespace contract
}  // namespace rt2
