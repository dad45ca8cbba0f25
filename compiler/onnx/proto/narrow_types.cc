#include "compiler/onnx/proto/narrow_types.h"

#include <map>
#include <string_view>
#include <vector>

namespace ge::onnx {
namespace {

// The ops whose first result has the elements of an input, and the port of that input.
const std::map<std::string_view, size_t>& Movers() {
  static const std::map<std::string_view, size_t> kMovers = [] {
    std::map<std::string_view, size_t> movers = {
        {"Fill", 1}, {"SelectV2", 1}, {"Split", 1}, {"SequenceInsert", 4}, {"SequenceReplace", 4}};
    for (const char* type : {"CenterCropPad",     "Compress",       "ConcatD",
                             "DepthToSpace",      "Expand",         "Flatten",
                             "GatherND",          "GatherElements", "GatherV2",
                             "Identity",          "MoveAxis",       "Pack",
                             "ReverseSequence",   "PadV3",          "Pad",
                             "Reshape",           "ScatterND",      "ScatterElements",
                             "SpaceToDepth",      "SplitV",         "StridedSliceV2",
                             "Squeeze",           "SqueezeV3",      "Tile",
                             "TensorScatter",     "Transpose",      "Trilu",
                             "UnsqueezeV3",       "Unsqueeze",      "SequenceAt",
                             "SequenceConstruct", "SequenceErase",  "ConcatFromSequence",
                             "SplitPart",         "Require"}) {
      movers.emplace(type, 0);
    }
    return movers;
  }();
  return kMovers;
}

}  // namespace

const Value* NarrowTypes::SourceOf(const Value& value) const {
  if (const auto outer = arguments_.find(&value); outer != arguments_.end()) return outer->second;
  const Node& node = value.producer();
  if (node.Is("If") || node.Is("Loop")) {
    // A loop's body returns its condition first.
    const size_t port = value.port() + (node.Is("Loop") ? 1 : 0);
    const auto& results = node.subgraph(0).outputs();
    return port < results.size() ? results[port] : nullptr;
  }
  const auto mover = Movers().find(node.type());
  return mover != Movers().end() ? node.input(mover->second) : nullptr;
}

std::optional<int64_t> NarrowTypes::Of(const Value& value) {
  std::optional<int64_t> type;
  std::vector<const Value*> passed;
  for (const Value* at = &value; at != nullptr; at = SourceOf(*at)) {
    if (const auto found = known_.find(at); found != known_.end()) {
      type = found->second;
      break;
    }
    passed.push_back(at);
    if (at->constant() != nullptr) type = loader_.NarrowTypeOf(*at->constant());
  }
  for (const Value* same : passed) known_[same] = type;
  return type;
}

}  // namespace ge::onnx
