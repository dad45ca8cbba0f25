#include "compiler/lowering/steps/images.h"

#include <algorithm>
#include <limits>

#include "compiler/lowering/steps/dense_steps.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

constexpr size_t kSpatialAxes = 3;

}  // namespace

Sliding::Sliding(const Node& node) : axes_(WindowGeometry(node)) {
  if (axes_.size() > kSpatialAxes) {
    throw rt2::Error(rt2::Code::kUnsupported,
                     "{}: it has {} spatial axes, and at most {} are supported", node.Label(),
                     axes_.size(), kSpatialAxes);
  }
  for (const WindowAxis& axis : axes_) {
    if (std::max({axis.kernel, axis.stride, axis.dilation}) > std::numeric_limits<int32_t>::max()) {
      throw rt2::Error(rt2::Code::kLimitExceeded,
                       "{}: kernel sizes, strides and dilations must be below 2^31", node.Label());
    }
  }
  axes_.insert(axes_.begin(), kSpatialAxes - axes_.size(), {1, 1, 0, 0, 1, 1, 1});
}

flatbuffers::Offset<flatbuffers::Vector<const fb::WindowAxis*>> Sliding::Write(
    flatbuffers::FlatBufferBuilder& tables) const {
  std::vector<fb::WindowAxis> structs;
  for (const WindowAxis& axis : axes_)
    structs.emplace_back(axis.kernel, axis.stride, axis.dilation);
  return tables.CreateVectorOfStructs(structs);
}

View AsImage(View view) {
  if (!view.present()) return view;
  view = view.Transposed(ChannelsLast(view.rank()));
  while (view.rank() < kSpatialAxes + 2) view = view.WithAxis(1, 1);
  return view;
}

bool IsImage(const View& view) { return HasContiguousRows(AsImage(view)); }
bool IsImageRows(const View& view) { return IsRows(AsImage(view)); }

View ImageInput(OpLowering& op, size_t port, const ViewTest& also) {
  return AsImage(OptionalInput(op, port, ChannelsLast(op.node().output()->rank()), also));
}

View ImageOutput(OpLowering& op) {
  return AsImage(op.Output(0, ChannelsLast(op.node().output()->rank()), IsImageRows));
}

}  // namespace ge
