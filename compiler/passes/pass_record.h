// A pass's journal and fuse report as bytes, which is what the cache keeps of it.
#pragma once

#include <string>

#include "compiler/passes/pass_context.h"
#include "compiler/serial/constant_table.h"

namespace ge {

struct PassRecord {
  std::string journal;  // A FlatBuffer. It names the graph's own constants by id.
  std::string weights;  // The tensors that the pass computed, but for those of a few bytes.
};

// In both, `constants` was made from the graph before the pass ran.
PassRecord RecordPass(const PassContext& context, const ConstantTable& constants);
// Gives a fresh context the graph and report that running the pass would have, given a graph with
// the same EncodeStructure. If the record is damaged, or its result fails Verify, this throws, and
// the graph is fit only to be destroyed.
void ReplayPass(PassRecord record, const ConstantTable& constants, PassContext& context);

}  // namespace ge
