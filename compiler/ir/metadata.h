// A model's metadata travels as attributes of its graph, so that copies and graph files keep it.
#pragma once

#include "compiler/ir/graph.h"
#include "runtime_rt2/api/metadata.h"

namespace ge {

rt2::Metadata MetadataOf(const Graph& graph);

// Returns what it replaces. An empty field has no attribute.
rt2::Metadata ExchangeMetadata(Graph& graph, const rt2::Metadata& metadata);

}  // namespace ge
