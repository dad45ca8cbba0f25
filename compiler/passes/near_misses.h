// Where a pass nearly matched, for --explain.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/passes/matching/matcher.h"
#include "compiler/passes/pass_context.h"

namespace ge {

// Both report to the context, the nearest first. `nodes` are those that the pass left alone.
void ExplainPatterns(std::span<Matcher> matchers, std::span<Node* const> nodes,
                     PassContext& context);
void ExplainOpTypes(std::span<const std::string> op_types, std::span<Node* const> nodes,
                    PassContext& context);

}  // namespace ge
