#include "compiler/lowering/rewrites/layouts.h"

#include <algorithm>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/emit/chain.h"

namespace ge {
namespace {

// Element-wise steps, Concats and pools keep the layout that a convolution gives its result.
bool FollowsConvolution(const Value& image, int reach) {
  const Node& node = image.producer();
  if (IsConv(node) || IsFloatConv(node) || node.Is("FusedGroupNorm")) return true;
  const bool keeps_layout =
      IsElementwise(node) || node.Is("ConcatD") || node.Is("MaxPool") || node.Is("AveragePool");
  if (reach == 0 || !keeps_layout) return false;
  // A Concat may have thousands.
  constexpr size_t kMostInputs = 3;
  const auto inputs = node.inputs().last(std::min(node.inputs().size(), kMostInputs));
  return std::ranges::any_of(inputs, [&](const Value* input) {
    return input != nullptr && input->rank() == image.rank() && !IsConstant(*input) &&
           FollowsConvolution(*input, reach - 1);
  });
}

}  // namespace

bool LiesChannelsLast(const Value& image) {
  constexpr int kReach = 5;
  return FollowsConvolution(image, kReach);
}

}  // namespace ge
