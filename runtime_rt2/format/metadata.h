// A model's metadata, into a plan and out of one.
#pragma once

#include "runtime_rt2/api/metadata.h"
#include "runtime_rt2/format/plan_generated.h"

namespace rt2 {

// Null for metadata that is empty. Throws Error(kLimitExceeded) if no plan could hold it.
flatbuffers::Offset<fb::Metadata> WriteMetadata(const Metadata& metadata,
                                                flatbuffers::FlatBufferBuilder& tables);

// The plan is verified.
Metadata ReadMetadata(const fb::Plan& plan);

}  // namespace rt2
