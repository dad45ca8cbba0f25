#include "compiler/ops/composite/image_layout.h"

#include "compiler/ops/formula.h"
#include "compiler/ops/inference.h"

namespace ge::composite {

std::string_view DataFormatOf(const Node& node) {
  const Format format = node.Is("Conv2D") ? node.input_format(0) : Format::kNd;
  if (format == Format::kNchw) return "NCHW";
  if (format == Format::kNhwc) return "NHWC";
  return node.attr<std::string>("data_format");
}

void PinConvLayouts(Graph& graph) {
  const std::string key = Node::InputFormatKey(0);
  for (Graph* part : WithSubgraphs(graph)) {
    for (Node* conv : part->Nodes("Conv2D")) {
      if (conv->inputs().empty() || conv->FindAttr(key) != nullptr) continue;
      const Format format = conv->input_format(0);
      if (format == Format::kNd) continue;
      part->SetAttr(*conv, key, static_cast<int64_t>(format));
      TryInferNode(*conv, OnError::kSkip);
    }
  }
}

ImageLayout::ImageLayout(Expansion& op)
    : op_(op), channels_last_(DataFormatOf(op.node()) == "NHWC") {
  if (!channels_last_ && DataFormatOf(op.node()) != "NCHW")
    Choice(op, "data_format", {"NCHW", "NHWC"});
}

Array ImageLayout::ToChannelsFirst(Array x) const {
  if (x.rank() != 4)
    op_.Fail(Code::kShapeMismatch, "x must have rank 4, but it is {}", ToString(x.dims()));
  return channels_last_ ? x.MoveAxis(3, 1) : x;
}

Array ImageLayout::FromChannelsFirst(Array y) const {
  return channels_last_ ? y.MoveAxis(1, 3) : y;
}

const Ints& ImageLayout::FourOf(std::string_view key) const {
  const auto& list = op_.attr<Ints>(key);
  if (list.size() != 4)
    op_.Fail(Code::kShapeMismatch, "`{}` must be 4 numbers, not [{}]", key, rt2::Join(list));
  return list;
}

Ints ImageLayout::Spatial(std::string_view key) const {
  const Ints& list = FourOf(key);
  const size_t height = channels_last_ ? 1 : 2;
  if (list[0] > 1 || list[channels_last_ ? 3 : 1] > 1) {
    op_.Fail(Code::kUnsupported,
             "`{}` is [{}], but in {} it must be 1 for the batch and the channels", key,
             rt2::Join(list), DataFormatOf(op_.node()));
  }
  return {list[height], list[height + 1]};
}

Ints ImageLayout::Pads() const {
  const Ints& pads = FourOf("pads");
  return {pads[0], pads[2], pads[1], pads[3]};
}

}  // namespace ge::composite
