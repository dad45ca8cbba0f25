// Putting a copy of one graph in the place of a region of another.
#pragma once

#include <string_view>
#include <vector>

#include "compiler/passes/editing/region.h"
#include "compiler/passes/pass_context.h"

namespace ge {

// Marks a replacement's Const that was written as a bare number. If its reader cannot be inferred
// with it as it is, it takes the type of that reader's other operands.
inline constexpr std::string_view kUntypedConst = "_untyped";

// Copies and infers the replacement, rewires, removes the region and returns the new nodes. The
// replacement may leave inputs unused, and lack last outputs that nothing reads. If it does not fit
// (see replacement_inputs.h), or provably changes an output's type, this throws and rolls back;
// sizes that cannot be compared yet are checked at run time.
std::vector<Node*> ReplaceRegion(Rewriter& rewriter, const Region& region,
                                 const Graph& replacement);

// CanFuse, ReplaceRegion and a report. A failure throws, and sets the context's error message.
void FuseRegion(PassContext& context, const Region& region, const Graph& replacement);

// Gives the replacement's Data nodes the types of the region's inputs, and infers it in place.
void InferReplacement(Graph& replacement, const Region& region);

// Infers what it can of a whole graph, and gives each kUntypedConst its type on the way.
void ResolveUntypedConsts(Graph& graph);

}  // namespace ge
